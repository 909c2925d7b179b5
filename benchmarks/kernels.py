"""Times the kernels of examples/ against PyTorch and Triton, and prints a Markdown table.

Each implementation runs in a CUDA graph with cold caches, as in run.py, and its result is checked.
Triton's time is that of its fastest configuration.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import triton_kernels
from matmul import load_example
from tilecore._cases.case import format_row
from tilecore._runtime.measurement import time_interleaved
from timing import Graph, describe_setup

ROUND_COUNT = 9
MAX_COPIES = 64
EPS = 1e-5


class Kernel(NamedTuple):
    """All functions take `operands`, and return the same tensor up to rounding."""

    name: str
    operands: Sequence[Tensor]
    run: Callable[..., Tensor]
    run_pytorch: Callable[..., Tensor]
    run_triton: Callable[..., Tensor] | None
    """Also takes `warps`, one of `triton_warps`, and one of `triton_constants`."""
    byte_count: int = 0
    """The bytes that a memory-bound kernel must move."""
    triton_warps: Sequence[int] = (4, 8, 16)
    is_random: bool = False
    triton_constants: Sequence[dict[str, int]] = ({},)

    def check(self, actual: Tensor, expected: Tensor) -> None:
        actual, expected = actual.float(), expected.float()
        if self.is_random:
            actual, expected = actual.abs().mean(), expected.abs().mean()
        if not (actual - expected).norm() <= 0.01 * expected.norm():
            raise ValueError(f"{self.name} differs from PyTorch by more than 1%")


def sample(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def make_softmax(m: int, n: int) -> Kernel:
    x, constants = sample(m, n), load_example("softmax", "choose_constants")(n)
    run = partial(load_example("softmax"), **constants)
    baselines = partial(torch.softmax, dim=1), triton_kernels.softmax
    return Kernel(f"Softmax, {m} x {n}", [x], run, *baselines, 2 * x.nbytes)


def choose_width(n: int) -> int:
    return int(load_example("norms", "choose_width")(n))


def make_norm(m: int, n: int, centers: bool) -> Kernel:
    def run(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
        norm = load_example("norms", "norm")
        return norm(x, weight, bias, EPS, rows=1, width=choose_width(n))

    def run_pytorch(x: Tensor, *parameters: Tensor) -> Tensor:
        norm: Any = functional.layer_norm if centers else functional.rms_norm
        return norm(x, (n,), *parameters, eps=EPS)

    name = f"{'LayerNorm' if centers else 'RMSNorm'}, {m} x {n}"
    operands = [sample(m, n), *(sample(n) for _ in range(1 + centers))]
    run_triton = partial(triton_kernels.norm, eps=EPS)
    return Kernel(name, operands, run, run_pytorch, run_triton, 2 * operands[0].nbytes)


def make_norm_gradient(m: int, n: int) -> Kernel:
    def run(grad: Tensor, x: Tensor, weight: Tensor) -> Any:
        backward = load_example("norms", "norm_backward")
        return backward(grad, x, weight, EPS, rows=1, width=choose_width(n), centers=False)[0]

    def run_pytorch(grad: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        scale = (x.float().square().mean(1, keepdim=True) + EPS).rsqrt()
        y, dy = x * scale, grad.float() * weight
        x_grad = ((dy - y * (dy * y).mean(1, keepdim=True)) * scale).to(x.dtype)
        weight_grad.copy_((grad * y).sum(0))
        return x_grad

    weight_grad, operands = torch.empty(n), [sample(m, n), sample(m, n), sample(n)]
    baselines = run_pytorch, partial(triton_kernels.norm_backward, eps=EPS)
    return Kernel(f"RMSNorm backward, {m} x {n}", operands, run, *baselines, 3 * operands[0].nbytes)


def make_dropout(size: int) -> Kernel:
    x, run = sample(size), partial(load_example("dropout"), p=0.1, seed=7)
    baselines = partial(functional.dropout, p=0.1), partial(triton_kernels.dropout, p=0.1, seed=7)
    return Kernel(f"Dropout, {size}", [x], run, *baselines, 2 * x.nbytes, is_random=True)


def make_rope(tokens: int, heads: int, kv_heads: int, head_dim: int) -> Kernel:
    def run_pytorch(
        q: Tensor, k: Tensor, v: Tensor, cos_sin: Tensor, positions: Tensor, slots: Tensor,
        k_cache: Tensor, v_cache: Tensor,
    ) -> Tensor:  # fmt: skip
        def rotate(vectors: Tensor) -> Tensor:
            x, y = vectors.chunk(2, -1)
            return torch.cat([x * cos - y * sin, y * cos + x * sin], -1).to(q.dtype)

        cos, sin = cos_sin[positions, None].float().chunk(2, -1)
        k_cache[slots], v_cache[slots] = rotate(k), v
        return rotate(q)

    q = sample(tokens, heads, head_dim)
    k, v, *caches = (sample(tokens, kv_heads, head_dim) for _ in range(4))
    positions, slots = (torch.randperm(tokens, dtype=torch.int32) for _ in range(2))
    operands = [q, k, v, sample(tokens, head_dim), positions, slots, *caches]
    rope = load_example("rope", "rope_and_append")
    run = partial(rope, heads=heads, kv_heads=kv_heads, head_dim=head_dim)
    baselines = run_pytorch, triton_kernels.rope_and_append
    byte_count = 2 * q.nbytes + 4 * k.nbytes
    return Kernel(f"RoPE, {tokens} tokens", operands, run, *baselines, byte_count, (2, 4, 8))


def make_cross_entropy(m: int, n: int) -> Kernel:
    def run(logits: Tensor, labels: Tensor) -> Any:
        block = load_example("cross_entropy", "choose_block")(n)
        return load_example("cross_entropy")(logits, labels, block=block)[1]

    def run_pytorch(logits: Tensor, labels: Tensor) -> Tensor:
        is_label = torch.arange(n, device=logits.device) == labels[:, None]
        return (logits.float().softmax(1) - is_label.float()).to(logits.dtype)

    operands = [sample(m, n), torch.randint(n, (m,))]
    functions = run, run_pytorch, triton_kernels.cross_entropy
    byte_count = 2 * operands[0].nbytes
    return Kernel(f"Cross-entropy, {m} x {n}", operands, *functions, byte_count, (8, 16, 32))


def make_split_k(m: int, k: int, splits: int, rows: int) -> Kernel:
    def run_pytorch(a: Tensor, b: Tensor) -> Tensor:
        return torch.mm(a, b, out_dtype=torch.float32) if a.is_cuda else a.float() @ b.float()

    run = partial(load_example("split_k", "split_k_matmul"), splits=splits, bm=rows)
    functions = run, run_pytorch, partial(triton_kernels.split_k_matmul, splits=splits)
    operands = [sample(m, k), sample(m, k).T]
    name, tiles = f"Split-K, {m} x {m} x {k}", [{"rows": 64}, {"rows": 128}]
    return Kernel(name, operands, *functions, triton_warps=(4, 8), triton_constants=tiles)


def make_routing(m: int, n: int, experts: int, k: int) -> Kernel:
    def run(x: Tensor, logits: Tensor) -> Any:
        dispatch, combine = (load_example("moe_routing", name) for name in ("dispatch", "combine"))
        grouped, _, weights, rows = dispatch(x, logits, k=k, experts=experts)
        return combine(grouped, weights, rows, k=k)

    def run_pytorch(x: Tensor, logits: Tensor) -> Tensor:
        scores, chosen = logits.topk(k)
        order = chosen.flatten().argsort()
        # As in a model, where a matmul reads it, the grouped copy is stored.
        grouped.copy_(x[order // k])
        copies = grouped[order.argsort()].view(m, k, n)
        return (copies * scores.float().softmax(1)[..., None]).sum(1).to(x.dtype)

    x, grouped = sample(m, n), sample(m * k, n)
    functions = run, run_pytorch, partial(triton_kernels.route, k=k)
    name, byte_count = f"MoE routing, {m} x {n}, {k} of {experts}", 2 * (x.nbytes + grouped.nbytes)
    return Kernel(name, [x, sample(m, experts)], *functions, byte_count, (2, 4, 8))


def make_linear_attention(heads: int, length: int, head_dim: int) -> Kernel:
    def run_pytorch(*operands: Tensor) -> Tensor:
        q, k, v = (x.view(heads, -1, 64, head_dim) for x in operands)
        states = (k.mT @ v).float()
        result = (q @ k.mT).tril() @ v + q @ (states.cumsum(1) - states).to(q.dtype)
        return result.view(heads, length, head_dim)

    run = partial(load_example("linear_attention"), head_dim=head_dim, stages=3)
    functions = run, run_pytorch, triton_kernels.linear_attention
    operands = [sample(heads, length, head_dim) for _ in range(3)]
    name = f"Linear attention, {heads} x {length} x {head_dim}"
    return Kernel(name, operands, *functions, triton_warps=(4, 8))


def make_matmul(n: int) -> Kernel:
    operands = [sample(n, n), sample(n, n)]
    return Kernel(f"Matmul, {n}³", operands, load_example("matmul"), torch.mm, None)


SOFTMAX_SHAPES = (
    (64, 1000),
    (262144, 128),
    (32768, 1000),
    (4096, 8192),
    (1024, 32768),
    (256, 131072),
)
# Each group's factory, and the arguments of its cases.
GROUPS: dict[str, tuple[Callable[..., Kernel], Sequence[tuple[int, ...]]]] = {
    "softmax": (make_softmax, SOFTMAX_SHAPES),
    "rms-norm": (partial(make_norm, centers=False), [(64, 4096), (16384, 5120)]),
    "layer-norm": (partial(make_norm, centers=True), [(64, 4096), (16384, 5120)]),
    "norm-gradient": (make_norm_gradient, [(512, 4096), (16384, 4096)]),
    "dropout": (make_dropout, [(100_000,), (100_000_000,)]),
    "rope": (make_rope, [(64, 32, 8, 128), (16384, 32, 8, 128)]),
    "cross-entropy": (make_cross_entropy, [(128, 32000), (2048, 128256)]),
    "split-k": (make_split_k, [(256, 16384, 16, 64), (1024, 32768, 2, 128)]),
    "routing": (make_routing, [(128, 4096, 8, 2), (8192, 4096, 64, 4)]),
    "linear-attention": (make_linear_attention, [(16, 1024, 64), (128, 4096, 128)]),
    "matmul": (make_matmul, [(4096,)]),
}


def capture(kernel: Kernel) -> list[Graph]:
    """Returns the graphs of a device copy, eager PyTorch, TileCore, `torch.compile` and Triton."""
    cache_bytes = torch.cuda.get_device_properties().L2_cache_size
    copy_count = min(2 * cache_bytes // sum(x.nbytes for x in kernel.operands) + 2, MAX_COPIES)
    copies = [[x.clone() for x in kernel.operands] for _ in range(copy_count)]
    torch.compiler.reset()
    functions = [lambda x, *_: x.clone(), kernel.run_pytorch, kernel.run]
    functions.append(torch.compile(kernel.run_pytorch, dynamic=False))
    if kernel.run_triton:
        functions += [
            partial(kernel.run_triton, warps=warps, **constants)
            for warps in kernel.triton_warps
            for constants in kernel.triton_constants
        ]
    graphs = [Graph([partial(function, *copy) for copy in copies]) for function in functions]
    for graph in graphs[2:]:
        kernel.check(graph.result, graphs[1].result)
    return graphs


def print_row(kernel: Kernel, graphs: Sequence[Graph]) -> None:
    copy, eager, ours, compiled, *triton = time_interleaved(graphs, ROUND_COUNT)
    share = kernel.byte_count / ours / (2 * kernel.operands[0].nbytes / copy)
    cells = [f"{ours * 1e6:.1f}", f"{eager / ours:.2f}", f"{compiled / ours:.2f}"]
    cells.append(f"{min(triton) / ours:.2f}" if triton else "")
    print(format_row([kernel.name, *cells, f"{share:.0%}" if share else ""]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
    groups = parser.parse_args().groups or list(GROUPS)
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(unknown)}")
    torch.cuda.set_stream(torch.cuda.Stream())
    print(f"{describe_setup()}; medians of {ROUND_COUNT} rounds.\n")
    speedups = [f"Over {name}" for name in ("eager", "`torch.compile`", "Triton")]
    print(format_row(["Kernel", "µs", *speedups, "Of a copy's bandwidth"]))
    print("|---|--:|--:|--:|--:|--:|")
    for make_kernel, cases in map(GROUPS.__getitem__, groups):
        for case in cases:
            with torch.device("cuda"):
                kernel = make_kernel(*case)
            print_row(kernel, capture(kernel))


if __name__ == "__main__":
    main()
