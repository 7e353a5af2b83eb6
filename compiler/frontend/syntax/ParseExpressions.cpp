// Parses expressions, by precedence climbing.
#include "compiler/frontend/syntax/Parser.h"

namespace tlc::frontend {
namespace {

enum Precedence { Or, And, Not, Comparison, BitOr, BitXor, BitAnd, Shift, Sum, Product, Sign, Power };

Precedence precedenceOf(Operator op) {
  switch (op) {
  case Operator::Or: return Or;
  case Operator::And: return And;
  case Operator::BitOr: return BitOr;
  case Operator::BitXor: return BitXor;
  case Operator::BitAnd: return BitAnd;
  case Operator::ShiftLeft:
  case Operator::ShiftRight: return Shift;
  case Operator::Add:
  case Operator::Subtract: return Sum;
  case Operator::Power: return Power;
  default: return isComparison(op) ? Comparison : Product;
  }
}

} // namespace

bool Parser::atExpression() const {
  for (const std::string_view opener :
       {"(", "[", "{", "-", "+", "~", "*", "...", "not", "lambda", "await", "None", "True", "False"})
    if (at(opener))
      return true;
  return atName() || at(Token::Kind::Number) || at(Token::Kind::String);
}

/// One item, or a tuple without brackets.
const Expression* Parser::parseList(const Expression* (Parser::*parseOne)()) {
  const Expression* first = (this->*parseOne)();
  if (!at(",") && first->kind != Kind::Star)
    return first;
  Expression* tuple = make(Kind::Tuple, first->location, {first});
  while (accept(",") && (atExpression() || (parseOne == &Parser::parseIndex && at(":"))))
    tuple->operands.push_back((this->*parseOne)());
  return tuple;
}

const Expression* Parser::parseTargets() {
  const Expression* targets = parseList(&Parser::parseTarget);
  checkTarget(*targets);
  return targets;
}

const Expression* Parser::parseTarget() {
  const Location location = here();
  return accept("*") ? make(Kind::Star, location, {parsePostfixed()}) : parsePostfixed();
}

void Parser::checkTarget(const Expression& target) {
  if (target.kind == Kind::Tuple || target.kind == Kind::List || target.kind == Kind::Star)
    for (const Expression* part : target.operands)
      checkTarget(*part);
  else if (target.kind != Kind::Name && target.kind != Kind::Subscript && target.kind != Kind::Attribute)
    failAt(target.location, "cannot assign to this expression; only a name or an element can be assigned");
}

const Expression* Parser::parseItem() {
  const Nested nested(*this);
  const Location location = here();
  if (accept("*"))
    return make(Kind::Star, location, {parseOperators(BitOr)});
  if (accept("yield")) {
    if (accept("from") || atExpression())
      parseExpressions();
    return make(Kind::Unsupported, location, {}, "'yield'");
  }
  const Expression* value = parseExpression();
  return value->kind == Kind::Name && accept(":=") ? make(Kind::Walrus, location, {value, parseExpression()})
                                                   : value;
}

const Expression* Parser::parseConstantPattern() { return parseOperators(Sign); }

const Expression* Parser::parseExpression() {
  if (at("lambda"))
    return parseLambda();
  const Expression* value = parseOperators(Or);
  if (!accept("if"))
    return value;
  const Nested nested(*this);
  const Expression* condition = parseOperators(Or);
  expect("else");
  return make(Kind::Conditional, value->location, {condition, value, parseExpression()});
}

const Expression* Parser::parseLambda() {
  const Nested nested(*this);
  Expression* lambda = make(Kind::Lambda, tokens_[next_++].location);
  Statement* function = make(Statement::Kind::Function, lambda->location);
  function->name = "lambda";
  function->parameters = parseParameters(":");
  expect(":");
  function->body = {make(Statement::Kind::Return, lambda->location, {parseExpression()})};
  lambda->function = function;
  return lambda;
}

std::optional<Operator> Parser::peekOperator() const {
  const std::string_view text = peek().text;
  if (text.empty() || text == "," || text == ")" || text == "]")
    return std::nullopt;
  if (text == "not" && peek(1).text == "in")
    return Operator::NotIn;
  if (text == "is" && peek(1).text == "not")
    return Operator::IsNot;
  if (text == "and" || text == "or")
    return text == "and" ? Operator::And : Operator::Or;
  for (int op = 0; op <= static_cast<int>(Operator::IsNot); ++op)
    if (text == spelling(static_cast<Operator>(op)))
      return static_cast<Operator>(op);
  return std::nullopt;
}

/// Operators of one precedence make one flat chain, so that a long sum does not nest.
const Expression* Parser::parseOperators(int lowest) {
  const Expression* value = parsePrefixed(lowest);
  for (auto op = peekOperator(); op && precedenceOf(*op) >= lowest;) {
    const Precedence precedence = precedenceOf(*op);
    Expression* chain = make(Kind::Chain, value->location, {value});
    for (; op && precedenceOf(*op) == precedence; op = peekOperator()) {
      const Nested nested(*this);
      Expression* link = make(Kind::Link, here());
      link->op = *op;
      next_ += *op == Operator::NotIn || *op == Operator::IsNot ? 2 : 1;
      link->operands = {parseOperators(precedence == Power ? Sign : precedence + 1)};
      chain->operands.push_back(link);
    }
    value = chain;
  }
  return value;
}

const Expression* Parser::parsePrefixed(int lowest) {
  const Location location = here();
  if (accept("await"))
    return make(Kind::Unsupported, location, {parsePostfixed()}, "'await'");
  for (const Operator op : {Operator::Negate, Operator::Plus, Operator::Invert, Operator::Not})
    if ((op != Operator::Not || lowest <= Not) && accept(spelling(op))) {
      const Nested nested(*this);
      Expression* unary = make(Kind::Unary, location, {parseOperators(op == Operator::Not ? Not : Sign)});
      unary->op = op;
      return unary;
    }
  return parsePostfixed();
}

const Expression* Parser::parsePostfixed() {
  const Location location = here();
  const Expression* value = parseAtom();
  while (true) {
    if (accept(".")) {
      value = make(Kind::Attribute, location, {value}, expectName());
    } else if (accept("[")) {
      value = make(Kind::Subscript, location, {value, parseList(&Parser::parseIndex)});
      expect("]");
    } else if (accept("(")) {
      Expression* call = make(Kind::Call, location, {value});
      for (bool more = true; more && !at(")"); more = accept(","))
        call->operands.push_back(parseArgument());
      if (!accept(")"))
        expected("',' or ')'");
      value = call;
    } else {
      return value;
    }
  }
}

const Expression* Parser::parseArgument() {
  const Location location = here();
  if (at("*") || at("**") || (atName() && peek(1).text == "=")) {
    const Nested nested(*this);
    const Kind kind = at("*") ? Kind::Star : at("**") ? Kind::DoubleStar : Kind::Keyword;
    const std::string name(peek().text);
    next_ += kind == Kind::Keyword ? 2 : 1;
    return make(kind, location, {parseExpression()}, name);
  }
  const Expression* value = parseItem();
  return at("for") || at("async") ? parseComprehension(make(Kind::Tuple, location, {value})) : value;
}

const Expression* Parser::parseIndex() {
  const Location location = here();
  const auto parseBound = [&] { return atExpression() ? parseItem() : make(Kind::None, location); };
  const Expression* start = at(":") ? parseBound() : parseItem();
  if (!accept(":"))
    return start;
  return make(Kind::Slice, location,
              {start, parseBound(), accept(":") ? parseBound() : make(Kind::None, location)});
}

const Expression* Parser::parseAtom() {
  const Location location = here();
  if (atName())
    return make(Kind::Name, location, {}, expectName());
  if (at(Token::Kind::Number))
    return parseNumber();
  if (at(Token::Kind::String))
    return parseStrings();
  if (at("("))
    return parseDisplay(Kind::Tuple, ")");
  if (at("["))
    return parseDisplay(Kind::List, "]");
  if (at("{"))
    return parseDisplay(Kind::Dict, "}");
  if (accept("None"))
    return make(Kind::None, location);
  if (accept("..."))
    return make(Kind::Unsupported, location, {}, "'...'");
  if (!at("True") && !at("False"))
    expected("an expression");
  Expression* truth = make(Kind::Bool, location);
  truth->integer = tokens_[next_++].text == "True";
  return truth;
}

const Expression* Parser::parseDisplay(Kind kind, std::string_view closer) {
  Expression* display = make(kind, tokens_[next_++].location);
  const Expression* result = display;
  for (bool more = true; more && !at(closer); more = accept(",")) {
    const Location location = here();
    const bool isFirst = display->operands.empty();
    const Expression* item = nullptr;
    if (display->kind == Kind::Dict && accept("**")) {
      item = make(Kind::DoubleStar, location, {parseItem()});
    } else {
      item = parseItem();
      if (kind == Kind::Dict && isFirst && !at(":"))
        display->kind = Kind::Set;
      if (display->kind == Kind::Dict) {
        expect(":");
        item = make(Kind::Pair, location, {item, parseItem()});
      }
    }
    display->operands.push_back(item);
    if (isFirst && (at("for") || at("async"))) {
      result = parseComprehension(display);
      break;
    }
    if (isFirst && kind == Kind::Tuple && item->kind != Kind::Star && at(closer))
      result = item;
  }
  if (!accept(closer))
    expected(fmt::format("',' or '{}'", closer));
  return result;
}

const Expression* Parser::parseComprehension(const Expression* display) {
  const Nested nested(*this);
  Expression* comprehension = make(Kind::Comprehension, display->location, {display});
  while (true) {
    const Location location = here();
    accept("async");
    if (accept("for")) {
      const Expression* targets = parseTargets();
      expect("in");
      comprehension->operands.push_back(make(Kind::ForClause, location, {targets, parseOperators(Or)}));
    } else if (accept("if")) {
      comprehension->operands.push_back(make(Kind::IfClause, location, {parseOperators(Or)}));
    } else {
      return comprehension;
    }
  }
}

} // namespace tlc::frontend
