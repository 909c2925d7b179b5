# RUN: %pytest
import re

import pytest
from support import FAMILIES, ROOT, load_example, on_primary_targets

PORTABLE = ["matmul", "swiglu", "grouped_matmul", "softmax", "flash_attention", "scaled_matmul"]
PORTABLE += [
    "norms",
    "dropout",
    "rope",
    "cross_entropy",
    "split_k",
    "moe_routing",
    "moe_matmul",
    "linear_attention",
]


@on_primary_targets([*FAMILIES, "sm_103a"])
@pytest.mark.parametrize("name", PORTABLE)
def test_portable(name, target, capsys):
    load_example(name)["main"](target)
    assert "matches NumPy" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("format", "target"),
    [
        pytest.param(format, target, marks=[] if format == "bf16" else pytest.mark.full)
        for format, target in [("bf16", "sm_100a"), ("fp8", "sm_90a"), ("mxfp4", "gfx1201")]
    ],
)
def test_moe_layer(format, target, capsys):
    load_example("moe_layer")["main"](target, (format,))
    assert "matches NumPy" in capsys.readouterr().out


def test_scheduled(capsys):
    load_example("matmul_wgmma")["main"]()
    assert "matches NumPy" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["python.md", "python-low-precision.md", "grouped-matmul.md"])
def test_first_example_of_a_guide(page, tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]
    assert "assert" in source
    (tmp_path / "example.py").write_text(source)
    load_example(tmp_path / "example")
