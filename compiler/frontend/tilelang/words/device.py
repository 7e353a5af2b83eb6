"""Answers about the GPU and about dtypes, as PyTorch and TileLang give them. The GPU is the target."""

import dataclasses

from tilelang import target_facts

import tlc.language as T


@dataclasses.dataclass(frozen=True)
class Device:
    name: str
    gcnArchName: str
    major: int
    minor: int
    warp_size: int
    multi_processor_count: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    regs_per_multiprocessor: int

    @property
    def is_amd(self):
        return self.gcnArchName.startswith("gfx")

    @property
    def shared_memory_per_block(self):
        return self.shared_memory_per_block_optin if self.is_amd else 48 * 1024


def get_device_properties(*_, **__):
    architecture, description, *sizes = target_facts()
    if architecture.startswith("gfx"):
        major, minor = int(architecture[3:-2]), int(architecture[-2])
    else:
        major, minor = divmod(int(architecture.strip("smaf_")), 10)
    name = description.split()[0] + " " + description.split("(")[1].split(")")[0].split(",")[0]
    return Device(name, architecture, major, minor, *sizes)


GPU = get_device_properties()


def answer(value):
    return lambda *_, **__: value


def nvidia_from(major):
    return answer(not GPU.is_amd and GPU.major >= major)


is_available, current_device, device_count = answer(True), answer(0), answer(1)
get_device_name, get_device_capability = answer(GPU.name), answer((GPU.major, GPU.minor))
get_cuda_device_properties = get_device_properties
get_num_sms = answer(GPU.multi_processor_count)
get_shared_memory_per_block = answer(GPU.shared_memory_per_block)
get_max_dynamic_shared_memory = answer(GPU.shared_memory_per_block_optin)
get_max_dynamic_shared_size_bytes = answer(GPU.shared_memory_per_multiprocessor)
get_registers_per_block = answer(GPU.regs_per_multiprocessor)
get_target_compute_version = answer(f"{GPU.major}.{GPU.minor}")
check_hip_availability = target_is_hip = answer(GPU.is_amd)
check_cuda_availability = target_is_cuda = answer(not GPU.is_amd)
target_get_warp_size = answer(GPU.warp_size)
target_is_cdna, target_is_rdna = (answer(GPU.is_amd and GPU.warp_size == size) for size in (64, 32))
target_is_gfx950 = answer(GPU.gcnArchName == "gfx950")
target_is_ampere = answer(not GPU.is_amd and GPU.major == 8)
target_is_hopper = is_hopper = answer(not GPU.is_amd and GPU.major == 9)
have_tma = have_pdl = target_has_bulk_copy = nvidia_from(9)
have_bf16 = target_has_async_copy = nvidia_from(8)
is_bf16_supported = answer(GPU.major >= 8)
have_fp8 = answer(not GPU.is_amd and (GPU.major, GPU.minor) >= (8, 9))
determine_target = answer("hip" if GPU.is_amd else "cuda")


def parse_compute_version(compute_version):
    return tuple(int(part) for part in compute_version.split(".")[:2])


def determine_fp8_type(fp8_format="e4m3", device=None):
    usual, fnuz = {"e4m3": (T.float8_e4m3fn, T.float8_e4m3fnuz), "e5m2": (T.float8_e5m2, T.float8_e5m2fnuz)}[
        fp8_format
    ]
    return fnuz if GPU.is_amd and GPU.major < 12 and not target_is_gfx950() else usual


determine_torch_fp8_type = determine_fp8_type

# The bits of the mantissa, the exponent of the least normal number, and the greatest number.
FLOATS = {
    "float64": (52, -1022, 1.7976931348623157e308),
    "float32": (23, -126, (2 - 2.0**-23) * 2.0**127),
    "bfloat16": (7, -126, (2 - 2.0**-7) * 2.0**127),
    "float16": (10, -14, 65504.0),
    "float8_e4m3fn": (3, -6, 448.0),
    "float8_e4m3fnuz": (3, -7, 240.0),
    "float8_e5m2": (2, -14, 57344.0),
    "float8_e5m2fnuz": (2, -15, 57344.0),
}


class finfo:
    def __init__(self, dtype=T.float32):
        mantissa, exponent, self.max = FLOATS[T.dtype(dtype)]
        self.bits, self.min, self.eps = dtype.bits, -self.max, 2.0**-mantissa
        self.tiny = self.smallest_normal = 2.0**exponent


class iinfo:
    def __init__(self, dtype):
        self.bits = dtype.bits
        self.min = 0 if dtype.startswith("u") else -(2 ** (self.bits - 1))
        self.max = self.min + 2**self.bits - 1
