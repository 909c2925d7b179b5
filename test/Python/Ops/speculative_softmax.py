# On AMD and Hopper, a lazy softmax step of an MMA's scores first assumes that no row's maximum changes.
# RUN: %pytest
import math

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import make_random

import tilecore as tc

ROWS, KEYS, STEP = 128, 256, 32


@tc.kernel
def compute_weights(q, k, weights, lse, bias, *, first_key, adds_bias):
    with tc.launch():
        queries, state = q.load((0, 0), (ROWS, 16)), tc.softmax_start(ROWS, base2=True)
        for key in range(0, k.shape[0], STEP):
            scores = queries @ k.T.load((0, key), (16, STEP))
            if adds_bias:
                scores = scores + bias
            scores = tc.where(key + tc.iota((ROWS, STEP), 1) >= first_key, scores, -math.inf)
            probabilities, state, _ = tc.softmax_step(scores, state, 0.7, lazy=True)
            weights.store((0, key), probabilities)
        lse.store((0, 0), tc.softmax_finish(tc.zeros((ROWS, STEP)), state)[1])


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201", "gfx942"])
@pytest.mark.parametrize("first_key", [0, 70])
def test_results_equal_those_of_full_steps(target, first_key):
    """A bias disables the speculation. Each 16 rows, a warp's, have scores of another kind."""
    q, k = make_random(ROWS, 16), make_random(KEYS, 16)
    k[:, 0], k[:, 1] = np.arange(KEYS) / STEP, 4096
    q[:, 0] = np.repeat([0, 1, 4, 11.4, -4, 0, 0, 0], 16)
    q[:, 1] = np.repeat([0, 0, 0, 0, 0, 1400, -60000, 0], 16)
    q[48:64, 2:] = 0
    q[115, 2] = np.nan
    results = []
    for adds_bias in (False, True):
        weights, lse = np.empty((ROWS, KEYS), np.float32), np.empty((ROWS, 1), np.float32)
        options = {"first_key": first_key, "adds_bias": adds_bias, "target": target}
        compute_weights(q, k, weights, lse, 0.0, **options)
        results.append(np.hstack([weights, lse]))
    np.testing.assert_array_equal(*results)
    # The rising scores exceed the maximum that a step keeps.
    assert 128 < results[0][16:64, :KEYS].max() <= 256


@pytest.mark.parametrize("key_count", [112, 128])
@pytest.mark.parametrize("magnitude", [1, 300, 1e9])
def test_hopper_with_a_late_maximum(key_count, magnitude):
    """Each row's largest score is in another step, after steps that leave its maximum unchanged."""
    q, k, v = (make_random(1, 1, rows, 128).astype(bfloat16) for rows in (ROWS, 512, 512))
    k[0, 0, 128::3] = q[0, 0] * bfloat16(magnitude)
    schedule = tc.Schedule(tile=(ROWS, key_count))
    actual = tc.attention(q, k, v, target="sm_90a", schedule=schedule)
    scores = q.astype(float) @ k.astype(float).swapaxes(2, 3) / math.sqrt(128)
    weights = np.exp(scores - scores.max(3, keepdims=True))
    expected = weights / weights.sum(3, keepdims=True) @ v.astype(float)
    np.testing.assert_allclose(actual.astype(float), expected, atol=2**-6, rtol=2**-7)
