# RUN: %pytest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import DLPackArray, assert_close, make_random, on_primary_targets, to_float64

import tilecore as tc

# A single tile size compiles several times faster than the default set of tile sizes.
SINGLE_TILE = {"target": "sm_80", "schedule": tc.Schedule(tile=(64, 64, 32))}


def check_matmul(a, b, **keywords):
    c = tc.matmul(a, b, out_dtype=np.float32, **{**SINGLE_TILE, **keywords})
    assert isinstance(c, np.ndarray)
    assert_close(c, to_float64(a) @ to_float64(b), 1e-4)


@on_primary_targets()
def test_defaults(target):
    a, b = make_random(130, 72, dtype=bfloat16), make_random(72, 200, dtype=bfloat16)
    c = tc.matmul(a, b, target=target)
    assert c.dtype == bfloat16
    assert_close(c, to_float64(a) @ to_float64(b), 2**-8)


def misalign(x):
    raw = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    raw[...] = x
    return raw


STRIDES = {
    "transposed": lambda x: x.T.copy().T,
    "padded and offset": lambda x: np.pad(x, ((0, 0), (1, 6)), constant_values=np.nan)[:, 1:-6],
    "stride 2": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "broadcast row": lambda x: np.broadcast_to(x[0], x.shape),
    "broadcast scalar": lambda x: np.broadcast_to(x[0, 0], x.shape),
    "at an odd address": misalign,
}


@pytest.mark.parametrize("target", ["sm_90a", "gfx1201"])
@pytest.mark.parametrize("strides", STRIDES)
def test_strides(strides, target):
    check_matmul(
        STRIDES[strides](make_random(70, 40)), STRIDES[strides](make_random(40, 24)), target=target
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3, 9, 16), (3, 16, 8)),
        ((2, 3, 9, 16), (16, 8)),
        ((9, 16), (2, 3, 16, 8)),
        ((2, 1, 9, 16), (3, 16, 8)),
        ((2, 1, 2, 1, 2, 1, 3, 8), (2, 1, 2, 1, 2, 1, 8, 5)),
        ((5, 1, 16), (16, 1)),
        ((16,), (3, 16, 8)),
        ((3, 9, 16), (16,)),
        ((16,), (16,)),
        ((1, 1), (1, 1)),
        ((4, 0), (0, 8)),
        ((0, 8), (8, 4)),
        ((0, 4, 8), (8, 4)),
    ],
)
def test_shapes(a, b):
    check_matmul(make_random(*a), make_random(*b))


def test_strided_batches():
    check_matmul(make_random(3, 2, 9, 16).swapaxes(0, 1), make_random(2, 3, 8, 16).swapaxes(2, 3))
    check_matmul(
        make_random(9, 16, 3).transpose(2, 0, 1), np.broadcast_to(make_random(16, 8), (3, 16, 8))
    )
    check_matmul(
        np.broadcast_to(make_random(9, 16), (3, 9, 16)),
        np.broadcast_to(make_random(16, 8), (3, 16, 8)),
    )


@pytest.mark.parametrize(("k_extents", "columns"), [((8, 40), (8, 72)), ((7, 33), (8, 77))])
def test_program_is_specialized_only_on_alignment(k_extents, columns):
    small = tc.compile(
        tc.matmul,
        make_random(8, k_extents[0]),
        make_random(k_extents[0], columns[0]),
        **SINGLE_TILE,
    )
    batched = make_random(4, 5, k_extents[1]), make_random(k_extents[1], columns[1])
    assert tc.compile(tc.matmul, *batched, **SINGLE_TILE) is small
    assert (len(small.resources) == 1) == (k_extents[0] == 8)


@pytest.mark.parametrize(
    ("fields", "instruction"),
    [
        ({"pair": True}, "cta_group::2"),
        ({"launch_control": True}, "try_cancel"),
        ({"split": 3}, ""),
    ],
)
def test_schedule_fields(fields, instruction):
    a, b = make_random(264, 200), make_random(200, 64)
    schedule = tc.Schedule((128, 64, 64), **{"launch_control": False, **fields})
    check_matmul(a, b, target="sm_100a", schedule=schedule)
    program = tc.compile(tc.matmul, a, b, target="sm_100a", schedule=schedule)
    assert instruction in program.assembly
    assert len(program.resources) == 1 + ("split" in fields)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
@pytest.mark.parametrize(
    "view_slice", [np.s_[:70, :470], np.s_[1:141:2, 3:943:2], np.s_[69::-1, :470]]
)
@pytest.mark.parametrize("order", "CF")
def test_out_preserves_elements_outside_the_view(view_slice, order, target):
    a, b = make_random(70, 16), make_random(16, 470)
    base = np.full((144, 1024), 7, np.float16, order=order)
    out = base[view_slice]
    assert tc.matmul(a, b, out=out, **{**SINGLE_TILE, "target": target}) is out
    assert_close(out, to_float64(a) @ to_float64(b))
    out[...] = 7
    assert (base == 7).all()


def test_dlpack():
    a, b, out = make_random(9, 16), make_random(8, 16).T, np.zeros((9, 8), np.float16)
    assert_close(
        tc.matmul(DLPackArray(a), DLPackArray(b), **SINGLE_TILE), to_float64(a) @ to_float64(b)
    )
    tc.matmul(a, b, out=DLPackArray(out), **SINGLE_TILE)
    assert_close(out, to_float64(a) @ to_float64(b))


@on_primary_targets()
def test_epilogue(target):
    a, b = make_random(2, 70, 40), make_random(40, 24)
    bias, rows, residual = (
        make_random(24),
        make_random(70, 1, dtype=np.float64),
        make_random(2, 24, 70).swapaxes(1, 2),
    )
    mask, scale = make_random(2, 1, 24) > 0, np.array(0.5, np.float32)

    def epilogue(x):
        return np.where(mask, np.tanh(np.maximum(bias + x * scale, 0)) * rows, -1) + residual

    c = tc.matmul(a, b, epilogue=epilogue, out_dtype="float32", **{**SINGLE_TILE, "target": target})
    assert_close(c, epilogue(to_float64(a) @ to_float64(b)), 5e-3)


def test_epilogue_reads_current_values():
    a, b = make_random(9, 16), make_random(16, 8)
    factor, bias, other, settings = 2.0, make_random(8), make_random(8), {"shift": 1}

    def scale(x):
        return x * factor

    epilogues = [
        lambda x: scale(x) + bias - other,
        lambda x: x + bias + float(bias[0]),
        lambda x: x + bias * 2,
        lambda x: x + settings["shift"],
    ]

    def check_all():
        for epilogue in epilogues:
            assert_close(
                tc.matmul(a, b, epilogue=epilogue, **SINGLE_TILE),
                epilogue(to_float64(a) @ to_float64(b)),
            )

    check_all()
    bias[:], settings["shift"] = make_random(8), 5
    check_all()
    bias = other
    check_all()
    factor, bias = 3.0, make_random(1)
    check_all()


def test_integer_result():
    a, b = (np.arange(64).reshape(8, 8) % 7).astype(np.float16), np.ones((8, 8), np.float16)
    c = tc.matmul(
        a, b, epilogue=lambda x: tc.clip(x * 6, max=127), out_dtype=np.int8, **SINGLE_TILE
    )
    np.testing.assert_array_equal(
        c, np.minimum(to_float64(a) @ to_float64(b) * 6, 127).astype(np.int8)
    )


def test_threads():
    pairs = [(make_random(9 + i, 16), make_random(16, 8)) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: tc.matmul(*pair, **SINGLE_TILE), pairs))
    for (a, b), c in zip(pairs, results, strict=True):
        assert_close(c, to_float64(a) @ to_float64(b))


A, B = make_random(8, 16), make_random(16, 8)
SQUARE = make_random(8, 8)
HUGE = np.broadcast_to(A[0, 0], (2**31, 16))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"a": [[1.0]]}, TypeError, "a must be an array, not list"),
        ({"a": None, "b": None}, TypeError, "a must be an array, not NoneType"),
        ({"b": "text"}, TypeError, "b must be an array, not str"),
        ({"a": A.astype(np.float32)}, TypeError, "a holds float32, .* pass tf32=True"),
        ({"a": A.astype(np.int16)}, TypeError, "a must hold float16, bfloat16, fp8, int8 or float32"),
        ({"a": A.astype(">f2")}, TypeError, "a must hold .* not byte-swapped float16"),
        ({"a": A.astype(object)}, TypeError, "a must hold .* not object"),
        ({"b": B.astype(bfloat16)}, TypeError, "b must hold float16, as a does, not bfloat16"),
        ({"b": DLPackArray(B.astype(bfloat16))}, TypeError, "b cannot be read through DLPack"),
        ({"b": A}, ValueError, r"a has the shape \(8, 16\) and b has \(8, 16\)"),
        ({"a": make_random()}, ValueError, "a must have at least one dimension"),
        ({"a": HUGE}, ValueError, "a has the shape .* sizes must be at most"),
        ({"a": make_random(2, 8, 16), "b": make_random(3, 16, 8)}, ValueError, "do not broadcast"),
        ({"out": make_random(8, 9)}, ValueError, r"out must have the shape \(8, 8\), not \(8, 9\)"),
        ({"out": to_float64(SQUARE)}, TypeError, "the type of out cannot be float64"),
        ({"out": SQUARE, "out_dtype": tc.f32}, TypeError, "out holds float16, but out_dtype"),
        ({"out": np.broadcast_to(SQUARE, (8, 8))}, ValueError, "out is written, but it is read-only"),
        ({"a": SQUARE, "b": SQUARE.copy(), "out": SQUARE}, ValueError, "out of 'matmul' .* overlaps a"),
        ({"out_dtype": np.float64}, TypeError, "out_dtype cannot be float64"),
        ({"out_dtype": []}, TypeError, "out_dtype must be one of"),
        ({"target": "sm_75"}, ValueError, "target must be one of sm_100a, .* not 'sm_75'"),
        ({"schedule": {"warps": 4}}, TypeError, "schedule must be a tilecore.Schedule"),
        ({"schedule": tc.Schedule(warps="4 x")}, TypeError, "warps must be a constant integer"),
        ({"schedule": tc.Schedule(cluster=2)}, tc.CompileError, "^error: sm_80 allows at most 1 blocks in a cluster"),
        ({"epilogue": 3}, TypeError, "epilogue must be a function"),
        ({"epilogue": lambda x: None}, TypeError, "epilogue must return one value"),
        ({"epilogue": lambda x: x + A}, ValueError, r"epilogue uses an array of shape \(8, 16\)"),
        ({"epilogue": lambda x: x + "1"}, TypeError, "epilogue uses '1'"),
        ({"epilogue": lambda x: max(x, 0)}, TypeError, "has no truth value"),
        ({"epilogue": np.arcsin}, TypeError, "arcsin cannot be traced"),
    ],
)  # fmt: skip
def test_rejects_invalid_arguments(keywords, error, message):
    with pytest.raises(error, match=message):
        tc.matmul(**{"a": A, "b": B, **SINGLE_TILE, **keywords})


def test_strided_batch_of_single_elements():
    a, b = make_random(2, 3, 1, 9)[..., :1]
    assert_close(tc.matmul(a, b, target="sm_80"), to_float64(a) * to_float64(b))
