"""Times Llama-style models with random weights under `torch.compile`, against Inductor.

Both backends get the same graph, and replay it as a CUDA graph. A ratio is the baseline's time over
ours. The first result of each is checked against eager PyTorch in float32.
"""

import argparse
import copy
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.masking_utils import sdpa_mask

from tilecore._cases.case import WrongResultError, format_row

# Width, width of the MLP, layers, heads, key heads and vocabulary.
MODELS = {
    "1B": (2048, 8192, 16, 32, 8, 128256),
    "8B": (4096, 14336, 32, 32, 8, 128256),
    "tiny": (64, 96, 1, 4, 2, 97),
}
CASES = ["decode:1", "decode:32", "prefill:256", "prefill:8192", "train:8192", "compile:256"]
WARMUP_COUNT, MAX_TRAINING_LENGTH = 3, 2048
Step = Callable[[], Tensor]
Compile = Callable[[Any], Any]


def run_attention(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **keywords: Any
) -> tuple[Tensor, None]:
    """The fastest forms of PyTorch's attention. Unlike those of `transformers`, none repeats K."""
    attend = torch.nn.functional.scaled_dot_product_attention
    if mask is None:
        return attend(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2), None
    # The heads of one token that share a key head become its queries.
    out = attend(q.reshape(*k.shape[:2], -1, q.shape[3]), k, v, mask)
    return out.reshape(q.shape).transpose(1, 2), None


transformers.AttentionInterface.register("causal", run_attention)
transformers.AttentionInterface.register("masked", run_attention)
transformers.AttentionMaskInterface.register("masked", sdpa_mask)


def create_model(arguments: argparse.Namespace) -> Any:
    width, mlp_width, layer_count, heads, key_heads, vocabulary = MODELS[arguments.model]
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=mlp_width,
        num_hidden_layers=arguments.layers or layer_count,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        vocab_size=vocabulary,
        max_position_embeddings=2**17,
    )
    with torch.device(arguments.device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def create_step(model: Any, case: str, compile: Compile, arguments: argparse.Namespace) -> Step:
    """Returns a function that runs one step of `case`, and returns its logits or a gradient."""
    kind, size = case.split(":")[0], int(case.split(":")[1])
    generator = torch.Generator().manual_seed(0)

    def sample_tokens(*shape: int) -> Tensor:
        return torch.randint(model.config.vocab_size, shape, generator=generator).to(model.device)

    if kind == "decode":
        step_count = WARMUP_COUNT + arguments.rounds * arguments.steps
        capacity = -(-(arguments.context + step_count) // 128) * 128
        cache = transformers.StaticCache(model.config, max_cache_len=capacity)
        model.set_attn_implementation("sdpa")
        with torch.no_grad():
            model(sample_tokens(size, arguments.context), past_key_values=cache, logits_to_keep=1)
        model.set_attn_implementation("masked")
        decode = compile(lambda tokens: model(tokens, past_key_values=cache).logits)
        return functools.partial(torch.no_grad()(decode), sample_tokens(size, 1))
    model.set_attn_implementation("causal")
    if kind != "train":
        prefill = compile(lambda tokens: model(tokens, logits_to_keep=1))
        tokens = sample_tokens(1, size)
        return torch.no_grad()(lambda: prefill(tokens).logits)  # type: ignore[no-any-return]
    compute_loss = compile(lambda tokens: model(tokens, labels=tokens, use_cache=False).loss)
    length = min(size, MAX_TRAINING_LENGTH)
    tokens, parameters = sample_tokens(size // length, length), list(model.parameters())
    return lambda: torch.autograd.grad(compute_loss(tokens), parameters)[1]


def get_compiler(backend: str, arguments: argparse.Namespace) -> Compile:
    mode = {"tilecore": "reduce-overhead", "inductor": arguments.inductor_mode}.get(backend)
    return functools.partial(
        torch.compile, backend=backend, mode=mode, fullgraph=True, dynamic=False
    )


def time_steps(step: Step, count: int, device: str) -> float:
    """Returns the mean wall time of `count` steps, so that it includes the host's work."""
    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        torch.compiler.cudagraph_mark_step_begin()
        step()
    synchronize()
    return (time.perf_counter() - start) / count


def compute_reference(model: Any, case: str, arguments: argparse.Namespace) -> Tensor:
    """Returns the result of the first step of `case` in eager float32."""
    model = copy.deepcopy(model).float()
    if case.startswith("train"):
        # The float32 activations of the 1B model exceed 80 GB.
        for layer in model.model.layers:
            layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)
    return create_step(model, case, lambda x: x, arguments)()


def time_warm_steps(model: Any, case: str, arguments: argparse.Namespace) -> list[float]:
    """Returns the median seconds of a step, for TileCore and for the baseline."""
    torch.compiler.reset()
    exact = compute_reference(model, case, arguments)
    steps, errors = [], []
    for backend in ("tilecore", arguments.baseline):
        steps.append(step := create_step(model, case, get_compiler(backend, arguments), arguments))
        torch.compiler.cudagraph_mark_step_begin()
        errors.append(float((step() - exact).norm() / exact.norm()))
        if arguments.device == "cuda":
            time_steps(step, WARMUP_COUNT - 1, arguments.device)
    if not errors[0] <= 2 * errors[1]:
        raise WrongResultError(f"{case} has the error {errors[0]}; the baseline has {errors[1]}")
    step_count = 1 if case.startswith("train") else arguments.steps
    rounds = [
        [time_steps(step, step_count, arguments.device) for step in steps]
        for _ in range(arguments.rounds)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def time_cold_compile(backend: str, case: str) -> float:
    """Returns the seconds of the first step, in a new process with empty caches."""
    with tempfile.TemporaryDirectory() as directory:
        names = "TILECORE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
        output = subprocess.check_output(
            [sys.executable, __file__, *sys.argv[1:], "--first-step", backend, "--cases", case],
            env={**os.environ, **{name: os.path.join(directory, name) for name in names}},
        )
    return float(output.split()[-1])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="1B")
    parser.add_argument("--layers", type=int, help="overrides the model's layer count")
    parser.add_argument(
        "--cases",
        nargs="+",
        default=CASES,
        help="decode:BATCH, prefill:TOKENS, train:TOKENS, or compile:TOKENS for a cold prefill",
    )
    parser.add_argument("--context", type=int, default=1024, help="the cached tokens for decoding")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--steps", type=int, default=10, help="the steps of each round")
    parser.add_argument("--baseline", default="inductor", help="a backend of torch.compile")
    parser.add_argument("--inductor-mode", default="max-autotune")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu simulates")
    parser.add_argument("--first-step", metavar="BACKEND", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for case in arguments.cases:
        kind, _, size = case.partition(":")
        if kind not in ("decode", "prefill", "train", "compile") or not size.isdecimal():
            parser.error(f"a case must be decode:N, prefill:N, train:N or compile:N, not {case}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    torch.manual_seed(0)
    model = create_model(arguments)
    if arguments.first_step:
        compile = get_compiler(arguments.first_step, arguments)
        print(
            time_steps(
                create_step(model, arguments.cases[0], compile, arguments), 1, arguments.device
            )
        )
        return
    device_name = torch.cuda.get_device_name() if arguments.device == "cuda" else "The simulator"
    print(f"{device_name}, PyTorch {torch.__version__}, Llama {arguments.model}\n")
    print(format_row(["Case", "TileCore, ms", f"{arguments.baseline}, ms", "Ratio"]))
    print("|---|--:|--:|--:|")
    for case in arguments.cases:
        if case.startswith("compile"):
            ours, baseline = (time_cold_compile(x, case) for x in ("tilecore", arguments.baseline))
        else:
            ours, baseline = time_warm_steps(model, case, arguments)
        cells = [case, f"{ours * 1e3:.3f}", f"{baseline * 1e3:.3f}", f"{baseline / ours:.2f}"]
        print(format_row(cells), flush=True)


if __name__ == "__main__":
    main()
