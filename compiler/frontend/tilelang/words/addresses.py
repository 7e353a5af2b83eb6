"""The elements of a tensor that lies at a run-time address. As in any tensor, those outside it read as 0."""

import tlc.language as T

WORDS = {8: "unsigned char", 16: "unsigned short", 32: "unsigned", 64: "unsigned long long"}
SOURCE = """
__device__ inline {word} tlc_load{bits}(long long address, const void*) {{ return *({word}*)address; }}
__device__ inline void tlc_store{bits}(long long address, {word} bits, void*) {{ *({word}*)address = bits; }}
"""


class Access:
    def __init__(self, address, shape, dtype, strides, order):
        self.address, self.shape, self.dtype, self.strides, self.order = address, shape, dtype, strides, order
        self.word = f"uint{dtype.bits}"
        T.import_source(SOURCE.format(word=WORDS[dtype.bits], bits=dtype.bits))

    def holds(self, indices):
        return all((index >= 0) & (index < size) for index, size in zip(indices, self.shape, strict=True))

    def place(self, indices):
        offset = 0
        for axis, index in enumerate(indices):
            offset = (
                offset + index * self.strides[axis] if self.strides else offset * self.shape[axis] + index
            )
        return T.int64(self.address + offset * self.dtype.bytes)

    def load(self, indices):
        arguments = f"tlc_load{self.dtype.bits}", self.place(indices), T.access_ptr(self.order, "r")
        bits = T.call_extern(self.word, *arguments) if self.holds(indices) else T.cast(0, self.word)
        return T.reinterpret(bits, self.dtype)

    def store(self, indices, value):
        if self.holds(indices):
            arguments = self.place(indices), T.reinterpret(value, self.word), T.access_ptr(self.order, "w")
            T.call_extern("void", f"tlc_store{self.dtype.bits}", *arguments)
