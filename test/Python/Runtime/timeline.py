# RUN: %pytest
"""The timing model, from Python."""

import json
import resource
from xml.etree import ElementTree

import numpy as np
import pytest
from support import load_example

import tilecore as tc
from tilecore._runtime.timeline_image import render_timeline


def create_empty(*shape):
    return np.empty(shape, np.float16)


@pytest.mark.parametrize("target", ["sm_90a", "gfx1201"])
def test_matmul(target, tmp_path):
    a = create_empty(2048, 1024)
    timeline = tc.predict_timeline(tc.matmul, a, a.T, target=target)
    assert timeline.chip in tc.chips and timeline.is_modelled
    assert 0.1 < timeline.tensor_core_utilization <= 1
    assert timeline.limiting_unit in [*timeline.utilization, "latency"]
    assert "modelled" in str(timeline).lower() and "is_modelled=True" in repr(timeline)

    timeline.save(tmp_path / "trace.json")
    metadata = json.loads((tmp_path / "trace.json").read_text())["metadata"]
    assert metadata["modelled"] and metadata["time_us"] == timeline.time_us > 0
    texts = [element.text or "" for element in ElementTree.fromstring(timeline._repr_svg_())]
    assert any(text.startswith("Modelled, not measured") for text in texts)
    assert "tensor core" in texts


def test_large_arrays_are_neither_read_nor_written():
    """Each array has 2 GiB."""
    a, out = create_empty(2**20, 1024), create_empty(2**20, 1024)
    out[0], initial_kib = 7, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    large, small = (
        tc.predict_timeline(tc.matmul, a[:rows], a[:1024].T, out=out[:rows], chip="H100")
        for rows in (2**20, 2**17)
    )
    assert 7 < large.time_us / small.time_us < 9 and (out[0] == 7).all()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kib < 2**20


def test_integer_arrays_are_read():
    q, cache = create_empty(64, 8, 1, 64), create_empty(64, 8, 2048, 64)
    short, long = (
        tc.predict_timeline(
            tc.attention, q, cache, cache, kv_lengths=np.full(64, length), chip="H100"
        )
        for length in (128, 2048)
    )
    assert 3 * short.time_us < long.time_us


@pytest.mark.full
def test_kernel_and_quantized_operands_on_meta_tensors():
    import torch

    a = torch.empty(1024, 1024, dtype=torch.float16, device="meta")
    kernel = load_example("matmul")["matmul"]
    on_numpy = tc.predict_timeline(kernel, *create_empty(2, 1024, 1024), target="sm_80")
    assert tc.predict_timeline(kernel, a, a, target="sm_80").time_us == on_numpy.time_us
    data, scale = (a.new_empty(1024, size, dtype=torch.uint8) for size in (512, 32))
    for target in ("sm_100a", "sm_90a"):
        keywords = {"b_scale": scale, "b_format": "mxfp4", "target": target}
        assert tc.predict_timeline(tc.scaled_matmul, a, data, **keywords).time_us > 0


def test_errors():
    a = create_empty(64, 64)
    with pytest.raises(ValueError, match="H100"):
        tc.predict_timeline(tc.matmul, a, a, chip="Voodoo")
    with pytest.raises(tc.Error, match="gfx1201"):
        tc.predict_timeline(tc.matmul, a, a, chip="H100", target="gfx1201")
    with pytest.raises(TypeError, match="chip must be a string"):
        tc.predict_timeline(tc.matmul, a, a, chip=100)
    with pytest.raises(ValueError, match="K extents"):
        tc.predict_timeline(tc.matmul, a, a[:8])


def test_tuning_is_labelled_as_modelled():
    a = create_empty(2048, 1024)
    candidates = [{"tile": (64, 16, 64)}, {"tile": (128, 128, 64)}, {"tile": (7, 7, 7)}]
    tuning = tc.autotune(tc.matmul, a, a.T, candidates=candidates, chip="H100", progress=False)
    *_, slowest, invalid = tuning.trials
    assert slowest.choice == candidates[0] and invalid.choice == candidates[2]
    assert tuning.best.is_modelled and str(tuning.best).endswith("us (modelled)")
    timeline = tc.predict_timeline(tc.matmul, a, a.T, chip="H100")
    assert timeline.time_us == pytest.approx(1e6 * tuning.best.seconds)


def test_image_keeps_the_busy_fraction_of_short_events():
    events = [
        {"ph": "X", "pid": 0, "tid": 0, "cat": "busy", "name": "a<b", "ts": index, "dur": 0.25}
        for index in range(4000)
    ]
    bars = [x for x in ElementTree.fromstring(render_timeline("", events)) if len(x)][4:]
    assert sum(int(bar.get("width")) for bar in bars) == pytest.approx(760 / 4, abs=1)
    assert bars[0][0].text == "a<b"


def test_image_marks_the_end_of_a_truncated_track():
    event = {"ph": "X", "pid": 0, "cat": "busy", "name": "busy"}
    events = [event | {"tid": 0, "ts": 0, "dur": 8000}]
    events += [event | {"tid": 1, "ts": index, "dur": 1} for index in range(4000)]
    *_, last_bar = ElementTree.fromstring(render_timeline("", events))
    assert last_bar[0].text == "not in the trace"
    assert int(last_bar.get("width")) == pytest.approx(760 / 2, abs=1)
