// All ops of the tile dialect.
include "dialects/tile/Base.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

include "dialects/tile/ProgramOps.td"
include "dialects/tile/BufferOps.td"
include "dialects/tile/ScheduleOps.td"
include "dialects/tile/ThreadOps.td"
include "dialects/tile/GradientOps.td"
