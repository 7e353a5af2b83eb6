// Python's `math` module, and tlc's own arithmetic on sizes.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Containers.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace tlc::frontend {
namespace {

double toReal(Call& call, Value number) {
  if (const auto real = realOf(number))
    return *real;
  const std::string name = llvm::StringRef(call.name()).split('.').second.str();
  const bool hasTwin = isRunTime(number) && Library::get().findBuiltin(Library::kLanguage + name);
  fail("{} takes a compile-time number, not {}{}", call.name(), describe(number),
       hasTwin ? "; use T." + name : "");
}

/// Python raises an error where finite arguments give no finite result.
Value checked(Call& call, double result) {
  const auto isFinite = [&](const char* parameter) {
    return std::isfinite(realOf(call[parameter]).value_or(0));
  };
  if (!std::isfinite(result) && isFinite("x") && isFinite("y"))
    fail("{} has no finite result for {}", call.name(), describe(call["x"]));
  return result;
}

/// n (n - 1) ... (n - k + 1), divided by k! for combinations.
Value arrangements(Context& context, std::int64_t n, std::int64_t k, bool isUnordered) {
  Value count = k <= n ? 1 : 0;
  for (std::int64_t i = 0; k <= n && i < (isUnordered ? std::min(k, n - k) : k); ++i)
    count = floorDivide(context, multiply(context, count, n - i), isUnordered ? i + 1 : 1);
  return count;
}

void addRealFunctions(Library& library) {
  using Unary = std::pair<const char*, double (*)(double)>;
  for (const auto& [name, function] :
       std::initializer_list<Unary>{{"sqrt", std::sqrt},
                                    {"cbrt", std::cbrt},
                                    {"exp", std::exp},
                                    {"exp2", std::exp2},
                                    {"expm1", std::expm1},
                                    {"log2", std::log2},
                                    {"log10", std::log10},
                                    {"log1p", std::log1p},
                                    {"sin", std::sin},
                                    {"cos", std::cos},
                                    {"tan", std::tan},
                                    {"asin", std::asin},
                                    {"acos", std::acos},
                                    {"atan", std::atan},
                                    {"sinh", std::sinh},
                                    {"cosh", std::cosh},
                                    {"tanh", std::tanh},
                                    {"asinh", std::asinh},
                                    {"acosh", std::acosh},
                                    {"atanh", std::atanh},
                                    {"erf", std::erf},
                                    {"erfc", std::erfc},
                                    {"gamma", std::tgamma},
                                    {"fabs", std::fabs},
                                    {"lgamma",
                                     [](double x) {
                                       int sign = 0;
                                       return lgamma_r(x, &sign);
                                     }},
                                    {"degrees", [](double x) { return x * (180 / std::numbers::pi); }},
                                    {"radians", [](double x) { return x * (std::numbers::pi / 180); }}})
    library.add("math.", name, "x",
                [function](Call& call) { return checked(call, function(toReal(call, call["x"]))); });

  using Binary = std::pair<const char*, double (*)(double, double)>;
  for (const auto& [name, function] : std::initializer_list<Binary>{
           {"pow", std::pow},
           {"atan2", std::atan2},
           {"hypot", std::hypot},
           {"fmod", std::fmod},
           {"copysign", std::copysign},
           {"remainder", std::remainder},
           {"nextafter", std::nextafter},
           {"ldexp", [](double x, double y) {
              return std::ldexp(x, static_cast<int>(std::fmin(std::fmax(y, -1e4), 1e4)));
            }}})
    library.add("math.", name, "x y", [function](Call& call) {
      return checked(call, function(toReal(call, call["x"]), toReal(call, call["y"])));
    });

  for (const auto& [name, function] :
       std::initializer_list<Unary>{{"floor", std::floor}, {"ceil", std::ceil}, {"trunc", std::trunc}})
    library.add("math.", name, "x", [function](Call& call) {
      return integerOf(call["x"]) ? *integerOf(call["x"]) : truncate(function(toReal(call, call["x"])));
    });

  library.add("math.", "log", "x y?", [](Call& call) {
    return checked(call, std::log(toReal(call, call["x"])) /
                             (call.has("y") ? std::log(toReal(call, call["y"])) : 1));
  });
  library.add("math.", "isnan", "x", [](Call& call) { return std::isnan(toReal(call, call["x"])); });
  library.add("math.", "isinf", "x", [](Call& call) { return std::isinf(toReal(call, call["x"])); });
  library.add("math.", "isfinite", "x", [](Call& call) { return std::isfinite(toReal(call, call["x"])); });
  library.add("math.", "isclose", "x y * rel_tol? abs_tol?", [](Call& call) {
    const double x = toReal(call, call["x"]), y = toReal(call, call["y"]);
    const double relative = toReal(call, call.get("rel_tol", 1e-9)) * std::max(std::fabs(x), std::fabs(y));
    return x == y || (std::isfinite(x - y) &&
                      std::fabs(x - y) <= std::max(relative, toReal(call, call.get("abs_tol", 0))));
  });
}

void addIntegerFunctions(Library& library) {
  const auto greatestDivisor = [](Call& call, Value a, Value b) {
    return std::gcd(llvm::AbsoluteValue(toConstant(call.context, a, "an argument of " + call.name())),
                    llvm::AbsoluteValue(toConstant(call.context, b, "an argument of " + call.name())));
  };
  library.add("math.", "gcd", "*", [=](Call& call) {
    Value divisor = 0;
    for (const Value number : call.rest)
      divisor = greatestDivisor(call, divisor, number);
    return divisor;
  });
  library.add("math.", "lcm", "*", [=](Call& call) {
    Value multiple = 1;
    for (const Value number : call.rest)
      multiple = floorDivide(call.context, absolute(call.context, multiply(call.context, multiple, number)),
                             std::max<std::uint64_t>(greatestDivisor(call, multiple, number), 1));
    return multiple;
  });
  library.add("math.", "prod", "items * start?", [](Call& call) {
    Value product = call.get("start", 1);
    for (const Value factor : itemsOf(call.context, call["items"]))
      product = multiply(call.context, product, factor);
    return product;
  });
  library.add("math.", "isqrt", "n", [](Call& call) {
    auto root = static_cast<Integer>(std::sqrt(static_cast<double>(call.count("n", 0)))) + 1;
    while (root * root > call.count("n", 0))
      --root;
    return root;
  });
  for (const bool isUnordered : {false, true})
    library.add("math.", isUnordered ? "comb" : "perm factorial", isUnordered ? "n k" : "n k?",
                [=](Call& call) {
                  return arrangements(call.context, call.count("n", 0),
                                      call.count(call.has("k") ? "k" : "n", 0), isUnordered);
                });
}

} // namespace

void addMath(Library& library) {
  addRealFunctions(library);
  addIntegerFunctions(library);
  library.addConstant("math.pi", std::numbers::pi);
  library.addConstant("math.tau", 2 * std::numbers::pi);
  library.addConstant("math.e", std::numbers::e);
  library.addConstant("math.inf", std::numeric_limits<double>::infinity());
  library.addConstant("math.nan", std::numeric_limits<double>::quiet_NaN());

  library.add("tlc.", "next_power_of_2", "n",
              [](Call& call) { return std::bit_ceil(static_cast<std::uint64_t>(call.count("n", 0))); });
  library.add("tlc.", "multiprocessor_count", "",
              [](Call& call) { return call.context.options.multiprocessors; });
}

} // namespace tlc::frontend
