"""The reference implementation of attention's gradients, in float64."""

import numpy as np
from attention_reference import compute_attention
from support import to_float64


def compute_gradients(q, k, v, out_gradient, lse_gradient=0.0, factors=1.0, **keywords):
    """Returns the gradients of q, k, v and the sinks, and of the scores that the softmax takes.

    `factors` are those of dropout. `keywords` are those of `compute_attention`.
    """
    group_size, key_count = q.shape[1] // k.shape[1], k.shape[2]
    identity = np.broadcast_to(np.eye(key_count), (*k.shape[:3], key_count))
    probabilities, lse = compute_attention(q, k, identity, **keywords)
    q, out_gradient = to_float64(q), to_float64(out_gradient)
    k, v = (np.nan_to_num(to_float64(x)).repeat(group_size, axis=1) for x in (k, v))
    probability_gradients = out_gradient @ v.swapaxes(2, 3) * factors
    delta = (probabilities * probability_gradients).sum(3) - lse_gradient
    score_gradients = probabilities * (probability_gradients - delta[..., None])

    def modify(products):
        scale, cap = keywords.get("scale", q.shape[3] ** -0.5), keywords.get("softcap")
        scores = cap * np.tanh(products * scale / cap) if cap else products * scale
        score_mod = keywords.get("score_mod", lambda scores, *indices: scores)
        return score_mod(scores, *np.indices(scores.shape, sparse=True))

    products, step = q @ k.swapaxes(2, 3), 1e-5
    slopes = (modify(products + step) - modify(products - step)) / (2 * step)
    product_gradients = np.where(probabilities > 0, score_gradients * slopes, 0)

    def sum_groups(x):
        return x.reshape(x.shape[0], -1, group_size, *x.shape[2:]).sum(2)

    gradients = [
        product_gradients @ k,
        sum_groups(product_gradients.swapaxes(2, 3) @ q),
        sum_groups((probabilities * factors).swapaxes(2, 3) @ out_gradient),
    ]
    if "sinks" in keywords:
        sinks = to_float64(keywords["sinks"])[:, None]
        gradients.append(-(np.exp(sinks - lse) * delta).sum((0, 2)))
    return gradients, score_gradients
