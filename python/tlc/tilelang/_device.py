"""What scripts ask about the GPU. Without one, the answers are those of the default target."""

import re
from typing import Any

from tlc import _native
from tlc._frontend.symbols import DType
from tlc._runtime.targets import target_named
from tlc._runtime.tensors import multiprocessor_count
from tlc.reports import Target
from tlc.tilelang._settings import target_of

UNITS = {"bytes": 1, "kb": 2**10, "mb": 2**20}
STATIC_SHARED_BYTES = 48 * 2**10
REGISTERS_PER_BLOCK = 2**16


def _target(target: object = None) -> Target:
    return target_named(target_of(target) or _native.Device.automatic().default_target())


def _capability(target: object) -> int:
    """The compute capability, such as 90; 0 for AMD's targets."""
    found = re.match(r"sm_(\d+)", _target(target).name)
    return int(found[1]) if found else 0


def get_current_device() -> Any:
    import torch

    return (
        torch.device("cuda", torch.cuda.current_device())
        if torch.cuda.is_available()
        else torch.device("cpu")
    )


def device_synchronize(device: object = None) -> None:
    import torch

    if torch.cuda.is_available() and str(device) != "cpu":
        torch.cuda.synchronize(device)


def get_num_sms(device_id: int = 0) -> int:
    properties = get_cuda_device_properties(device_id) if device_id else None
    return properties.multi_processor_count if properties else multiprocessor_count()


def get_cuda_device_properties(device_id: int = 0) -> Any:
    import torch

    return torch.cuda.get_device_properties(device_id) if torch.cuda.is_available() else None


def get_device_name(device_id: int = 0) -> str:
    properties = get_cuda_device_properties(device_id)
    return str(properties.name) if properties else _target().description


def get_shared_memory_per_block(device_id: int = 0, format: str = "bytes") -> int:
    return STATIC_SHARED_BYTES // UNITS[format]


def get_max_dynamic_shared_size_bytes(device_id: int = 0, format: str = "bytes") -> int:
    return _target().shared_bytes_per_block // UNITS[format]


def get_max_dynamic_shared_memory(device: object = None) -> int:
    return _target().shared_bytes_per_block


def get_registers_per_block(device_id: int = 0) -> int:
    return REGISTERS_PER_BLOCK


def get_target_compute_version(target: object = None) -> str:
    return ".".join(map(str, divmod(_capability(target), 10)))


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    major, minor = compute_version.split(".")[:2]
    return int(major), int(minor)


def get_target_arch(compute_version: str | tuple[int, int]) -> str:
    major, minor = (
        parse_compute_version(compute_version) if isinstance(compute_version, str) else compute_version
    )
    return f"{major}{minor}{'a' * (major >= 9)}"


def have_fp16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (5, 3)


def have_bf16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (8, 0)


def have_fp8(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (8, 9)


def have_tma(target: object = None) -> bool:
    return _capability(target) >= 90


def determine_target(target: object = "auto", return_object: bool = False) -> str:
    name = _target(target).name
    return f"cuda -arch={name}" if name.startswith("sm_") else f"hip -mcpu={name}"


def target_is_cuda(target: object) -> bool:
    return _capability(target) > 0


def target_is_ampere(target: object) -> bool:
    return _capability(target) // 10 == 8


def target_is_hopper(target: object) -> bool:
    return _capability(target) // 10 == 9


def target_is_cdna(target: object) -> bool:
    return _target(target).name.startswith("gfx9")


def determine_fp8_type(fp8_format: str = "e4m3", device: object = None) -> DType:
    name = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}[fp8_format]
    amd = f"float8_{fp8_format}fnuz"
    return DType(amd if amd in _target().operand_types else name)


def determine_torch_fp8_type(fp8_format: str = "e4m3", device: object = None) -> Any:
    return determine_fp8_type(fp8_format).as_torch()


def get_e_factor(a_dtype: object, meta_dtype: object) -> int:
    """The elements that one word of sparse metadata covers: four to a nibble, or two of 32 bits."""
    return DType(meta_dtype).bits // (2 if DType(a_dtype).bits == 32 else 1)
