// A recursive-descent parser for Python.
#pragma once

#include "compiler/frontend/syntax/Ast.h"
#include "compiler/frontend/syntax/Lexer.h"

namespace tlc::frontend {

class Parser {
public:
  /// Adds the statements of a file to `tree`. One that does not parse becomes `Invalid`, and fails when
  /// reached.
  static void parseFile(std::string_view source, unsigned file, SyntaxTree& tree);

  /// Parses text that is not a file of its own, so all of it stands at `location`.
  static const Expression* parseFragment(std::string_view source, Location location, SyntaxTree& tree,
                                         int depth = 0);

private:
  using Kind = Expression::Kind;
  using Operands = std::vector<const Expression*>;

  /// Counts one level of nesting while it lives.
  class Nested {
  public:
    explicit Nested(Parser& parser);
    ~Nested() { --depth_; }

  private:
    int& depth_;
  };

  Parser(std::vector<Token> tokens, SyntaxTree& tree) : tokens_(std::move(tokens)), tree_(tree) {}

  // Parser.cpp
  const Token& peek(std::size_t ahead = 0) const;
  Location here() const { return peek().location; }
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view text) const { return peek().text == text; }
  bool atName() const;
  bool accept(Token::Kind kind);
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expectName();
  [[noreturn]] void expected(std::string_view what) const;
  void skipLine();
  void skipClause();
  const Statement* parseTopLevel();
  const Statement* skipInvalid(const Failure& failure);
  Expression* make(Kind kind, Location location, Operands operands = {}, std::string text = {});
  Statement* make(Statement::Kind kind, Location location, Operands operands = {});

  // ParseStatements.cpp
  const Statement* parseStatement();
  Suite parseSuite();
  const Statement* parseIf();
  const Statement* parseLoop();
  const Statement* parseWith();
  const Statement* parseTry();
  void skipTypeParameters();
  const Statement* parseDefinition();
  const Statement* parseClass(Operands decorators);
  const Statement* parseMatch();
  std::vector<Parameter> parseParameters(std::string_view closer);
  const Statement* parseLine();
  const Statement* parseSimpleStatement();
  const Statement* parseAssignment();
  const Statement* parseImport();
  std::string parseModuleName();
  Statement* unsupported(Location location, std::string_view construct);

  // ParseExpressions.cpp
  bool atExpression() const;
  const Expression* parseList(const Expression* (Parser::*parseOne)());
  const Expression* parseExpressions() { return parseList(&Parser::parseItem); }
  const Expression* parseTargets();
  const Expression* parseTarget();
  const Expression* parseItem();
  const Expression* parseExpression();
  const Expression* parseConstantPattern();
  const Expression* parseLambda();
  std::optional<Operator> peekOperator() const;
  const Expression* parseOperators(int lowest);
  const Expression* parsePrefixed(int lowest);
  const Expression* parsePostfixed();
  const Expression* parseArgument();
  const Expression* parseIndex();
  const Expression* parseAtom();
  const Expression* parseDisplay(Kind kind, std::string_view closer);
  const Expression* parseComprehension(const Expression* display);
  static void checkTarget(const Expression& target);

  // ParseLiterals.cpp
  const Expression* parseNumber();
  const Expression* parseStrings();
  std::size_t parseInterpolation(std::string_view text, std::size_t at, bool isRaw, bool isFormat,
                                 Expression& whole);

  std::vector<Token> tokens_;
  SyntaxTree& tree_;
  std::size_t next_ = 0;
  int depth_ = 0;
  int errors_ = 0;
  std::optional<Failure> firstError_;
  int kernelDecorators_ = 0; ///< How many `prim_func` decorators were seen so far.
};

} // namespace tlc::frontend
