"""TileLang's layouts and safe values of tensors, in their less usual forms."""

import numpy as np

from harness import assert_close, nans
from programs import launch, whole

# Each maps an 8 x 16 tensor onto all of its own memory. `pitch` is 16, but known only at launch.
LAYOUTS = {
    "(7 - i, j)": lambda i, j: (7 - i) * 16 + j,
    "(i, j ^ i)": lambda i, j: i * 16 + (j ^ i),
    "j << 3 | i": lambda i, j: j * 8 + i,
    "(j + pitch - 16) * 8 + i": lambda i, j: j * 8 + i,
    "i * pitch + j": lambda i, j: i * 16 + j,
}


def test_a_layout_may_subtract_and_use_bits_and_scalars(run):
    kernels = [
        f"""
        with T.Kernel(1, threads=32):
            layouts = {{Y{number}: T.Layout((8, 16), lambda i, j: {layout})}}
            T.annotate_layout(layouts)
            T.copy(X, Y{number})
        """
        for number, layout in enumerate(LAYOUTS)
    ]
    x, outputs = whole(8, 16, high=99), {f"Y{number}": nans((8, 16), "f4") for number in range(len(LAYOUTS))}
    launch(run, ["pitch = int(n)", *kernels], X=x, **outputs, n=16)
    for y, place in zip(outputs.values(), LAYOUTS.values(), strict=True):
        assert_close(y.reshape(-1)[place(*np.indices(x.shape))], x, 0)


def test_a_safe_value_changes_only_loads_from_outside(run):
    body = """
        T.annotate_safe_value({X: 5, Zeros: 0})
        for i in T.Parallel(8):
            Y[i] = X[i] + 10 * Zeros[i]
        for i in T.Parallel(8):
            X[i] = -1
    """
    x, y = np.array([1, 2, 3, 4], np.int32), nans(8, np.int32)
    launch(run, body, X=x, Zeros=np.ones(2, np.int32), Y=y)
    assert (x.tolist(), y.tolist()) == ([-1] * 4, [11, 12, 3, 4, 5, 5, 5, 5])
