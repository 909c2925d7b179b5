"""Checks pretrained models under `torch.compile(backend="tilecore")`, with no fallback.

The RMS error of the bfloat16 logits against float32 must be within twice eager PyTorch's own. The
models come from the Hugging Face Hub, and run in the simulator for each target.
"""

import argparse
import copy
import time
from typing import Any

import torch
import transformers

from tilecore._cases.case import WrongResultError, format_row

MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilgpt2",
    "google/vit-base-patch16-224",
]
PROMPT = "The capital of France is the city of"


def load_model(name: str) -> tuple[Any, torch.Tensor]:
    """Returns the model in bfloat16, and its input."""
    config = transformers.AutoConfig.from_pretrained(name)
    if hasattr(config, "image_size"):
        model_class = transformers.AutoModelForImageClassification
        noise = torch.rand(1, 3, 14, 14, generator=torch.Generator().manual_seed(0)) * 2 - 1
        inputs = torch.nn.functional.interpolate(
            noise, config.image_size, mode="bilinear"
        ).bfloat16()
    else:
        model_class = transformers.AutoModelForCausalLM
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        inputs = tokenizer(PROMPT, return_tensors="pt").input_ids
    return model_class.from_pretrained(name, dtype=torch.bfloat16).eval(), inputs


def check_model(name: str, targets: list[str]) -> None:
    model, inputs = load_model(name)
    exact = copy.deepcopy(model).float()(inputs.float() if inputs.is_floating_point() else inputs)

    def measure_error(function: Any) -> float:
        return float((function(inputs).logits - exact.logits).square().mean().sqrt())

    eager_error = measure_error(model)
    for target in targets:
        options, start = {"target": target, "fallback": False}, time.perf_counter()
        error = measure_error(torch.compile(model, backend="tilecore", options=options))
        seconds = time.perf_counter() - start
        cells = [name, target, f"{error:.4f}", f"{eager_error:.4f}", f"{seconds:.0f}"]
        print(format_row(cells), flush=True)
        if not error <= 2 * eager_error:
            raise WrongResultError(f"{name} on {target} has more than twice PyTorch's error")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--targets", nargs="+", default=["sm_100a", "gfx1201"])
    arguments = parser.parse_args()
    print(format_row(["Model", "Target", "TileCore's error", "PyTorch's error", "Seconds"]))
    print("|---|---|--:|--:|--:|")
    with torch.no_grad():
        for name in arguments.models:
            check_model(name, arguments.targets)


if __name__ == "__main__":
    main()
