"""A mixture-of-experts layer with SwiGLU, in bf16, fp8 or MXFP4. `python moe_layer.py [TARGET]`.

It takes NumPy arrays or PyTorch tensors, and never reads a group's size on the host. In bf16,
PyTorch differentiates it.
"""

import sys
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import tilecore as tc


class Experts(NamedTuple):
    """Each is [experts, outputs, inputs]: an array, or the result of `quantize_weights`."""

    gate: Any
    up: Any
    down: Any


def quantize_weights(weights: Any, format: str) -> Any:
    """`format` is "bf16", "fp8" with a scale for each 128 x 128 block, or "mxfp4"."""
    if format == "bf16":
        return weights
    return tc.quantize(weights, format, block=(128, 128) if format == "fp8" else None)


def quantize_input(x: Any, weights: Any) -> Any:
    """Returns `x` in fp8, with a scale for each 128 values, if `weights` are fp8."""
    is_fp8 = isinstance(weights, tc.Quantized) and weights.format == "fp8"
    return tc.quantize(x, "fp8", block=(1, 128)) if is_fp8 else x


def sort_by_expert(choices: Any, expert_count: int) -> tuple[Any, Any]:
    """Returns the indices that sort the flattened `choices`, and each expert's offset in them."""
    library = np if isinstance(choices, np.ndarray) else sys.modules["torch"]
    flat = choices.reshape(-1)
    order = flat.argsort(stable=True)
    experts = library.arange(expert_count + 1, dtype=flat.dtype, device=flat.device)
    return order, library.searchsorted(flat[order], experts)


def moe_layer(
    x: Any, experts: Experts, choices: Any, routing_weights: Any, target: str | None = None
) -> Any:
    """Sums the outputs of the experts `choices[t]` for each token t, times `routing_weights[t]`.

    A choice that is no expert's index, such as -1, contributes nothing.
    """
    token_count, choice_count = choices.shape
    # `grouped_matmul` takes an array as [experts, inputs, outputs].
    gate, up, down = (w if isinstance(w, tc.Quantized) else w.mT for w in experts)
    order, offsets = sort_by_expert(choices, len(up.data if isinstance(up, tc.Quantized) else up))
    # Both projections read each token's row in place.
    tokens, source = order // choice_count, quantize_input(x, up)
    ups = tc.grouped_matmul(source, up, offsets, gather=tokens, target=target)
    hidden = tc.grouped_matmul(
        source, gate, offsets, gather=tokens, epilogue=lambda y: tc.silu(y) * ups, target=target
    )
    # The scatter restores the order of `choices`, in which the epilogue reads the factors.
    factors, source = routing_weights.reshape(-1, 1), quantize_input(hidden, down)
    outputs = tc.grouped_matmul(
        source, down, offsets, scatter=order, epilogue=lambda y: y * factors, target=target
    )
    return outputs.reshape(token_count, choice_count, x.shape[1]).sum(1)


def compute_reference(x: Any, experts: Experts, choices: Any, routing_weights: Any) -> Any:
    """Computes the layer in float32, from the dequantized weights and unquantized activations."""
    gate, up, down = (
        (tc.dequantize(*w) if isinstance(w, tc.Quantized) else w.astype(np.float32))[choices]
        for w in experts
    )
    gates, ups = (np.einsum("tcij,tj->tci", w, x.astype(np.float32)) for w in (gate, up))
    hidden = gates / (1 + np.exp(-gates)) * ups
    return np.einsum("tcij,tcj,tc->ti", down, hidden, routing_weights)


def main(target: str | None = None, formats: tuple[str, ...] = ("bf16", "fp8", "mxfp4")) -> None:
    random = np.random.default_rng(0)
    token_count, width, hidden_width, expert_count = 10, 128, 96, 4
    x = random.standard_normal((token_count, width)).astype(ml_dtypes.bfloat16)
    shapes = [(hidden_width, width), (hidden_width, width), (width, hidden_width)]
    matrices = [random.normal(0, 0.1, (expert_count, *shape)).astype(x.dtype) for shape in shapes]
    # Expert 1 gets no token.
    choices = np.array([random.permutation([0, 2, 3])[:2] for _ in range(token_count)])
    routing_weights = random.dirichlet([1, 1], token_count).astype(np.float32)
    for format in formats:
        experts = Experts(*(quantize_weights(matrix, format) for matrix in matrices))
        result = moe_layer(x, experts, choices, routing_weights, target).astype(np.float32)
        expected = compute_reference(x, experts, choices, routing_weights)
        error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
        # The activations are rounded to 4 bits in fp8, and otherwise to 8.
        assert error < (2**-4 if format == "fp8" else 2**-7), error
    print("the layer matches NumPy")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)
