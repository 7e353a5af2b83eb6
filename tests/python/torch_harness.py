"""What the tests of PyTorch share. Without PyTorch, importing this skips the importer."""

import io

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Makes the CPU, and then a GPU, the default device. A test module imports it."""
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.device(request.param):
        yield request.param


def compiled(function, device, **options):
    """Inductor's code for the CPU takes long to build, and adds nothing here."""
    return torch.compile(
        function, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager", **options
    )


def leaves(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)
