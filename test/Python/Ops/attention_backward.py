# RUN: %pytest
import numpy as np
import pytest
from attention_gradients import compute_gradients
from attention_reference import compute_attention
from ml_dtypes import bfloat16, finfo
from support import FAMILIES, make_random, on_primary_targets, to_float64

import tilecore as tc

PRIMARY_TARGETS = ["sm_100a", "sm_90a", "gfx1201"]


def on_targets(default_target):
    """Runs a test on `default_target`, and with --full on the other primary targets."""
    parameters = [
        pytest.param(target, marks=[] if target == default_target else pytest.mark.full)
        for target in PRIMARY_TARGETS
    ]
    return pytest.mark.parametrize("target", parameters)


def make_operands(queries=150, keys=200, head_dim=64, batch_size=1, dtype=np.float16):
    """Returns q, k, v and the gradient of the output."""
    q, out_gradient = make_random(2, batch_size, 4, queries, head_dim, dtype=dtype)
    return q, *make_random(2, batch_size, 2, keys, head_dim, dtype=dtype), out_gradient


def assert_gradients_close(actual, expected, dtype=np.float16):
    """The output, the probabilities' gradients and the result are each rounded to `dtype`.

    Each rounding has a relative RMS error below 0.3 epsilon, and that of one element stays within
    two epsilons of the largest element.
    """
    epsilon = float(finfo(dtype).eps)
    for result, reference in zip(actual, expected, strict=True):
        assert result.shape == reference.shape
        errors = abs(to_float64(result) - reference)
        assert np.linalg.norm(errors) <= epsilon * np.linalg.norm(reference)
        assert errors.max(initial=0) <= 2 * epsilon * abs(reference).max(initial=0)


def run_backward(operands, target, lse_gradient=None, captured=(), **keywords):
    """Takes the forward results from the reference, which saves compiling that kernel."""
    q, k, v, out_gradient = operands
    out, lse = keywords.pop("results", None) or compute_attention(q, k, v, **keywords)
    saved = out.astype(q.dtype), lse.astype(np.float32), out_gradient
    return tc.attention_backward(
        q, k, v, *saved, lse_gradient=lse_gradient, captured=captured, target=target, **keywords
    )


def check_gradients(operands, target="sm_90a", **keywords):
    expected, _ = compute_gradients(*operands, **keywords)
    assert_gradients_close(run_backward(operands, target, **keywords), expected, operands[0].dtype)


@on_primary_targets(FAMILIES)
def test_causal(target):
    check_gradients(make_operands(200, 330, 128, dtype=bfloat16), target, causal=True)


@on_primary_targets(PRIMARY_TARGETS)
def test_built_in_variants(target):
    operands = q, k, v, _ = make_operands(batch_size=2)
    k[1, :, 70:] = v[1, :, 70:] = np.nan
    check_gradients(
        operands,
        target,
        causal=True,
        window=50,
        softcap=2.0,
        scale=0.2,
        sinks=make_random(4, dtype=np.float32),
        kv_lengths=np.array([200, 70]),
        lse_gradient=make_random(*q.shape[:3], dtype=np.float32),
    )


@on_targets(None)
@pytest.mark.parametrize(("head_dim", "value_head_dim"), [(20, 52), (200, 128)])
def test_head_dimensions(target, head_dim, value_head_dim):
    operands = *make_operands(70, 130, head_dim)[:2], *make_operands(70, 130, value_head_dim)[2:]
    check_gradients(operands, target, scale=-0.1)


def test_empty_operands():
    for queries, keys in [(0, 20), (20, 0)]:
        operands = make_operands(queries, keys, 128, dtype=bfloat16)
        gradients = run_backward(operands, "gfx1201", causal=True)
        assert [x.shape for x in gradients] == [x.shape for x in operands[:3]]
        assert not any(to_float64(x).any() for x in gradients)


@on_targets("sm_90a")
def test_varlen(target):
    """Gaps and other sequences may hold NaN."""
    operands = q, k, v, out_gradient = make_operands(260, 300)
    offsets = {"q_offsets": np.array([3, 140, 140, 150, 250]), "kv_offsets": np.array([5, 9, 40, 90, 290])}  # fmt: skip
    results = np.zeros(q.shape), np.full(q.shape[:3], -np.inf)
    expected = [np.zeros(x.shape) for x in (q, k, v)]
    for sequence in (0, 3):
        queries, keys = (np.s_[:, :, x[sequence] : x[sequence + 1]] for x in offsets.values())
        parts = q[queries], k[keys], v[keys]
        results[0][queries], results[1][queries] = compute_attention(*parts, causal=True)
        gradients, _ = compute_gradients(*parts, out_gradient[queries], causal=True)
        expected[0][queries], expected[1][keys], expected[2][keys] = gradients
    for rows in (np.s_[:3], np.s_[140:150], np.s_[250:]):
        q[:, :, rows] = out_gradient[:, :, rows] = np.nan
    for rows in (np.s_[:5], np.s_[9:90], np.s_[290:]):
        k[:, :, rows] = v[:, :, rows] = np.nan
    actual = run_backward(operands, target, results=results, causal=True, **offsets)
    actual[0][:, :, 140:150] = actual[1][:, :, 40:90] = actual[2][:, :, 40:90] = 0
    assert_gradients_close(actual, expected)


@on_targets("sm_100a")
def test_block_sparse_mask_and_mask_mod(target):
    operands = make_operands(200, 300)
    generator = np.random.default_rng(1)
    indices = generator.permuted(np.broadcast_to(np.arange(10), (1, 4, 4, 10)), axis=3)
    counts = generator.integers(0, 6, (1, 4, 4))
    is_listed = indices.argsort(3) < counts[..., None]
    documents = np.arange(300) // 130

    def mask_mod(batch, head, query, key):
        return documents[query] == documents[key]

    def is_unmasked(batch, head, query, key):
        return is_listed[batch, head, query // 64, key // 32] & mask_mod(batch, head, query, key)

    actual = run_backward(
        operands,
        target,
        results=compute_attention(*operands[:3], mask_mod=is_unmasked),
        mask_mod=mask_mod,
        block_counts=counts,
        block_indices=indices,
        block_size=(64, 32),
    )
    assert_gradients_close(actual, compute_gradients(*operands, mask_mod=is_unmasked)[0])


@on_targets("gfx1201")
def test_score_mod_and_captured_arrays(target):
    operands = q, k, _, _ = make_operands(70, 90)
    gains = 1 + make_random(4, dtype=np.float32) / 4
    table = make_random(160, dtype=np.float32)

    def score_mod(score, batch, head, query, key):
        # The derivative is not finite where the causal mask applies.
        return score * gains[head] * np.sqrt((query + 21 - key) / 32) + table[query - key]

    keywords = {"score_mod": score_mod, "causal": True}
    with np.errstate(invalid="ignore"):
        expected, score_gradients = compute_gradients(*operands, **keywords)
        actual = run_backward(operands, target, captured=[gains, table], **keywords)
    _, _, query, key = np.indices(score_gradients.shape)
    scores = to_float64(q) @ to_float64(k).repeat(2, 1).swapaxes(2, 3) / 8
    terms = score_gradients * scores * np.sqrt(np.maximum(query + 21 - key, 0) / 32)
    table_gradient = np.bincount(((query - key) % 160).ravel(), score_gradients.ravel(), 160)
    assert_gradients_close(actual, [*expected, terms.sum((0, 2, 3)), table_gradient])


@on_targets("sm_90a")
@pytest.mark.parametrize("sink", [None, -1e9])
def test_rows_that_a_finite_mask_covers(target, sink):
    """In float32, such a mask absorbs the scores, so the row's probabilities are equal."""
    operands = q, k, v, out_gradient = make_operands(170, 90)
    mask = np.zeros(170, np.float32)
    mask[[3, 100]], mask[169] = -1e9, np.finfo(np.float32).min * (sink is None)
    is_covered = mask < 0
    keywords = {"sinks": np.full(4, sink, np.float32)} if sink else {}
    uniform = {"sinks": np.zeros(4, np.float32)} if sink else {}
    expected = [0, 0, 0]
    out, lse = np.zeros(q.shape), np.zeros(q.shape[:3])
    # A tiny multiple of the scores gives equal probabilities, and scales two gradients.
    for rows, factor, options in [(~is_covered, 1, keywords), (is_covered, 1e-12, uniform)]:
        results = compute_attention(q, k, v, scale=factor / 8, **options)
        out[:, :, rows], lse[:, :, rows] = (x[:, :, rows] for x in results)
        gradients, _ = compute_gradients(
            q, k, v, out_gradient * rows[:, None], scale=factor / 8, **options
        )
        parts = gradients[0] / factor, gradients[1] / factor, gradients[2]
        expected = [total + part for total, part in zip(expected, parts, strict=True)]
    actual = run_backward(
        operands,
        target,
        results=(out, lse + mask),
        score_mod=lambda score, batch, head, query, key: score + mask[query],
        **keywords,
    )
    assert_gradients_close(actual[:3], expected)


@on_targets("sm_100a")
def test_large_scores(target):
    """Column 0 adds 2^23 or -2^23 to all products of some rows, which changes no probability."""
    operands = q, k, v, _ = make_operands(200, 330, 128, dtype=bfloat16)
    # Float32 then holds each product exactly.
    q[:], k[:] = np.sign(q), np.sign(k)
    q[..., 4:] = q[..., 0] = k[..., 0] = 0
    keywords = {"causal": True, "scale": 1.3}
    out, lse = compute_attention(q, k, v, **keywords)
    expected, _ = compute_gradients(*operands, **keywords)
    q[0, 0, 5, 0], q[0, 1, 140:, 0], k[..., 0] = 2**11, -(2**11), 2**12
    lse += to_float64(q[..., 0]) * 2**12 * keywords["scale"]
    actual = run_backward(operands, target, results=(out, lse), **keywords)
    assert_gradients_close([x[..., 1:] for x in actual], [x[..., 1:] for x in expected], bfloat16)


def read_dropout_factors(shape, target, **keywords):
    """Returns what dropout multiplies each probability by, from the forward pass."""
    q, k = np.zeros((*shape[:3], 64), np.float16), np.zeros((shape[0], 2, 64, 64), np.float16)
    v = k + np.eye(64, dtype=np.float16)
    return to_float64(tc.attention(q, k, v, target=target, **keywords)) * 64


@on_targets("sm_90a")
def test_dropout(target):
    operands = q, k, v, _ = make_operands(150, 64, batch_size=2)
    keywords = {"dropout": 0.25, "dropout_seed": np.array([-(2**40) - 5])}
    factors = read_dropout_factors(q.shape, target, **keywords)
    is_kept = factors > 0
    np.testing.assert_allclose(factors[is_kept], 4 / 3, rtol=2**-10)
    # Within 5 standard deviations, the share is right and neighbours are independent.
    other_seed = keywords | {"dropout_seed": keywords["dropout_seed"] + 1}
    neighbours = [np.roll(is_kept, 1, axis) for axis in range(4)]
    neighbours.append(read_dropout_factors(q.shape, target, **other_seed) > 0)
    tolerance = 5 * 0.5 / np.sqrt(is_kept.size / 2)
    assert abs(is_kept.mean() - 0.75) < tolerance
    assert all(abs((is_kept & other).mean() - 0.75**2) < tolerance for other in neighbours)

    results = tc.attention(q, k, v, return_lse=True, target=target, **keywords)
    expected, _ = compute_gradients(*operands, factors=is_kept * 4 / 3)
    assert_gradients_close(run_backward(operands, target, results=results, **keywords), expected)


def test_errors():
    q, k, v, out = make_operands(16, 16)
    lse, indices = np.zeros(q.shape[:3], np.float32), np.arange(16)

    def add_index(score, batch, head, query, key):
        return score + indices[key]

    def flip_sign(score, *indices):
        return (score.view(tc.i32) ^ -(2**31)).view(tc.f32)

    for error, message, changes in [
        (ValueError, r"lse must have the shape \(1, 4, 16\)", {"lse": lse[:, :2]}),
        (TypeError, "out_gradient must hold float16", {"out_gradient": out.astype(np.float32)}),
        (ValueError, r"captured\[0\] must be an array that the score_mod", {"captured": [lse]}),
        (
            TypeError,
            "int64, so it has no gradient",
            {"captured": [indices], "score_mod": add_index},
        ),
        (ValueError, "dropout must be a number from 0 to 1, not 1.5", {"dropout": 1.5}),
        (ValueError, "dropout=0.5 requires dropout_seed", {"dropout": 0.5}),
        (tc.CompileError, "'arith.bitcast' op has no derivative", {"score_mod": flip_sign}),
        (
            tc.CompileError,
            "cannot differentiate attention with a 'page_table'",
            {"page_table": np.zeros((1, 1), int), "kv_lengths": np.array([16])},
        ),
    ]:
        with pytest.raises(error, match=message):
            tc.attention_backward(
                q, k, v, **{"out": out, "lse": lse, "out_gradient": out} | changes
            )
