# RUN: %pytest
import numpy as np
import pytest
from attention_reference import compute_attention
from ml_dtypes import bfloat16, float8_e4m3fn
from support import assert_close, make_random, on_primary_targets

import tilecore as tc


def make_qkv(query_count=70, key_count=150, head_dim=64, batch_size=2, dtype=np.float16):
    return make_random(batch_size, 4, query_count, head_dim, dtype=dtype), *make_random(
        2, batch_size, 2, key_count, head_dim, dtype=dtype
    )


def assert_outputs_close(actual, expected):
    out, lse = actual
    assert_close(out, expected[0], 2**-7 if out.dtype == bfloat16 else 2e-3)
    assert_close(lse, expected[1])


def check_attention(q, k, v, target="sm_90a", **keywords):
    assert_outputs_close(
        tc.attention(q, k, v, return_lse=True, target=target, **keywords),
        compute_attention(q, k, v, **keywords),
    )


@on_primary_targets()
def test_defaults(target):
    q, k, v = make_qkv(head_dim=128, batch_size=1, dtype=bfloat16)
    out = tc.attention(q, k, v, target=target)
    assert out.dtype == bfloat16
    assert_close(out, compute_attention(q, k, v)[0], 2**-7)


@on_primary_targets()
def test_built_in_variants(target):
    q, k, v = make_qkv()
    lengths = np.array([150, 33])
    k[1, :, 33:] = v[1, :, 33:] = np.nan
    variants = {"causal": True, "window": 50, "softcap": 2.0, "scale": 0.2, "sinks": make_random(4)}
    check_attention(q, k, v, target, kv_lengths=lengths, **variants)
    check_attention(q[:, :, :1], k, v, target, kv_lengths=lengths, **variants)


def test_rows_without_keys():
    q, k, v = make_qkv(query_count=130, key_count=3, head_dim=40, batch_size=1)
    check_attention(q, k, v, causal=True)
    check_attention(q, k[:, :, :0], v[:, :, :0], causal=True)
    check_attention(q[:, :, :0], k, v, causal=True)


def test_strides():
    q, k, v = make_qkv(batch_size=1)
    check_attention(
        q.swapaxes(1, 2).copy().swapaxes(1, 2),
        k.swapaxes(2, 3).copy().swapaxes(2, 3),
        v[:, :, ::-1],
    )


SLOPES = np.array([0.5, 0.25, 0.1, 0.05])


@on_primary_targets()
def test_modifiers(target):
    documents, is_masked = np.arange(150) // 40, make_random(2, 150) > 1
    bias = make_random(150, 70).T

    def is_same_document(query, key):
        return documents[query] == documents[key]

    check_attention(
        *make_qkv(),
        target,
        score_mod=lambda s, b, h, i, j: (
            s - SLOPES[h] * abs(i - j) + bias[i, j] * SLOPES[-1] * 2.0**-h
        ),
        mask_mod=lambda b, h, i, j: (
            is_same_document(i, j) & ~is_masked[b, j] | ((i - j) % 64 == 63)
        ),
    )


@on_primary_targets()
def test_paged(target):
    q, k, v = make_qkv(query_count=3, key_count=96)
    table, lengths = np.array([[4, 0, 2], [1, 5, 3]], np.int32), np.array([96, 40], np.int32)
    pages = np.zeros((2, 6, 2, 32, 64), np.float16)
    pages[:, table] = np.reshape([k, v], (2, 2, 2, 3, 32, 64)).swapaxes(2, 3)
    actual = tc.attention(
        q, *pages, page_table=table, kv_lengths=lengths, causal=True, return_lse=True, target=target
    )
    assert_outputs_close(actual, compute_attention(q, k, v, kv_lengths=lengths, causal=True))


@on_primary_targets()
def test_varlen_batch(target):
    q, k, v = make_qkv(query_count=133, key_count=135, batch_size=1)
    q_offsets, kv_offsets = np.array([0, 0, 5, 133]), np.array([0, 7, 7, 135])
    actual = tc.attention(
        q,
        k,
        v,
        q_offsets=q_offsets,
        kv_offsets=kv_offsets,
        causal=True,
        return_lse=True,
        target=target,
    )
    for sequence in (1, 2):
        q_slice = np.s_[:, :, q_offsets[sequence] : q_offsets[sequence + 1]]
        kv_slice = np.s_[:, :, kv_offsets[sequence] : kv_offsets[sequence + 1]]
        assert_outputs_close(
            [output[q_slice] for output in actual],
            compute_attention(q[q_slice], k[kv_slice], v[kv_slice], causal=True),
        )


@on_primary_targets()
def test_mixed_paged_batch(target):
    q, k, v = make_qkv(query_count=41, key_count=400, head_dim=32, batch_size=2)
    q, q_offsets, lengths = q[:1], np.array([0, 1, 41]), np.array([399, 50])
    table = np.random.default_rng(0).permutation(50).reshape(2, 25)
    pages = np.zeros((2, 50, 2, 16, 32), np.float16)
    pages[:, table] = np.reshape([k, v], (2, 2, 2, 25, 16, 32)).swapaxes(2, 3)
    out = np.zeros((1, 41, 4, 32), np.float16).swapaxes(1, 2)
    tables = {"page_table": table, "q_offsets": q_offsets, "kv_lengths": lengths}
    actual = tc.attention(q, *pages, **tables, causal=True, return_lse=True, out=out, target=target)
    assert actual[0] is out
    for sequence, length in enumerate(lengths):
        rows = np.s_[:, :, q_offsets[sequence] : q_offsets[sequence + 1]]
        cache = [x[sequence : sequence + 1, :, :length] for x in (k, v)]
        assert_outputs_close(
            [x[rows] for x in actual], compute_attention(q[rows], *cache, causal=True)
        )


def test_head_dimensions():
    q, k, _ = make_qkv(query_count=80, head_dim=100, batch_size=1)
    check_attention(q, k, make_qkv(head_dim=36, batch_size=1)[2], causal=True)


def test_latent_attention():
    q, cache, _ = make_qkv(query_count=1, head_dim=576, batch_size=1)
    actual = tc.attention(q, cache, cache, value_head_dim=512, return_lse=True, target="sm_90a")
    assert_outputs_close(actual, compute_attention(q, cache, cache[..., :512]))


@pytest.mark.parametrize("q_dtype", [np.float16, float8_e4m3fn])
def test_fp8(q_dtype):
    q, k, v = make_qkv(query_count=2)
    q, k, v = q.astype(q_dtype), k.astype(float8_e4m3fn), v.astype(float8_e4m3fn)
    scales = {"q_scale": np.array(0.5), "k_scale": np.array([[1, 2], [0.25, 0.75]])}
    scales["v_scale"] = np.array([0.5, 1.25], np.float32)
    actual = tc.attention(q, k, v, **scales, return_lse=True, target="sm_100a")
    assert actual[0].dtype == (np.float16 if q_dtype == np.float16 else bfloat16)
    scaled = [
        x.astype(float) * scale[..., None, None]
        for x, scale in zip((q, k, v), scales.values(), strict=True)
    ]
    assert_outputs_close(actual, compute_attention(*scaled))


@on_primary_targets()
def test_merge_attention(target):
    q, k, v = make_qkv(query_count=7, head_dim=136)
    lengths = np.array([150, 40])
    parts = [
        compute_attention(q, k[:, :, keys], v[:, :, keys], kv_lengths=lengths - keys.start)
        for keys in (slice(0, 60), slice(60, 150))
    ]
    parts[1][0][1] = np.nan  # These rows have no keys.
    arrays = [x for out, lse in parts for x in (out.astype(np.float16), lse.astype(np.float32))]
    expected = compute_attention(q, k, v, kv_lengths=lengths)
    assert_outputs_close(tc.merge_attention(*arrays, target=target), expected)
    out, lse = tc.merge_attention(*arrays[2:], *arrays[2:], target=target)
    assert (out[1] == 0).all() and (lse[1] == -np.inf).all()
    with pytest.raises(ValueError, match="lse_b must have the first three sizes of out_a"):
        tc.merge_attention(*arrays[:3], arrays[3][:1], target=target)


@on_primary_targets()
def test_block_sparse_mask(target):
    q, k, v = make_qkv(query_count=150, key_count=200, batch_size=1)
    counts, indices = np.array([[[2, 0, 1]]]), np.array([[[[3, 0], [1, 2], [2, 1]]]])
    block_mask = np.array([[1, 0, 0, 1], [0, 0, 0, 0], [0, 0, 1, 0]], bool)
    actual = tc.attention(
        q,
        k,
        v,
        block_counts=counts,
        block_indices=indices,
        block_size=(64, 64),
        return_lse=True,
        target=target,
    )
    assert_outputs_close(
        actual, compute_attention(q, k, v, mask_mod=lambda b, h, i, j: block_mask[i // 64, j // 64])
    )


def test_modifiers_with_pytorch_methods():
    q, k, v = make_qkv(batch_size=1)
    bias = make_random(4, 70, 150)
    actual = tc.attention(q, k, v, score_mod=lambda s, b, h, i, j: s.tanh() + bias[h][i][j].float())
    expected = compute_attention(
        q, k, v, score_mod=lambda s, b, h, i, j: np.tanh(s) + bias[h, i, j]
    )
    assert_close(actual, expected[0], 2e-3)


def test_schedule():
    q, k, v = make_qkv(batch_size=1)
    keywords = {"schedule": tc.Schedule(tile=(64, 32)), "target": "sm_80"}
    assert (
        "tensor<64x32xf32>"
        in tc.compile(tc.attention, q, k, v, **keywords).stages["tile-expand-linalg"]
    )
    assert_close(tc.attention(q, k, v, **keywords), compute_attention(q, k, v)[0], 2e-3)


Q, K, V = make_qkv(8, 8, 16)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"q": Q.astype(np.float32)}, TypeError, "q must hold float16 or bfloat16"),
        ({"v": V.astype(bfloat16)}, TypeError, "v must hold float16, as q does"),
        ({"k": K[0]}, ValueError, r"k must be \[batch, heads, length, head_dim\]"),
        ({"q": Q[..., :0]}, ValueError, "q must have a head dimension from 1 to 576, not 0"),
        ({"value_head_dim": 17}, ValueError, "value_head_dim, .* must be from 1 to 16, not 17"),
        ({"out": Q[:1]}, ValueError, r"out must have the shape \(2, 4, 8, 16\)"),
        ({"out": Q.astype(bfloat16)}, TypeError, "out must hold float16, not bfloat16"),
        ({"out": Q}, ValueError, "overlap"),
        ({"k_scale": np.ones(3)}, ValueError, "dimension 1 of k_scale to be 1 or the head count"),
        ({"q": Q[:, :3]}, ValueError, "k has 2 heads, which do not divide the 3 of q"),
        ({"k": K[:1]}, ValueError, "k has the shape"),
        ({"v": V[:, :, :4]}, ValueError, "v must have the first three sizes of k"),
        ({"window": 4}, ValueError, "window must be at least 1 and requires causal"),
        ({"softcap": 0}, ValueError, "softcap must be finite and positive, not 0"),
        ({"scale": "1"}, TypeError, "scale must be a number"),
        ({"kv_lengths": [8, 8]}, TypeError, "kv_lengths must be an array"),
        ({"kv_lengths": np.ones(2)}, TypeError, "kv_lengths must hold ints"),
        ({"kv_lengths": np.ones(3, int)}, ValueError, "kv_lengths must have 2 rows, not 3"),
        ({"page_table": np.ones((2, 1), int)}, tc.CompileError, "requires 'kv_lengths'"),
        (
            {"q_offsets": np.ones(2, int)},
            tc.CompileError,
            "'q_offsets' requires 'kv_offsets' or 'kv_lengths'",
        ),
        ({"mask_mod": lambda b, h, i, j: SLOPES[i, j]}, IndexError, "1 indices, not 2"),
        ({"score_mod": lambda s, b, h, i, j: s if i > j else 0}, TypeError, "has no truth value"),
    ],
)
def test_rejects_invalid_arguments(keywords, error, message):
    with pytest.raises(error, match=message):
        tc.attention(**{"q": Q, "k": K, "v": V, **keywords})
