# REQUIRES: full
# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""The output of torch-mlir compiles unedited, and is as accurate as PyTorch."""

import exported
import pytest
import torch
from blocks import BLOCKS, MODELS

TARGETS = ["sm_100a", "sm_103a", "sm_90a", "sm_80", "gfx1100", "gfx1201", "gfx942"]
# These run on every target, and each of the others on one, in rotation.
ALL_TARGET_BLOCKS = ["gelu", "gated", "causal", "eager_causal"]


@pytest.mark.parametrize(("dtype", "dynamic"), [(torch.float16, False), (torch.bfloat16, True)])
@pytest.mark.parametrize("name", BLOCKS)
def test_block(name, dtype, dynamic, tmp_path):
    exported.export(name, dtype, dynamic, tmp_path)
    # A dynamic batch can be large, so the sines and cosines that it broadcasts are materialized.
    has_table = name == "rotary" and dynamic
    target_index = (2 * list(BLOCKS).index(name) + dynamic) % len(TARGETS)
    for target in TARGETS if name in ALL_TARGET_BLOCKS and not dynamic else [TARGETS[target_index]]:
        launch_count, error = exported.run_export(tmp_path, target)
        assert launch_count == BLOCKS[name][1] + has_table, target
        assert error < 3, target


@pytest.mark.parametrize(
    ("name", "target"), [("gpt2", "sm_100a"), ("bert", "gfx1100"), ("llama", "gfx1201")]
)
def test_model(name, target, tmp_path):
    exported.export(name, torch.float16, False, tmp_path)
    launch_count, error = exported.run_export(tmp_path, target)
    assert launch_count == MODELS[name][1]
    assert error < 3
