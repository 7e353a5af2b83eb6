"""`tlc.torch.PackedTensor` behaves as the tensor of its values."""

import copy

import pytest

import tlc
import tlc.language as T
from torch_harness import compiled, through_a_file
from torch_harness import device as device

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("int4", -8, 8), ("int2", -2, 2), ("uint3", 0, 8), ("uint7", 0, 128)]
)
def test_a_packed_tensor_behaves_as_its_values(device, dtype, low, high):
    values = torch.randint(low, high, (4, 6, 5), dtype=torch.int8 if low else torch.uint8)
    packed = tlc.torch.PackedTensor.from_values(values, dtype)
    assert packed.packed().shape == (4, 6, (5 * T.dtype(dtype).bits + 7) // 8)
    for change in [
        lambda x: x,
        copy.deepcopy,
        lambda x: x[1:, ::2, 1:4],
        lambda x: x[2, 3],
        lambda x: x.reshape(3, 40),
        lambda x: x.transpose(0, 2),
        lambda x: x.transpose(0, 1).reshape(-1, 3)[1:].T.contiguous(),
        lambda x: x.split(2, -1)[2],
        lambda x: x[:0],
    ]:
        got, wanted = through_a_file(change(packed)), change(values)
        assert isinstance(got, tlc.torch.PackedTensor)
        assert torch.equal(got.unpack(), wanted)
        assert torch.equal(got.packed(), tlc.pack(wanted, dtype))
        assert torch.equal(got.cpu().float(), wanted.cpu().float())
    with pytest.raises(tlc.Error, match="in place"):
        packed[0].add_(1)


class WithPackedWeights(torch.nn.Module):
    def __init__(self, values):
        super().__init__()
        self.register_buffer("weights", tlc.torch.PackedTensor.from_values(values, "int4"))

    def forward(self, x):
        return x @ self.weights[1:].T.float()


def test_a_packed_tensor_passes_through_export(device):
    values, x = torch.randint(-8, 8, (4, 6)), torch.randint(-8, 8, (2, 6)).float()
    model = WithPackedWeights(torch.zeros_like(values))
    model.load_state_dict(through_a_file(WithPackedWeights(values).state_dict()))
    program = torch.export.export(model, (x,))
    assert isinstance(program.state_dict["weights"], tlc.torch.PackedTensor)
    for function in program.module(), program.run_decompositions().module(), compiled(model, device):
        assert torch.equal(function(x), x @ values[1:].T.float())
