# RUN: %pytest
"""Unused pages and unlisted blocks hold NaN, which must not reach a result."""

import numpy as np
import pytest
from attention_gradients import compute_gradients
from attention_reference import compute_attention
from support import make_random, to_float64

import tilecore as tc

FULL = pytest.mark.full


def assert_close(actual, expected):
    """The probabilities and the result are rounded to float16."""
    np.testing.assert_allclose(to_float64(actual), expected, atol=2**-9 * abs(expected).max())


def make_operands(query_count):
    return make_random(1, 2, query_count, 64), *make_random(2, 1, 1, 192, 64)


def split_into_pages(array, page_size):
    return array.reshape(-1, 1, page_size, 64)


@pytest.mark.parametrize(
    ("target", "query_count", "page_size"),
    [
        ("sm_90a", 2, 8),
        pytest.param("sm_100a", 70, 16, marks=FULL),
        pytest.param("sm_100a", 2, 48, marks=FULL),
        pytest.param("gfx1201", 70, 3, marks=FULL),
    ],
)
def test_pages_that_a_mask_mod_removes(target, query_count, page_size):
    q, k, v = make_operands(query_count)

    def mask_mod(batch, head, query, key):
        return key // 48 % 2 == 0

    expected, _ = compute_attention(q, k, v, mask_mod=mask_mod)
    v[:, :, ~mask_mod(0, 0, 0, np.arange(192))] = np.nan
    actual = tc.attention(
        q,
        split_into_pages(k, page_size),
        split_into_pages(v, page_size),
        page_table=np.arange(192 // page_size)[None],
        kv_lengths=np.array([192]),
        mask_mod=mask_mod,
        target=target,
    )
    assert_close(actual, expected)


def list_blocks_except_the_second():
    return {
        "block_counts": np.full((1, 1, 1), 2),
        "block_indices": np.array([[[[2, 0]]]]),
        "block_size": (64, 64),
    }


def is_listed(batch, head, query, key):
    return key // 64 != 1


@pytest.mark.parametrize(
    ("target", "cache"),
    [
        ("sm_90a", "dense"),
        pytest.param("gfx1201", "dense", marks=FULL),
        pytest.param("sm_100a", "paged", marks=FULL),
        pytest.param("sm_90a", "varlen", marks=FULL),
    ],
)
def test_last_block_after_an_unlisted_one(target, cache):
    """The last tile is clamped to end at the length, so it starts in the unlisted block."""
    q, k, v = make_operands(60)
    length = 135
    expected, _ = compute_attention(q, k[:, :, :length], v[:, :, :length], mask_mod=is_listed)
    v[:, :, 64:128] = v[:, :, length:] = np.nan
    tables = {
        "dense": {"kv_lengths": np.array([length])},
        "paged": {"kv_lengths": np.array([length]), "page_table": np.zeros((1, 1), int)},
        "varlen": {"q_offsets": np.array([0, 60]), "kv_offsets": np.array([0, length])},
    }[cache]
    actual = tc.attention(q, k, v, target=target, **tables, **list_blocks_except_the_second())
    assert_close(actual, expected)


@FULL
def test_gradients_with_an_unlisted_block_in_a_tile():
    q, k, v = make_operands(60)
    out_gradient = make_random(*q.shape)
    out, lse = compute_attention(q, k, v, mask_mod=is_listed)
    expected, _ = compute_gradients(q, k, v, out_gradient, mask_mod=is_listed)
    v[:, :, 64:128] = np.nan
    saved = out.astype(q.dtype), lse.astype(np.float32), out_gradient
    actual = tc.attention_backward(
        q, k, v, *saved, target="sm_90a", **list_blocks_except_the_second()
    )
    for result, reference in zip(actual, expected, strict=True):
        assert_close(result, reference)
