# RUN: %pytest -k "not sweep"
# RUN: %if full %{ %pytest -k sweep %}
"""Integer and packed weights, checkpoints, batches and FNUZ, against float64."""

import numpy as np
import pytest
from devices import GPUS, run_on_device
from low_precision import E2M1, to_bytes
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz, float8_e8m0fnu
from support import FAMILIES, make_random, to_float64

import tilecore as tc

RANDOM = np.random.default_rng(0)
SMALL_TILE = tc.Schedule(tile=(128, 16, 128))


def assert_matmul_close(actual, x, w, tolerance):
    x, w = to_float64(x), to_float64(w).swapaxes(-1, -2)
    assert actual.shape == (x @ w).shape
    np.testing.assert_array_less(
        abs(to_float64(actual) - x @ w), tolerance * (abs(x) @ abs(w)) + 1e-30
    )


def make_weights(*shape, dtype=np.float16):
    """Adjacent groups differ in magnitude and offset, which exposes a misindexed scale."""
    groups = make_random(*shape[:-1], shape[-1] // 16 + 1).repeat(16, -1)[..., : shape[-1]]
    return ((make_random(*shape) + groups) * 2**groups).astype(dtype)


def multiply(device, x, w, **keywords):
    """Passes the fields of `w` one by one, as `run_on_device` moves only arrays."""
    zero_point = getattr(w, "zero_point", None)
    keywords |= {"b_scale": w.scale, "b_format": w.format, "b_zero_point": zero_point}
    return run_on_device(device, tc.scaled_matmul, x, w.data, out_dtype=np.float32, **keywords)


def check_all_codes(device, format, dtype, is_packed):
    """Multiplies by the identity, so each result is one weight, rounded once."""
    bits, is_signed = int(format[-1]), format[0] == "i"
    values = np.arange(2**bits) - is_signed * 2 ** (bits - 1)
    zeros = np.resize(values, (256, 2))
    zeros[:, 1] = zeros[::-1, 0]
    codes = values[(np.arange(256)[:, None] * 3 + np.arange(64) * 5) % len(values)]
    # With any difference of codes, the scaled value is normal and finite.
    max_exponent = 115 if dtype == bfloat16 else 0
    exponents = np.linspace(-max_exponent, max_exponent, 256).round()[:, None]
    scales = (RANDOM.uniform(1, 2, (256, 2)) * RANDOM.choice([-1, 1], (256, 2))) * 2**exponents
    scales = scales.astype(dtype)
    data = codes & 255 if bits == 8 else codes[:, ::2] & 15 | (codes[:, 1::2] & 15) << 4
    w = tc.QuantizedIntegers(
        data.astype(np.uint8), scales, format, zero_point=(zeros & 255).astype(np.uint8)
    )
    expected = (codes - zeros.repeat(32, 1)) * to_float64(scales).repeat(32, 1)
    w = tc.pack_weights(w) if is_packed else w
    np.testing.assert_array_equal(tc.dequantize(*w), expected)
    actual = multiply(device, np.eye(64, dtype=dtype), w, schedule=tc.Schedule(tile=(128, 64, 64)))
    np.testing.assert_array_equal(actual.T, to_float64(expected.astype(dtype)))


ENCODINGS = [("uint4", True), ("int4", False), ("uint8", False), ("int8", False), ("int4", True)]


@pytest.mark.parametrize(("device", "encoding"), list(zip(FAMILIES[1:], ENCODINGS, strict=True)))
def test_one_encoding_on_each_family(device, encoding):
    check_all_codes(device, encoding[0], bfloat16, encoding[1])


@pytest.mark.parametrize("device", ["sm_90a", "gfx1201", *GPUS])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize(("format", "is_packed"), ENCODINGS[:4])
def test_sweep_of_all_integer_codes(device, dtype, format, is_packed):
    check_all_codes(device, format, dtype, is_packed)


@pytest.mark.parametrize("device", ["sm_90a", "gfx1201", *GPUS])
def test_packed_mxfp4_is_exact_for_small_and_large_scales(device):
    codes = (np.arange(256)[:, None] + np.arange(64) * 7 + np.arange(64) // 16) % 16
    # The first 128 rows have scales of at most 1, and so take the fast path.
    exponents = np.concatenate(
        [RANDOM.integers(-120, 1, (128, 2)), RANDOM.integers(0, 120, (128, 2))]
    )
    data = (codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8)
    w = tc.pack_weights(tc.Quantized(data, (exponents + 127).astype(np.uint8), "mxfp4"))
    actual = multiply(
        device, np.eye(64, dtype=bfloat16), w, schedule=tc.Schedule(tile=(128, 64, 64))
    )
    np.testing.assert_array_equal(actual.T, E2M1[codes] * 2.0 ** exponents.repeat(32, 1))


def test_version_1_of_the_packed_layout():
    """Stored weights depend on these words."""
    codes = np.arange(32) % 16 ^ np.arange(32) // 16
    data = (codes[::2] | codes[1::2] << 4).astype(np.uint8)[None]
    integers = tc.pack_weights(tc.QuantizedIntegers(data, np.ones((1, 1), np.float16), "uint4"))
    floats = tc.pack_weights(tc.Quantized(data, np.ones((1, 1), float8_e8m0fnu), "mxfp4"))
    assert (integers.format, floats.format) == ("uint4.packed_v1", "mxfp4.packed_v1")
    assert integers.data.view(np.uint32).tolist() == [
        [0x80919180, 0xA2B3B3A2, 0xC4D5D5C4, 0xE6F7F7E6]
    ]
    assert floats.data.view(np.uint32).tolist() == [
        [0x18483801, 0x58DA7893, 0x1D6C3D25, 0x5DFE7DB7]
    ]


@pytest.mark.parametrize("format", ["int4", "uint4", "int8", "uint8"])
@pytest.mark.parametrize("block", [None, "row", "tensor", (1, 16)])
def test_quantize_rounds_to_the_nearest_step(format, block):
    x = make_weights(2, 5, 301, dtype=bfloat16)
    x[0, 1] = 0
    w = tc.quantize(x, format, block=block)
    assert w.scale.dtype == bfloat16 and (w.zero_point is None) == (format[0] == "i")
    values = tc.dequantize(*w)
    group_size = {None: 128, (1, 16): 16}.get(block, 301)
    steps = to_float64(w.scale).repeat(group_size, -1)[..., :301]
    assert (abs(values[..., :301] - to_float64(x)) <= steps * 0.5001).all()
    assert not values[0, 1].any() and not values[..., 301:].any()
    # The steps are no larger than the format needs.
    assert steps.max() <= 2.02 * abs(to_float64(x)).max() / (2 ** int(format[-1]) - 2)


def test_a_group_with_infinity_reads_back_as_nan():
    x = make_weights(2, 32)
    x[1, 20] = np.inf
    for format in ("int4", "uint8"):
        is_nan = np.isnan(tc.dequantize(*tc.quantize(x, format, block=(1, 16))))
        assert is_nan[1, 16:].all() and is_nan.sum() == 16


@pytest.mark.parametrize(
    ("device", "format"),
    [*zip(FAMILIES, ["mxfp4", "uint4"] * 3, strict=True), *((gpu, "uint4") for gpu in GPUS)],
)
def test_sweep_of_default_tiles(device, format):
    w = tc.pack_weights(tc.quantize(make_weights(200, 608, dtype=bfloat16), format))
    for row_count in (3, 300):
        x = make_random(row_count, 608, dtype=bfloat16)
        assert_matmul_close(multiply(device, x, w), x, tc.dequantize(*w), 2**-9)


@pytest.mark.parametrize("device", ["sm_90a", *GPUS])
def test_fp8_activations(device):
    x = tc.quantize(make_weights(9, 384), "fp8", block=(1, 128))
    w = tc.pack_weights(tc.quantize(make_weights(70, 384), "uint4"))
    actual = multiply(device, x.data, w, a_scale=x.scale, schedule=SMALL_TILE)
    assert_matmul_close(actual, tc.dequantize(*x), tc.dequantize(*w), 2**-10)
    program = tc.compile(tc.scaled_matmul, x, w, schedule=SMALL_TILE, target="sm_90a")
    assert "f32.e4m3.e4m3" in program.assembly


@tc.kernel
def dequantize_tile(codes, scales, zero_points, *, encoding):
    """Without an MMA, the result has the layout of its store."""
    out = tc.empty((24, 96), tc.f16)
    with tc.launch(blocks=1):
        groups = (x.load((0, 0), (24, 3)) for x in (scales, zero_points))
        columns = 96 * int(encoding[-1]) // codes.dtype.bits
        tile = codes.load((0, 0), (24, columns))
        out.store((0, 0), tile.dequantize_groups(encoding, *groups, dtype=tc.f16))
    return out


@pytest.mark.parametrize(
    ("format", "is_packed"), [("uint4", True), ("uint4", False), ("uint8", False)]
)
def test_dequantize_groups_in_a_kernel(format, is_packed):
    w = tc.quantize(make_weights(24, 96), format, block=(1, 32))
    w = tc.pack_weights(w) if is_packed else w
    actual = dequantize_tile(w.data, w.scale, w.zero_point, encoding=format, target="sm_80")
    np.testing.assert_array_equal(actual, tc.dequantize(*w).astype(np.float16))


def pack_fields(values, bits, order=None):
    """Packs the last axis into int32: field `i` of a word gets the value `order[i]`."""
    count = 32 // bits
    fields = values.reshape(*values.shape[:-1], -1, count)[..., order or slice(None)]
    words = (fields.astype(np.uint64) << np.arange(count, dtype=np.uint64) * bits).sum(-1)
    return words.astype(np.uint32).view(np.int32)


def make_layer(bits, group_size, *batch):
    """Returns codes [K, N], and zero points and scales [groups, N], as checkpoints index them."""
    shape = *batch, 192 // (192 if group_size < 0 else group_size), 24
    codes = RANDOM.integers(0, 2**bits, (*batch, 192, 24))
    return codes, RANDOM.integers(0, 2**bits, shape), make_random(*shape)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_awq(batch):
    codes, zeros, scales = make_layer(4, 64, *batch)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    w = tc.from_awq(
        pack_fields(codes, 4, order), pack_fields(zeros, 4, order), scales, group_size=64
    )
    expected = (codes - zeros.repeat(64, -2)) * to_float64(scales).repeat(64, -2)
    np.testing.assert_array_equal(tc.dequantize(*w), expected.swapaxes(-1, -2))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("checkpoint_format", ["gptq", "gptq_v2"])
@pytest.mark.parametrize(("group_size", "has_act_order"), [(32, True), (64, False), (-1, False)])
def test_gptq(bits, checkpoint_format, group_size, has_act_order):
    codes, zeros, scales = make_layer(bits, group_size)
    g_idx = np.arange(192, dtype=np.int32) // (192 // len(scales))
    g_idx = RANDOM.permutation(g_idx) if has_act_order else g_idx
    qzeros = pack_fields((zeros - (checkpoint_format == "gptq")) % 2**bits, bits)
    settings = {"bits": bits, "group_size": group_size, "checkpoint_format": checkpoint_format}
    w = tc.from_gptq(pack_fields(codes.T, bits).T.copy(), qzeros, scales, g_idx, **settings)
    expected = ((codes - zeros[g_idx]) * to_float64(scales)[g_idx]).T
    np.testing.assert_array_equal(tc.dequantize(*w), expected)
    assert (w.permutation is not None) == has_act_order
    if has_act_order and checkpoint_format == "gptq":
        x, w = make_random(2, 3, 192), tc.pack_weights(w) if bits == 4 else w
        actual = tc.scaled_matmul(x, w, out_dtype=np.float32, schedule=SMALL_TILE, target="sm_80")
        assert_matmul_close(actual, x, expected, 2**-11)


def test_symmetric_gptq_needs_no_zero_points():
    codes, _, scales = make_layer(4, 64)
    qweight, qzeros = pack_fields(codes.T, 4).T, np.full((3, 3), 0x77777777, np.int32)
    w = tc.from_gptq(qweight, qzeros, scales, bits=4, group_size=64, dtype=bfloat16)
    assert w.zero_point is None and w.scale.dtype == bfloat16
    expected = (codes - 8) * to_float64(scales.astype(bfloat16)).repeat(64, 0)
    np.testing.assert_array_equal(tc.dequantize(*w), expected.T)


GPTQ_LAYER = {
    "qweight": np.zeros((24, 8), np.int32),
    "qzeros": np.zeros((3, 1), np.int32),
    "scales": np.ones((3, 8), np.float16),
    "bits": 4,
    "group_size": 64,
}


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"bits": 3}, ValueError, "bits must be 4 or 8, not 3"),
        ({"bits": 8}, ValueError, r"scales must have the shape \(2, 8\)"),
        ({"group_size": 96}, ValueError, "group_size must be -1, or a power of two"),
        ({"checkpoint_format": "marlin"}, ValueError, "checkpoint_format must be"),
        ({"qweight": np.zeros((24, 8), np.int16)}, TypeError, "qweight must hold int32"),
        (
            {"qzeros": np.zeros((3, 8), np.int32)},
            ValueError,
            r"qzeros must have the shape \(3, 1\)",
        ),
        ({"g_idx": np.arange(192) % 2}, ValueError, "g_idx must assign group_size columns"),
        ({"dtype": np.int8}, TypeError, "dtype must be float16 or"),
    ],
)
def test_rejects_invalid_checkpoints(changes, error, message):
    with pytest.raises(error, match=message):
        tc.from_gptq(**GPTQ_LAYER | changes)


def quantize_unless_none(x, format):
    if format is None:
        return x, x
    name, _, block = format.partition(" ")
    q = tc.quantize(x, name, block=block or None)
    return q, tc.dequantize(*q)


@pytest.mark.parametrize(
    ("a_batch", "a_format", "b_batch", "b_format"),
    [
        ((2, 3), None, (), "uint4"),
        ((2, 3), "fp8 row", (2, 3), "uint4"),
        ((), None, (3,), "nvfp4"),
        ((3,), "fp8", (1,), "fp8"),
        ((1, 2), "nvfp4", (2,), "nvfp4"),
    ],
)
def test_batches(a_batch, a_format, b_batch, b_format):
    a, x = quantize_unless_none(make_weights(*a_batch, 5, 160), a_format)
    b, w = quantize_unless_none(make_weights(*b_batch, 9, 160), b_format)
    bias = make_random(9, dtype=np.float32)
    keywords = {"out_dtype": np.float32, "schedule": SMALL_TILE, "target": "sm_80"}
    actual = tc.scaled_matmul(a, b, alpha=2, epilogue=lambda y: y + bias, **keywords)
    assert_matmul_close((actual - bias) / 2, x, w, 2**-9)


def test_batches_of_activations_merge_with_the_rows():
    w, x = tc.quantize(make_weights(9, 64), "mxfp8"), tc.quantize(make_weights(4, 1, 64), "mxfp8")
    assert (
        "?x?x?" not in tc.compile(tc.scaled_matmul, x, w, schedule=SMALL_TILE, target="sm_80").mlir
    )


@pytest.mark.parametrize("device", ["sm_100a", *GPUS])
def test_batches_of_scale_atoms(device):
    a, b = (tc.quantize(make_weights(2, rows, 160), "mxfp8") for rows in (130, 9))
    scales = {"a_scale": tc.pack_scales(a.scale), "b_scale": tc.pack_scales(b.scale)}
    actual = run_on_device(device, tc.scaled_matmul, a.data, b.data, out_dtype=np.float32, **scales)
    assert_matmul_close(actual, tc.dequantize(*a), tc.dequantize(*b), 2**-18)


@pytest.mark.parametrize("device", ["gfx942", "sm_90a", *GPUS])
def test_all_fnuz_codes(device):
    codes = np.zeros((256, 32), np.uint8)
    codes[:, 3] = np.arange(256)
    a, identity = codes.view(float8_e4m3fnuz), np.eye(32).astype(float8_e4m3fnuz)
    np.testing.assert_array_equal(tc.dequantize(a), a.astype(np.float32))
    actual = run_on_device(device, tc.matmul, a, identity.T, out_dtype=float8_e4m3fnuz)
    np.testing.assert_array_equal(to_bytes(actual)[:, 3], codes[:, 3])


X, W = np.zeros((4, 256), np.float16), tc.quantize(make_weights(8, 256), "uint4")
PACKED_FP4 = tc.pack_weights(tc.quantize(make_weights(8, 256), "mxfp4"))
FIELDS = {"b": W.data, "b_scale": W.scale, "b_format": "uint4"}


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"b_scale": W.scale}, TypeError, "b is a QuantizedIntegers, so its scale"),
        ({"a": W}, TypeError, "only b can have the format uint4"),
        ({"a": X[:, 2:]}, ValueError, r"254 values, but b has rows of 256 \(uint4 has two in a"),
        ({"a": tc.quantize(X, "mxfp4")}, TypeError, "a must hold 16-bit floats or fp8"),
        ({"a": tc.quantize(X, "mxfp8"), "b": PACKED_FP4}, TypeError, "a cannot be mxfp8"),
        ({"b": PACKED_FP4.data}, TypeError, "b holds raw words, so b_format must"),
        ({"b": PACKED_FP4._replace(format="mxfp4")}, TypeError, "for mxfp4, not int32"),
        ({"b": PACKED_FP4._replace(format="mxfp4.packed_v2")}, ValueError, "b_format must be one"),
        ({"b": W._replace(format="uint4.packed_v1")}, TypeError, "b must hold int32 for"),
        ({"b": W._replace(scale=None, zero_point=None)}, TypeError, "b_scale must be an array of"),
        (FIELDS | {"b_scale": np.ones((8, 3), np.float16)}, ValueError, "b_scale must have the"),
        (FIELDS | {"b_zero_point": W.scale}, TypeError, "b_zero_point must hold int8 or uint8"),
        (FIELDS | {"b_zero_point": W.data}, ValueError, "must have the shape of the scales"),
        ({"b": X.astype(float8_e4m3fn), "b_zero_point": W.data}, TypeError, "only for the integer"),
        ({"b": W._replace(permutation=np.arange(9))}, ValueError, "but b has rows of 9"),
        ({"a": np.stack([X] * 2), "b": np.stack([X] * 3)}, ValueError, "do not broadcast"),
        ({"a": np.stack([X] * 2)[:, None], "b": np.stack([X] * 3)}, ValueError, "merge into one"),
        (
            {"b": W._replace(data=np.stack([W.data] * 3))},
            ValueError,
            r"start with the sizes \(3,\)",
        ),
    ],
)
def test_rejects_invalid_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        tc.scaled_matmul(**{"a": X, "b": W} | changes)


@pytest.mark.parametrize(
    ("weights", "error", "message"),
    [
        (X, TypeError, "weights must be a Quantized or a QuantizedIntegers, not ndarray"),
        (tc.quantize(X, "int8"), ValueError, "format must be one of mxfp4, nvfp4, int4, uint4"),
        (PACKED_FP4, ValueError, "not 'mxfp4.packed_v1'"),
        (tc.quantize(X[:, :48], "int4"), ValueError, "a multiple of 32 values, not 48"),
    ],
)
def test_pack_weights_rejects_invalid_arguments(weights, error, message):
    with pytest.raises(error, match=message):
        tc.pack_weights(weights)
