// Questions about the GPU. `words/device.py` answers them from the target's table.
#include "compiler/frontend/tilelang/TileLang.h"
#include "dialects/target/Target.h"

namespace tlc::frontend::tilelang {

void addDevice(Library& library) {
  library.add("tilelang.", "target_facts", "", [](Call& call) {
    Context& context = call.context;
    const Target& target = *findTarget(context.options.target);
    return context.tuple({context.string(target.name.str()), context.string(target.description.str()),
                          target.waveSize, context.options.multiprocessors, target.sharedBytesPerBlock,
                          target.sharedBytesPerMultiprocessor, target.registersPerMultiprocessor});
  });
}

} // namespace tlc::frontend::tilelang
