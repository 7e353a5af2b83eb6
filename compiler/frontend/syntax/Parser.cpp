// The parser's view of tokens, and its recovery from a top-level statement that does not parse.
#include "compiler/frontend/syntax/Parser.h"

#include "compiler/frontend/Limits.h"

#include <algorithm>
#include <array>

namespace tlc::frontend {
namespace {

constexpr std::array<std::string_view, 35> kKeywords = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};

std::string describe(const Token& token) {
  switch (token.kind) {
  case Token::Kind::Newline: return "the end of the line";
  case Token::Kind::Indent: return "an indented line";
  case Token::Kind::Dedent: return "the end of the block";
  case Token::Kind::End: return "the end of the file";
  case Token::Kind::String: return "a string";
  default: return fmt::format("'{}'", token.text);
  }
}

/// The imports of one line are independent, so that reaching one does not reach the others.
void addTopLevel(const Statement& statement, Suite& statements) {
  if (statement.kind == Statement::Kind::Group && statement.otherwise.empty())
    for (const Statement* part : statement.body)
      addTopLevel(*part, statements);
  else
    statements.push_back(&statement);
}

} // namespace

void Parser::parseFile(std::string_view source, unsigned file, SyntaxTree& tree) {
  Parser parser(tokenize(source, file), tree);
  while (!parser.at(Token::Kind::End))
    addTopLevel(*parser.parseTopLevel(), tree.statements);
}

const Expression* Parser::parseFragment(std::string_view source, Location location, SyntaxTree& tree,
                                        int depth) {
  const std::string bracketed = fmt::format("({}\n)", source);
  try {
    Parser parser(tokenize(bracketed, location.file), tree);
    parser.depth_ = depth;
    for (Token& token : parser.tokens_)
      token.location = location;
    const Expression* expression = parser.parseAtom();
    if (!parser.at(Token::Kind::Newline))
      parser.expected("the end of the expression");
    return expression;
  } catch (Failure& failure) {
    failure.location = location;
    throw;
  }
}

Parser::Nested::Nested(Parser& parser) : depth_(parser.depth_) {
  if (depth_ >= limits::kNesting)
    failAt(parser.here(), "this exceeds the nesting limit of {} levels", limits::kNesting);
  ++depth_;
}

const Token& Parser::peek(std::size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

bool Parser::atName() const {
  return at(Token::Kind::Name) && !std::ranges::binary_search(kKeywords, peek().text);
}

bool Parser::accept(Token::Kind kind) { return at(kind) && ++next_ > 0; }

bool Parser::accept(std::string_view text) { return at(text) && ++next_ > 0; }

void Parser::expect(std::string_view text) {
  if (!accept(text))
    expected(fmt::format("'{}'", text));
}

std::string Parser::expectName() {
  if (!atName())
    expected("a name");
  return std::string(tokens_[next_++].text);
}

void Parser::expected(std::string_view what) const {
  failAt(here(), "expected {}, but found {}", what, describe(peek()));
}

void Parser::skipLine() {
  while (!at(Token::Kind::End) && !accept(Token::Kind::Newline))
    ++next_;
}

/// Skips a line, and the block under it.
void Parser::skipClause() {
  skipLine();
  for (int depth = accept(Token::Kind::Indent); depth > 0; ++next_)
    depth += at(Token::Kind::Indent) - at(Token::Kind::Dedent);
}

const Statement* Parser::parseTopLevel() {
  // Such a line was most likely meant for the function above it, which must not compile without it.
  if (at(Token::Kind::Indent))
    failAt(here(), "unexpected indentation");
  const std::size_t start = next_;
  try {
    return parseStatement();
  } catch (const Failure& failure) {
    // With this many errors the file is not Python at all.
    constexpr int kMostErrors = 20;
    if (!firstError_)
      firstError_ = failure;
    if (++errors_ > kMostErrors)
      throw Failure(*firstError_);
    next_ = start;
    return skipInvalid(failure);
  }
}

const Statement* Parser::skipInvalid(const Failure& failure) {
  Statement* invalid = make(Statement::Kind::Invalid, here());
  invalid->failure = failure;
  const std::size_t start = next_;
  while (at("@"))
    skipLine();
  if (!accept("def"))
    accept("class");
  if (atName())
    invalid->name = peek().text;
  do
    skipClause();
  while (at("elif") || at("else") || at("except") || at("finally"));
  invalid->mentionsKernel = std::any_of(&tokens_[start], &tokens_[next_], [](const Token& token) {
    return token.text == "prim_func" || token.text == "Kernel" || token.text == "ClusterKernel";
  });
  return invalid;
}

Expression* Parser::make(Kind kind, Location location, Operands operands, std::string text) {
  return &tree_.expressionNodes.emplace_back(
      Expression{kind, location, std::move(operands), std::move(text)});
}

Statement* Parser::make(Statement::Kind kind, Location location, Operands operands) {
  return &tree_.statementNodes.emplace_back(Statement{kind, location, std::move(operands)});
}

} // namespace tlc::frontend
