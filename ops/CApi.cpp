// The ops of the C API, over `ops::call`.
#include "runtime/CApi.h"

#include "ops/Arguments.h"

#include <forward_list>

using namespace tlc;
using namespace tlc::runtime;

// NOLINTBEGIN(readability-identifier-naming): C's names
struct tlc_call {
  ops::Call call;
};

namespace {

constexpr int kDeepestList = 8;

/// It owns what the values that it makes point to.
class Converter {
public:
  ops::Value convert(const tlc_op_argument& argument, const char* name, int depth = 0) {
    switch (argument.kind) {
    case TLC_OP_NONE: return {};
    case TLC_OP_TENSOR: return *notNull(argument.value.as_tensor, name);
    case TLC_OP_INT: return argument.value.as_int;
    case TLC_OP_FLOAT: return argument.value.as_float;
    case TLC_OP_BOOL: return argument.value.as_bool;
    case TLC_OP_TEXT: return std::string_view(notNull(argument.value.as_text, name));
    case TLC_OP_FUNCTION:
      return &functions_.emplace_front(ops::Function{notNull(argument.value.as_text, name)});
    case TLC_OP_LIST: return convertList(argument, name, depth);
    }
    ops::refuse("the kind of '{}' is no tlc_op_kind", name);
  }

private:
  ops::List convertList(const tlc_op_argument& list, const char* name, int depth) {
    if (depth == kDeepestList)
      ops::refuse("the lists of '{}' nest more than {} deep", name, kDeepestList);
    std::vector<ops::Value>& items = lists_.emplace_front();
    for (const tlc_op_argument& item : spanOf(list.value.as_list.items, list.value.as_list.count, name))
      items.push_back(convert(item, name, depth + 1));
    return {items.data(), items.size()};
  }

  std::forward_list<ops::Function> functions_;
  std::forward_list<std::vector<ops::Value>> lists_;
};

} // namespace

tlc_error* tlc_op_prepare(const char* op, const tlc_op_argument* arguments, size_t count, tlc_call** call) {
  return errorOf([&] {
    *notNull(call, "call") = nullptr;
    Converter converter;
    std::vector<ops::NamedValue> named;
    named.reserve(count);
    for (const tlc_op_argument& argument : spanOf(arguments, count, "arguments"))
      named.push_back({notNull(argument.name, "name"), converter.convert(argument, argument.name)});
    *call = new tlc_call{ops::call(notNull(op, "op"), named)};
  });
}

size_t tlc_call_output_count(const tlc_call* call) { return call->call.outputs().size(); }

tlc_error* tlc_call_infer_output(const tlc_call* call, size_t index, DLTensor* output) {
  return errorOf([&] { describeOutput(notNull(call, "call")->call.outputs(), index, output); });
}

tlc_error* tlc_call_launch(const tlc_call* call, const DLTensor* outputs, size_t output_count, void* stream) {
  return errorOf(
      [&] { notNull(call, "call")->call.launch(spanOf(outputs, output_count, "outputs"), stream); });
}

void tlc_call_free(tlc_call* call) { delete call; }
// NOLINTEND(readability-identifier-naming)
