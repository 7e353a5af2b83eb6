"""The process that `launcher` starts. It compiles and launches what comes through its pipe."""

import os
import sys
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np

import tlc
from tlc import _native

from .arguments import Bytes
from .dtypes import is_packed
from .launcher import Launch


def run(request: Launch) -> Bytes:
    """Uses tlc's own tensors, since a framework would take seconds to import."""
    arguments = request.arguments
    if request.device == "gpu" and not tlc.gpu_count():
        raise tlc.Error("there is no GPU")
    device = (
        _native.Device.automatic()
        if request.device == "gpu"
        else _native.Device.simulator(request.seed, True)
    )
    os.environ["TLC_SCHEDULE_SEED"] = str(request.seed if request.seed % 2 else 0)
    program = tlc.compile(request.source, target=request.target, defines=arguments.defines).program
    memory = _native.Tensor(device.allocate(arguments.memory.shape, "uint8", False))
    device.upload(memory.address, arguments.memory)
    tensors = {
        tensor.name: _native.Tensor(
            memory.address + tensor.start,
            tensor.stored_shape,
            tensor.strides,
            "uint8" if is_packed(tensor.dtype) else tensor.dtype.replace("tfloat", "float"),
            memory.place,
        )
        for tensor in arguments.tensors
    }
    values: dict[str, _native.Tensor | int] = {**arguments.numbers, **tensors}
    inputs = [values[parameter.name] for parameter in program.signature.inputs]
    outputs = [tensors[parameter.name] for parameter in program.signature.outputs]
    program.native.load(device).launch(inputs, outputs, 0)
    device.synchronize(0)
    after = np.empty_like(arguments.memory)
    device.download(memory.address, after)
    return after


def serve(connection: "Connection[Bytes | str, Launch]") -> None:
    warnings.simplefilter("ignore")
    with suppress(EOFError):
        while request := connection.recv():
            try:
                connection.send(run(request))
            except tlc.Error as error:
                connection.send(str(error))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
