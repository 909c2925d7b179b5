# RUN: %pytest
"""Unsigned and 4-bit integers, and random numbers."""

import operator
import statistics

import numpy as np
import pytest
from elementwise import evaluate
from support import on_primary_targets

import tilecore as tc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
random = np.random.default_rng(0)


@pytest.mark.parametrize("target", ["sm_90a", "gfx1201"])
@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_unsigned_operators(dtype, target):
    limit = np.iinfo(dtype).max
    edges = np.array([0, 1, 2, 7, 31, 32, limit // 2, limit // 2 + 1, limit - 1, limit], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(edges, edges))
    functions = [
        *(operator.add, operator.mul, operator.floordiv, operator.mod, operator.rshift),
        *(operator.lt, operator.ge, operator.xor, np.maximum, np.minimum),
        lambda x, y: abs(~x),
        lambda x, y: x > -1,
        lambda x, y: x.astype(np.float32),
        lambda x, y: x.astype(np.int64),
        lambda x, y: (x >> 1).astype(np.float64).astype(dtype),
    ]
    for index, actual in enumerate(evaluate(functions, x, y, target)):
        expected = functions[index](x, y)
        # uint16 computes in int32.
        actual = actual.astype(expected.dtype) if dtype is np.uint16 else actual
        np.testing.assert_array_equal(actual, expected, f"function {index}", strict=True)


def test_unsigned_with_signed():
    x, y = np.array([2**32 - 1, 5], np.uint32), np.array([-1, -7], np.int32)
    results = evaluate([operator.add, operator.gt], x, y, "sm_80")
    np.testing.assert_array_equal(results[0], x + y, strict=True)
    np.testing.assert_array_equal(results[1], x > y)
    with pytest.raises(TypeError, match="no integer type holds both"):
        evaluate([operator.add], x.astype(np.uint64), y, "sm_80")


@on_primary_targets()
@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_int4(dtype, target):
    @tc.kernel
    def convert(x, *, shape):
        signed, unsigned = tc.empty((8, 64), tc.i8), tc.empty((8, 64), tc.i8)
        packed = tc.empty((8, 32), tc.u8)
        with tc.launch():
            tile = x.load((0, 0), shape)
            signed.store((0, 0), tc.unpack_int4(tile))
            unsigned.store((0, 0), tc.unpack_int4(tile, signed=False))
            packed.store((0, 0), tc.pack_int4(tc.unpack_int4(tile)))
        return signed, unsigned, packed

    data = random.integers(0, 256, (8, 32)).astype(np.uint8)
    signed, unsigned, packed = convert(
        data.view(dtype), shape=data.view(dtype).shape, target=target
    )
    fields = np.stack([data & 15, data >> 4], -1).reshape(8, 64).astype(int)
    np.testing.assert_array_equal(unsigned, fields)
    np.testing.assert_array_equal(signed, (fields ^ 8) - 8)
    np.testing.assert_array_equal(packed, data)


@on_primary_targets()
def test_philox_known_answers(target):
    """The vectors are from Random123's kat_vectors."""

    @tc.kernel
    def generate(key, counter):
        out = tc.empty((2, 4), tc.u32)
        with tc.launch():
            out.store((0, 0), tc.random_bits(0, tc.arange(4)))
            last = counter[0].astype(tc.i64) * 4 + counter[2].astype(tc.i64) * 2**34 + tc.arange(4)
            first = counter[1].astype(tc.u64) | counter[3].astype(tc.u64) << 32
            out.store((1, 0), tc.random_bits(key[0], first, last))
        return out

    counter = np.array([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], np.uint32)
    out = generate(np.array([0x299F31D0A4093822], np.uint64), counter, target=target)
    expected = [
        [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ]
    np.testing.assert_array_equal(out, expected)


def test_random_numbers_are_uniform_and_independent():
    @tc.kernel
    def generate(seed, out):
        for plane, i in tc.tiles((2, 64), (1, 16)):
            out.store(
                (plane, i, 0), tc.rand(seed, plane, i + tc.arange(16)[:, None], tc.arange(64))
            )

    x, y = np.zeros((2, 2, 64, 64), np.float32)
    generate(1, x, target="sm_80")
    generate(2**40 + 1, y, target="sm_80")
    assert 0 <= x.min() < 0.001 < 0.999 < x.max() < 1
    assert abs(x.mean() - 0.5) < 0.01
    for other in (y, x[::-1], np.roll(x, 1, 1), np.roll(x, 1, 2)):
        assert abs(np.corrcoef(x.ravel(), other.ravel())[0, 1]) < 0.05


@on_primary_targets()
def test_randn_is_standard_normal(target):
    @tc.kernel
    def generate(out):
        for i in tc.tiles(out.shape[0], 1024):
            out.store(i, tc.randn(7, i + tc.arange(1024)))

    x = np.zeros(16384, np.float32)
    generate(x, target=target)
    quantiles = np.arange(1, 20) / 20
    expected = [statistics.NormalDist().inv_cdf(quantile) for quantile in quantiles]
    np.testing.assert_allclose(np.quantile(x, quantiles), expected, atol=0.05)
    assert abs(np.corrcoef(x[::2], x[1::2])[0, 1]) < 0.04


@pytest.mark.parametrize("target", ["sm_90a", "gfx1201"])
@pytest.mark.parametrize(("b_dtype", "k_extent"), [(np.uint8, 272), (np.int8, 64)])
def test_unsigned_mma_is_exact(b_dtype, k_extent, target):
    @tc.kernel
    def multiply(a, b, *, k_extent):
        out = tc.empty((64, 16), tc.i32)
        with tc.launch():
            acc = tc.zeros((64, 16), tc.i32)
            for k in tc.range(0, a.shape[1], k_extent):
                acc = tc.mma(a.load((0, k), (64, k_extent)), b.load((k, 0), (k_extent, 16)), acc)
            out.store((0, 0), acc)
        return out

    # With uint8, the products of one tile sum to more than 2**24.
    random = np.random.default_rng(0)
    a = random.integers(250, 256, (64, 544)).astype(np.uint8)
    b = random.integers(250, 256, (544, 16)).astype(b_dtype)
    out = multiply(a, b, k_extent=k_extent, target=target)
    np.testing.assert_array_equal(out, a.astype(np.int32) @ b.astype(np.int32))
