// Parses statements.
#include "compiler/frontend/syntax/Parser.h"

#include <set>
#include <utility>

namespace tlc::frontend {

const Statement* Parser::parseStatement() {
  const Nested nested(*this);
  if (at(Token::Kind::Indent))
    failAt(here(), "unexpected indentation");
  if (at("if"))
    return parseIf();
  if (at("for") || at("while"))
    return parseLoop();
  if (accept("with"))
    return parseWith();
  if (at("try"))
    return parseTry();
  if (at("@") || at("def") || at("class") || at("async"))
    return parseDefinition();
  if (at("match")) {
    // It is a keyword only on a line that opens a block.
    const std::size_t start = next_;
    skipLine();
    const bool opensBlock = at(Token::Kind::Indent);
    next_ = start;
    if (opensBlock) {
      try {
        return parseMatch();
      } catch (const Failure&) {
        next_ = start;
        const Statement* match = unsupported(here(), "'match' with patterns other than constants and '_'");
        skipClause();
        return match;
      }
    }
  }
  return parseLine();
}

Suite Parser::parseSuite() {
  expect(":");
  if (!accept(Token::Kind::Newline))
    return {parseLine()};
  if (!accept(Token::Kind::Indent))
    expected("an indented block");
  Suite suite;
  while (!accept(Token::Kind::Dedent))
    suite.push_back(parseStatement());
  return suite;
}

const Statement* Parser::parseIf() {
  const Statement* first = nullptr;
  Statement* last = nullptr;
  do {
    Statement* branch = make(Statement::Kind::If, tokens_[next_++].location);
    branch->operands = {parseItem()};
    branch->body = parseSuite();
    if (last)
      last->otherwise = {branch};
    else
      first = branch;
    last = branch;
  } while (at("elif"));
  if (accept("else"))
    last->otherwise = parseSuite();
  return first;
}

const Statement* Parser::parseLoop() {
  Statement* loop = make(at("for") ? Statement::Kind::For : Statement::Kind::While, here());
  if (accept("for")) {
    loop->operands = {parseTargets()};
    expect("in");
    loop->operands.push_back(parseExpressions());
  } else {
    expect("while");
    loop->operands = {parseItem()};
  }
  loop->body = parseSuite();
  if (accept("else"))
    loop->otherwise = parseSuite();
  return loop;
}

/// Several managers become nested statements.
const Statement* Parser::parseWith() {
  bool isBracketed = false;
  if (at("("))
    for (std::size_t ahead = 1, depth = 1; depth > 0; ++ahead) {
      depth += (peek(ahead).text == "(") - (peek(ahead).text == ")");
      isBracketed |= peek(ahead).text == "as";
    }
  next_ += isBracketed;

  std::vector<Statement*> managers;
  do {
    Statement* with = managers.emplace_back(make(Statement::Kind::With, here()));
    with->operands = {parseExpression(), nullptr};
    if (accept("as")) {
      with->operands[1] = parseTarget();
      checkTarget(*with->operands[1]);
    }
  } while (accept(",") && !at(")"));
  if (isBracketed)
    expect(")");
  managers.back()->body = parseSuite();
  for (std::size_t i = 1; i < managers.size(); ++i)
    managers[i - 1]->body = {managers[i]};
  return managers.front();
}

/// An exception ends the compilation, so handlers never run.
const Statement* Parser::parseTry() {
  Statement* group = make(Statement::Kind::Group, tokens_[next_++].location);
  group->body = parseSuite();
  while (at("except"))
    skipClause();
  if (accept("else"))
    for (const Statement* statement : parseSuite())
      group->body.push_back(statement);
  if (accept("finally"))
    group->otherwise = parseSuite();
  return group;
}

/// As in `def first[T](items):`.
void Parser::skipTypeParameters() {
  for (int depth = accept("["); depth > 0; ++next_)
    depth += at("[") - at("]");
}

const Statement* Parser::parseDefinition() {
  Operands decorators;
  while (accept("@")) {
    const Expression* decorator = decorators.emplace_back(parseItem());
    kernelDecorators_ +=
        (decorator->kind == Kind::Call ? decorator->operands[0] : decorator)->text == "prim_func";
    if (!accept(Token::Kind::Newline))
      expected("the end of the line");
  }
  if (at("class"))
    return parseClass(std::move(decorators));
  if (at("async")) {
    Statement* definition = unsupported(here(), "'async'");
    if (peek(1).text == "def")
      definition->name = peek(2).text;
    do
      skipClause();
    while (at("else"));
    return definition;
  }
  expect("def");
  Statement* function = make(Statement::Kind::Function, here(), std::move(decorators));
  function->name = expectName();
  skipTypeParameters();
  expect("(");
  function->parameters = parseParameters(")");
  expect(")");
  if (accept("->"))
    parseExpression();
  const int decoratorsBefore = kernelDecorators_;
  function->body = parseSuite();
  function->mentionsKernel = kernelDecorators_ > decoratorsBefore;
  return function;
}

const Statement* Parser::parseClass(Operands decorators) {
  Statement* definition = make(Statement::Kind::Class, tokens_[next_++].location, std::move(decorators));
  definition->name = expectName();
  skipTypeParameters();
  Expression* bases = make(Kind::Tuple, here());
  if (accept("(")) {
    for (bool more = true; more && !at(")"); more = accept(","))
      bases->operands.push_back(parseArgument());
    expect(")");
  }
  definition->operands.insert(definition->operands.begin(), bases);
  definition->body = parseSuite();
  return definition;
}

/// `match x:` with `case 1 | 2:` becomes `if x in (1, 2):`. Only constants, `_` and guards are taken.
const Statement* Parser::parseMatch() {
  Statement* group = make(Statement::Kind::Group, tokens_[next_++].location);
  const Expression* subject = make(Kind::Name, group->location, {}, fmt::format("subject {}", next_));
  group->body = {make(Statement::Kind::Assign, group->location, {subject, parseExpressions()})};
  const auto link = [&](const Expression* left, Operator op, const Expression* right) {
    Expression* step = make(Kind::Link, right->location, {right});
    step->op = op;
    return make(Kind::Chain, right->location, {left, step});
  };
  expect(":");
  next_ += 2; // The end of the line, and the indentation.
  for (Suite* rest = &group->body; !accept(Token::Kind::Dedent);) {
    Statement* branch = make(Statement::Kind::If, here());
    expect("case");
    Expression* constants = make(Kind::Tuple, here());
    Expression* always = make(Kind::Bool, here());
    always->integer = 1;
    const bool isWildcard = accept("_");
    for (bool more = !isWildcard; more; more = accept("|")) {
      const Expression* pattern = constants->operands.emplace_back(parseConstantPattern());
      if (pattern->kind == Kind::Name || (pattern->kind > Kind::Attribute && pattern->kind != Kind::Unary))
        failAt(pattern->location, "this pattern");
    }
    const Expression* test = isWildcard ? always : link(subject, Operator::In, constants);
    branch->operands = {accept("if") ? link(test, Operator::And, parseItem()) : test};
    branch->body = parseSuite();
    std::exchange(rest, &branch->otherwise)->push_back(branch);
  }
  return group;
}

std::vector<Parameter> Parser::parseParameters(std::string_view closer) {
  std::vector<Parameter> parameters;
  std::set<std::string> names;
  Parameter::Kind plainKind = Parameter::Kind::Ordinary;
  for (bool more = true; more && !at(closer); more = accept(",")) {
    Parameter parameter{plainKind};
    if (accept("/"))
      continue;
    if (accept("**")) {
      parameter.kind = Parameter::Kind::RestKeywords;
    } else if (accept("*")) {
      parameter.kind = Parameter::Kind::Rest;
      plainKind = Parameter::Kind::KeywordOnly;
      if (at(","))
        continue;
    }
    parameter.location = here();
    parameter.name = expectName();
    if (!names.insert(parameter.name).second)
      failAt(parameter.location, "there are two parameters named '{}'", parameter.name);
    if (closer != ":" && accept(":"))
      parameter.annotation = parseItem();
    if (accept("="))
      parameter.defaultValue = parseExpression();
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

const Statement* Parser::parseLine() {
  const Location location = here();
  Suite statements;
  do
    statements.push_back(parseSimpleStatement());
  while (accept(";") && !at(Token::Kind::Newline));
  if (!accept(Token::Kind::Newline))
    expected("the end of the line");
  if (statements.size() == 1)
    return statements.front();
  Statement* group = make(Statement::Kind::Group, location);
  group->body = std::move(statements);
  return group;
}

const Statement* Parser::parseSimpleStatement() {
  const Location location = here();
  if (accept("pass"))
    return make(Statement::Kind::Group, location);
  if (accept("break"))
    return make(Statement::Kind::Break, location);
  if (accept("continue"))
    return make(Statement::Kind::Continue, location);
  if (accept("return"))
    return make(Statement::Kind::Return, location, {atExpression() ? parseExpressions() : nullptr});
  if (accept("assert"))
    return make(Statement::Kind::Assert, location,
                {parseExpression(), accept(",") ? parseExpression() : nullptr});
  if (accept("raise")) {
    const Statement* raise =
        make(Statement::Kind::Raise, location, {atExpression() ? parseExpression() : nullptr});
    if (accept("from"))
      parseExpression();
    return raise;
  }
  if (accept("del"))
    return make(Statement::Kind::Delete, location, {parseTargets()});
  if (const bool isGlobal = accept("global"); isGlobal || accept("nonlocal")) {
    Statement* declaration = make(isGlobal ? Statement::Kind::Global : Statement::Kind::Nonlocal, location);
    do
      declaration->operands.push_back(make(Kind::Name, location, {}, expectName()));
    while (accept(","));
    return declaration;
  }
  if (at("import") || at("from"))
    return parseImport();
  if (at("type") && peek(1).kind == Token::Kind::Name) {
    const Statement* statement = unsupported(location, "'type'");
    while (!at(Token::Kind::Newline) && !at(";"))
      ++next_;
    return statement;
  }
  return parseAssignment();
}

const Statement* Parser::parseAssignment() {
  const Location location = here();
  const Expression* first = parseExpressions();
  if (accept(":")) {
    checkTarget(*first);
    return make(Statement::Kind::Annotate, location,
                {first, parseExpression(), accept("=") ? parseExpressions() : nullptr});
  }
  const std::string_view symbol = peek().text;
  if (at(Token::Kind::Symbol) && symbol.ends_with('='))
    for (int op = 0; op <= static_cast<int>(Operator::Power); ++op)
      if (symbol.substr(0, symbol.size() - 1) == spelling(static_cast<Operator>(op))) {
        checkTarget(*first);
        ++next_;
        Statement* update = make(Statement::Kind::Update, location, {first, parseExpressions()});
        update->op = static_cast<Operator>(op);
        return update;
      }
  Statement* statement =
      make(at("=") ? Statement::Kind::Assign : Statement::Kind::Expression, location, {first});
  while (accept("=")) {
    checkTarget(*statement->operands.back());
    statement->operands.push_back(parseExpressions());
  }
  return statement;
}

/// Each imported name becomes a statement of its own.
const Statement* Parser::parseImport() {
  Statement* group = make(Statement::Kind::Group, here());
  const std::string source = accept("from") ? parseModuleName() : "";
  expect("import");
  const bool isBracketed = accept("(");
  do {
    Statement* import = make(Statement::Kind::Import, here());
    if (source.empty()) {
      const std::string module = parseModuleName();
      import->name = module.substr(0, module.find('.'));
      import->module = at("as") ? module : import->name;
    } else {
      import->module = source;
      import->name = import->member = accept("*") ? "*" : expectName();
    }
    if (accept("as"))
      import->name = expectName();
    group->body.push_back(import);
  } while (accept(",") && !at(")"));
  if (isBracketed)
    expect(")");
  return group;
}

std::string Parser::parseModuleName() {
  std::string name;
  while (at(".") || at("..."))
    name += tokens_[next_++].text;
  if (name.empty() || !at("import"))
    name += expectName();
  while (accept("."))
    name += "." + expectName();
  return name;
}

Statement* Parser::unsupported(Location location, std::string_view construct) {
  Statement* statement = make(Statement::Kind::Unsupported, location);
  statement->failure = {fmt::format("{} is not part of the tile language", construct), location};
  return statement;
}

} // namespace tlc::frontend
