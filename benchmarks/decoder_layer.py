"""Times one token of a Llama decoder layer, exported by torch-mlir, in the model or on a GPU."""

import argparse
import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from torch_mlir import fx

KERNEL_RUN = Path(__file__).parents[1] / "build/bin/kernel-run"
# The width, the MLP's width, the head dimension, the key heads and the cached keys.
SIZES = {
    "1b": (2048, 8192, 64, 8, 1024),
    "8b": (4096, 14336, 128, 8, 1024),
    "tiny": (128, 256, 32, 2, 63),
}


def normalize(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    low, high = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-high, low), -1) * sin


class DecoderLayer(torch.nn.Module):  # type: ignore[misc]
    """Appends to its cache by concatenation. All weights are arguments."""

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x, cos, sin, keys, values, norm, mlp_norm, *projections, out, gate, up, down = tensors
        hidden = normalize(x, norm)
        q, k, v = (
            F.linear(hidden, weight).unflatten(-1, (-1, cos.shape[-1])).transpose(1, 2)
            for weight in projections
        )
        keys, values = torch.cat((keys, rotate(k, cos, sin)), 2), torch.cat((values, v), 2)
        heads = F.scaled_dot_product_attention(rotate(q, cos, sin), keys, values, enable_gqa=True)
        x = x + F.linear(heads.transpose(1, 2).flatten(2), out)
        hidden = normalize(x, mlp_norm)
        return (
            x + F.linear(F.silu(F.linear(hidden, gate)) * F.linear(hidden, up), down),
            keys,
            values,
        )


def export_layer(size: str, batch: int) -> str:
    width, mlp_width, head_dim, key_heads, length = SIZES[size]
    shapes = [(batch, 1, width), *[(1, head_dim)] * 2, *[(batch, key_heads, length, head_dim)] * 2]
    shapes += [(width,), (width,), (width, width), *[(key_heads * head_dim, width)] * 2]
    shapes += [(width, width), *[(mlp_width, width)] * 2, (width, mlp_width)]
    tensors = [torch.empty(shape, dtype=torch.bfloat16) for shape in shapes]
    with warnings.catch_warnings(action="ignore"):
        return str(fx.export_and_import(DecoderLayer(), *tensors, output_type="linalg-on-tensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="1b")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--targets", nargs="+", default=["sm_90a", "sm_100a", "gfx1201"])
    parser.add_argument("--gpu", action="store_true", help="measure, instead of modelling")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        source, trace = Path(directory, "layer.mlir"), Path(directory, "trace.json")
        for batch in arguments.batches:
            source.write_text(export_layer(arguments.size, batch))
            for target in arguments.targets:
                command = [str(KERNEL_RUN), str(source), f"--target={target}"]
                if arguments.gpu:
                    subprocess.run([*command, "--device=gpu", "--bench"], check=True)
                    continue
                subprocess.run(
                    [*command, f"--timeline={trace}"], check=True, stdout=subprocess.PIPE
                )
                model = json.loads(trace.read_text())["metadata"]
                print(
                    f"batch {batch}, modelled on {model['chip']}: {model['time_us']:.1f} us,",
                    f"{len(model['launches'])} launches",
                )


if __name__ == "__main__":
    main()
