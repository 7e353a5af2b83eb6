// TileLang's random numbers, which come from a stream with state. `words/streams.py` keeps that state.
#include "compiler/frontend/tilelang/TileLang.h"

namespace tlc::frontend::tilelang {
namespace {

Value streamOf(Call& call) {
  if (call.context.notes.randomStream.is<None>())
    fail("{} needs a T.rng_init before it in the same kernel", call.name());
  return call.context.notes.randomStream;
}

} // namespace

void addRandomStreams(Library& library) {
  library.addWord("rng_init", "seed seq? off? generator?", [](Call& call) {
    call.context.requireKernel(call.name());
    call.choice("generator", {"curandStatePhilox4_32_10_t"});
    call.context.notes.randomStream =
        call.callWritten("streams", "Stream", {call["seed"], call["seq"], call.get("off", 0)});
    return Value();
  });
  library.addWord("rng_rand", "", [](Call& call) {
    return call.evaluator.invoke(call.evaluator.memberOf(streamOf(call), "word"), {});
  });
  library.addWord("rng_rand_float", "bit? dist?", [](Call& call) {
    const std::int64_t bits = call.integer("bit", 32);
    if (bits != 32 && bits != 64)
      fail("{} must be 32 or 64, not {}", call.describeArgument("bit"), bits);
    const char* method = call.choice("dist", {"uniform", "normal"}) == 0 ? "uniform" : "normal";
    return call.evaluator.invoke(call.evaluator.memberOf(streamOf(call), method), {{"", bits}});
  });
}

} // namespace tlc::frontend::tilelang
