# RUN: %pytest
import numpy as np
import pytest
from support import on_each_family, on_primary_targets

import tilecore as tc


@on_each_family
def test_print(target, capfd):
    @tc.kernel
    def show(x):
        for i in tc.tiles(x.shape[0], 2):
            tile = x.load((i, 0), (2, 3))
            tc.device_print('100% "%s"', tile, i - 2**40, tile > 1)
            tc.device_print("sum", tile.sum())

    x = (np.arange(12).reshape(4, 3) / 4).astype(np.float16)
    show(x, target=target)
    expected = [f"block {i} sum {x[2 * i : 2 * i + 2].sum():g}" for i in range(2)]
    expected += [
        f'block {i // 2} [{i % 2}, {j}] 100% "%s" {value:g} {i // 2 * 2 - 2**40} {value > 1:d}'
        for (i, j), value in np.ndenumerate(x)
    ]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


@on_primary_targets()
def test_assert(target):
    @tc.kernel
    def check(x):
        for i in tc.tiles(x.shape[0], 256):
            tc.device_assert(x.load(i, (256,)) >= 0, "x must not be negative")

    x = np.ones(700, np.float32)
    check(x, target=target)
    x[650] = -1
    with pytest.raises(tc.Error, match="x must not be negative"):
        check(x, target=target)


def test_print_requires_a_launch():
    @tc.kernel
    def show(x):
        tc.device_print("size", x.shape[0])

    with pytest.raises(RuntimeError, match="only inside"):
        show(np.ones(1, np.float32), target="sm_80")
