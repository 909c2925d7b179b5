"""A small Llama from `transformers`, with TileCore's attention and then compiled as a whole.

The weights are random. `python llama.py` compares the logits with those in float64, on a GPU if
there is one, and otherwise with a smaller model on the simulator.
"""

import copy
from typing import Any

import torch
import transformers

import tilecore.transformers  # noqa: F401 (it registers attn_implementation="tilecore")


def use_tilecore(model: Any) -> Any:
    """Gives a loaded `model` TileCore's attention, and returns it."""
    model.set_attn_implementation("tilecore")
    return model


def main() -> None:
    device, width, length = ("cuda", 1024, 777) if torch.cuda.is_available() else ("cpu", 128, 40)
    config = transformers.LlamaConfig(
        vocab_size=4 * width + 1,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=2,
        num_attention_heads=width // 64,
        num_key_value_heads=width // 128,
        attention_bias=True,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).to(device, torch.bfloat16).eval()
    tokens = torch.randint(config.vocab_size, (2, length), device=device)
    with torch.no_grad():
        expected = copy.deepcopy(model).double()(tokens).logits
        logits = {"PyTorch": model(tokens).logits}
        logits["TileCore's attention"] = use_tilecore(model)(tokens).logits
        logits["TileCore's backend"] = torch.compile(model, backend="tilecore")(tokens).logits
    errors = {name: (x - expected).square().mean().sqrt() for name, x in logits.items()}
    summary = ", ".join(f"{name} {error:.2e}" for name, error in errors.items())
    print(f"RMS error of the logits on {device}: {summary}")
    if not all(error <= 2 * errors["PyTorch"] for error in errors.values()):
        raise SystemExit("TileCore's error is more than twice PyTorch's")


if __name__ == "__main__":
    main()
