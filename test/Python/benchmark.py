# REQUIRES: full
# RUN: %pytest
"""A dry run of the benchmark on the simulator, and tests of its report. Nothing is timed."""

import json
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest
import torch
from support import ROOT


@pytest.fixture(scope="module")
def benchmark():
    """Yields benchmarks/run.py. Three of the modules that it imports have the names of tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        for name in ("attention", "matmul", "scaled_matmul"):
            patch.delitem(sys.modules, name, raising=False)
        yield __import__("run")


def run_simulated(benchmark, monkeypatch, output_directory, *arguments):
    monkeypatch.setattr(
        sys, "argv", ["run.py", "--simulate", "--output", str(output_directory), *arguments]
    )
    monkeypatch.setattr("os.environ", dict(benchmark.os.environ))
    return benchmark.main(), json.loads((output_directory / "results.json").read_text())


def test_dry_run(benchmark, monkeypatch, tmp_path):
    groups = ["unaligned", "swiglu", "fp8", "mxfp4", "variants", "decoding", "serving", "compile"]
    status, rows = run_simulated(benchmark, monkeypatch, tmp_path, *groups)
    assert status == 0
    assert list(dict.fromkeys(row["group"] for row in rows)) == groups
    assert sum(benchmark.RUNNER_COLUMN in row["ours"] for row in rows) == len(groups) - 1
    assert all(0 < row["ours"]["Python"]["error"] < 0.01 for row in rows[:-2])
    assert "not a GPU's speeds" in (tmp_path / "table.md").read_text()


def test_packed_weights(benchmark, monkeypatch, tmp_path):
    cases = ["PackedWeights(3, 64, 128, 'mxfp4')", "PackedWeights(3, 64, 128, fp8=True)"]
    status, rows = run_simulated(benchmark, monkeypatch, tmp_path, *cases, "--routes")
    assert status == 0
    assert [0 < row["ours"]["Python"]["error"] < 0.01 for row in rows] == [True, True]


def test_custom_cases_and_options(benchmark, monkeypatch, tmp_path):
    arguments = ["Matmul(40, 24, 16, order='tn')", "--routes", "--target", "gfx1201"]
    options = ["--options", "tile=64,64,32 stages=2", "--options", "no-such-option=1"]
    status, (row,) = run_simulated(benchmark, monkeypatch, tmp_path, *arguments, *options)
    assert status == 1
    assert [measurement is None for measurement in row["ours"].values()] == [False, False, True]
    with pytest.raises(SystemExit, match="cannot parse the case"):
        benchmark.select_cases(["Matmul(exit(), 1, 1)"], 0)
    with pytest.raises(SystemExit, match="no case matches"):
        benchmark.select_cases(["convolution"], 0)


def test_detects_wrong_result(benchmark):
    for case in (benchmark.Matmul(64, 64, 256), benchmark.Attention(causal=True).shrink()):
        operands = case.make_operands("cpu")
        reference, call = benchmark.Reference(case, operands), case.make_call(*operands)
        result = call.function(*call.args, **call.keywords, target="sm_80")
        reference.check(result)
        result[..., -1, 0] += result[..., -1, :].std() / 8
        with pytest.raises(benchmark.WrongResultError, match="elements are wrong"):
            reference.check(result)
        with pytest.raises(benchmark.WrongResultError):
            reference.check(torch.full_like(result, torch.nan))


def test_random_shapes(benchmark):
    cases = benchmark.sample_matmuls(40, 1)
    assert cases == benchmark.sample_matmuls(40, 1) != benchmark.sample_matmuls(40, 2)
    assert Counter(case.order for case in cases) == dict.fromkeys(["nt", "nn", "tn", "tt"], 10)
    assert min(case.m for case in cases) < 16 and max(case.m for case in cases) > 4096


def test_sampled_serving_batches(benchmark):
    sample = benchmark.sample_serving_batches
    cases = sample(40, 1)
    assert cases == sample(40, 1) != sample(40, 2)
    assert sum(max(case.query_counts) >= 32 for case in cases) == 20
    assert all(
        q <= k for case in cases for q, k in zip(case.query_counts, case.key_counts, strict=True)
    )


def test_report(benchmark):
    def make_row(group, name, seconds):
        baselines = {"slow": benchmark.Measurement(9e-6), "fast": benchmark.Measurement(4e-6)}
        return benchmark.Row(
            group, name, 1.0, baselines, {"Python": benchmark.Measurement(seconds)}
        )

    rows = [
        make_row("matmul", "a<b", 5e-6),
        make_row("drawn", "", 1e-6),
        make_row("drawn", "", 4e-6),
    ]
    line = benchmark.report.format_cells(rows[0], ["Python", "Tuned"])
    assert line.startswith("| a<b | fast | 4.0 µs | 5.0 µs (0.800x) |  |") and "missed" in line
    assert "mean 2.000x (1x, met), worst 1.000x" in benchmark.report.summarize_random_shapes(
        rows, ["Python"]
    )
    texts = [
        node.text for node in ElementTree.fromstring(benchmark.report.render_chart(rows, "A GPU"))
    ]
    assert {"a<b (fast)", "0.80x", "2.00x"} <= set(texts)


@pytest.mark.parametrize("target", ["sm_100a", "gfx1201"])
def test_counts(benchmark, target):
    cells = __import__("counts").compare_matmul(target, True).strip("| ").split(" | ")
    mmas, other_instructions, _, spills, _ = (
        [int(x) for x in cell.split(",")] for cell in cells[2:7]
    )
    assert mmas == [4 if target == "sm_100a" else 32] * 2
    assert min(other_instructions) > 20 and spills[0] == 0 and cells[7] == "0"
