"""The benchmark's low-precision matmuls."""

import importlib.util
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cases import Baseline, Case
from packed_model import SHAPES
from tilecore._cases import scaled_matmul


@dataclass(frozen=True)
class Fp8(scaled_matmul.Fp8, Case):
    def list_baselines(self) -> list[Baseline]:
        return [Baseline("cuBLASLt", self.run_torch)]


@dataclass(frozen=True)
class Weights(scaled_matmul.Weights, Case):
    def list_baselines(self) -> list[Baseline]:
        return [Baseline("cuBLAS", self.run_torch)]


@dataclass(frozen=True)
class PackedWeights(scaled_matmul.PackedWeights, Case):
    def list_baselines(self) -> list[Baseline]:
        baselines = [Baseline("cuBLAS", self.run_torch)]
        if importlib.util.find_spec("humming"):
            baselines.append(Baseline("Humming", self._multiply_with_humming))
        return baselines

    def _create_humming_layer(self, codes: Tensor, keywords: dict[str, Any]) -> Any:
        """Returns a layer with the same quantized values, so that its result can be checked."""
        scale = keywords["b_scale"].contiguous()
        config: dict[str, Any] = {"dtype": f"uint{self.bits}", "group_size": 128}
        if self.format == "mxfp4":
            config = {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"}
            scale = scale.view(torch.float8_e8m0fnu)
        elif not self.format.startswith("u"):
            # Humming's symmetric codes are offset by half their range.
            codes = codes ^ (0x88 if self.bits == 4 else 0x80)
        tensors = {"weight": codes.view(torch.int32), "weight_scale": scale}
        if "b_zero_point" in keywords:
            # Humming packs zero points along N.
            zeros = keywords["b_zero_point"].T
            zeros = zeros[:, ::2] | zeros[:, 1::2] << 4 if self.bits == 4 else zeros
            tensors["zero_point"] = zeros.contiguous().view(torch.int32).T.contiguous()
            config["has_zero_point"] = True
        layer = importlib.import_module("humming.layer").HummingLayer(
            shape_n=self.n,
            shape_k=self.k,
            weight_config=config,
            input_config={"dtype": "float8e4m3"} if self.fp8 else None,
            torch_dtype=torch.bfloat16,
        )
        layer.cuda().load_from_tensors(tensors)
        layer.transform()
        return layer

    def _multiply_with_humming(self, *operands: Any) -> Tensor:
        _, (x, _), keywords = self.make_call(*operands)
        # Each copy of the operands has its own layer, so that its weights are not in L2 either.
        codes = operands[2]
        if not hasattr(codes, "humming_layer"):
            codes.humming_layer = self._create_humming_layer(codes, dict(keywords))
        result: Tensor = codes.humming_layer(x, input_scale=keywords.get("a_scale"))
        return result


def list_packed_cases() -> list[Case]:
    cases: list[Case] = [
        PackedWeights(m, n, k, format, bar=1.1 if m <= 64 else 1)
        for format in ("mxfp4", "uint4")
        for m, n, k in SHAPES
    ]
    cases += [PackedWeights(rows, 14336, 4096, fp8=True) for rows in (16, 4096)]
    return [*cases, PackedWeights(16, 14336, 4096, "int8")]
