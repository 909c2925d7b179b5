# RUN: %pytest
import numpy as np
import pytest
from support import assert_close, make_random, to_float64

import tilecore as tc


@tc.kernel
def double(x, *, step=16, width=16):
    """Is correct only if `width` equals `step`."""
    out = tc.empty(x.shape, x.dtype)
    for j in tc.tiles(x.shape[0], step):
        tile = x.load(j, (1, width)) * 2
        out.store(j, tile)
    return out


def time_by_step(launch, choice):
    """Returns a fake time that decreases with `step`."""
    launch()
    return 1 / choice.get("step", 16)


def get_step(x, **keywords):
    return double.compile(x, **keywords).mlir.partition("steps = array<i64: ")[2].partition(">")[0]


def test_selects_and_caches_fastest_correct_candidate(capsys):
    x = make_random(200, dtype=np.float32)
    sizes = [(8, 8), (32, 32), (64, 32), (128, 0), (2**21, 64)]
    candidates = [{"step": step, "width": width} for step, width in sizes]
    tuning = tc.autotune(double, x, candidates=candidates, timer=time_by_step)
    assert [trial.choice.get("step") for trial in tuning.trials[:3]] == [32, None, 8]
    error_messages = {trial.choice["step"]: trial.error_message for trial in tuning.trials[3:]}
    assert error_messages[64] == "96 elements of result 0 differ from the untuned result"
    assert (
        "must be positive" in error_messages[128]
        and "steps must be from 1 to" in error_messages[2**21]
    )
    progress = capsys.readouterr().err
    assert "compiled 5/5" in progress and "chose {'step': 32, 'width': 32}" in progress

    assert_close(double(x), 2 * x)
    assert get_step(x) == "32"
    assert get_step(x[:100]) == get_step(x, target="sm_80") == "16"
    assert get_step(x, step=8, width=8) == "8"


def test_best_candidate_is_cached_on_disk(monkeypatch, tmp_path):
    x = make_random(50, dtype=np.float32)
    tc.autotune(
        double, x, candidates=[{"step": 64, "width": 64}], timer=time_by_step, progress=False
    )
    assert get_step(x) == "64"
    monkeypatch.setenv("TILECORE_CACHE_DIR", str(tmp_path))
    assert get_step(x) == "16"


def test_arguments_are_restored():
    @tc.kernel
    def increment(x, *, step=16, by=1):
        for j in tc.tiles(x.shape[0], step):
            x.store(j, x.load(j, (1, step)) + by)

    x = np.arange(2000, 2100, dtype=np.int32)
    candidates = tc.combinations(step=[32, 64], by=[1, 2])
    tuning = tc.autotune(
        increment, x[::2], candidates=candidates, timer=time_by_step, progress=False
    )
    assert tuning.best.choice == {"step": 64, "by": 1}
    assert [trial.choice["by"] for trial in tuning.trials if trial.error_message] == [2, 2]
    assert x.tolist() == list(range(2000, 2100))


def test_matmul():
    a, b = make_random(70, 64), make_random(64, 72)
    candidates = [{"tile": (64, 64, 32), "stages": stages} for stages in (2, 3)]
    tuning = tc.autotune(
        tc.matmul, a, b, target="sm_80", candidates=candidates, progress=False,
        timer=lambda launch, choice: -choice.get("stages", 0),
    )  # fmt: skip
    assert not any(trial.error_message for trial in tuning.trials)
    assert (
        tc.compile(tc.matmul, a, b, target="sm_80").options
        == "aligned=0,1,2 tile=64,64,32 stages=3"
    )
    assert_close(tc.matmul(a, b, target="sm_80"), to_float64(a) @ to_float64(b))


def test_modelled_candidates_of_a_small_problem_are_checked():
    x = make_random(300, dtype=np.float32)
    candidates = [{"step": 64, "width": 32}, {"step": 32, "width": 32}]
    tuning = tc.autotune(double, x, candidates=candidates, progress=False)
    assert [trial.is_modelled for trial in tuning.trials] == [True, True, False]
    assert "differ from the untuned result" in tuning.trials[2].error_message


def test_rejects_invalid_arguments():
    x = make_random(8, dtype=np.float32)
    with pytest.raises(ValueError, match="chip='H100' requires host arrays, and no timer"):
        tc.autotune(double, x, candidates=[{"step": 8}], chip="H100", timer=time_by_step)
    with pytest.raises(TypeError, match="pass candidates="):
        tc.autotune(double, x, timer=time_by_step)
    with pytest.raises(TypeError, match="each of candidates must be a dict"):
        tc.autotune(double, x, candidates=[{"step": print}], timer=time_by_step)
    with pytest.raises(TypeError, match="function must be one of TileCore's"):
        tc.autotune(np.sin, x)


def test_keeps_default_if_speedup_is_within_noise():
    def timer(launch, choice):
        return 0.99 if choice else 1

    x, candidates = make_random(30, dtype=np.float32), [{"step": 32, "width": 32}]
    assert tc.autotune(double, x, candidates=candidates, timer=timer).best.choice == {}


def prefer_any_candidate(launch, choice):
    return 1 if choice else 2


TUNING_KEYWORDS = {"timer": prefer_any_candidate, "progress": False, "target": "sm_80"}


@tc.kernel
def copy_rows(x, out, *, row_count=64):
    for i in tc.tiles(row_count, 16):
        out.store((i, 0), x.load((i, 0), (16, 32)))


@pytest.mark.parametrize(("dtype", "value"), [(np.float32, 1), (np.int32, 127), (np.int32, 0)])
def test_detects_partial_write_to_output_with_expected_values(dtype, value):
    x, out = np.full((2, 64, 32), value, dtype)
    tuning = tc.autotune(copy_rows, x, out, candidates=[{"row_count": 32}], **TUNING_KEYWORDS)
    assert tuning.best.choice == {} and "1024 elements of out" in tuning.trials[1].error_message
    assert (out == value).all()


@tc.kernel
def sum_rows(x, length, *, width=64, rows=8):
    out = tc.empty((8, 1), tc.f32)
    for i in tc.tiles(8, rows):
        out.store((i, 0), x.shrink(1, length).load((i, 0), (rows, width)).sum(1))
    return out


def test_best_candidate_is_keyed_on_scalars_and_keywords():
    x = np.ones((8, 64), np.float32)
    assert tc.autotune(sum_rows, x, 32, candidates=[{"width": 32}], **TUNING_KEYWORDS).best.choice
    assert "8x32xf32" in sum_rows.compile(x, 32, target="sm_80").mlir
    assert (sum_rows(x, 64, target="sm_80") == 64).all()
    assert "8x32xf32" not in sum_rows.compile(x, 32, width=64, target="sm_80").mlir


def test_explicit_keywords_are_not_tuned():
    x, candidates = np.ones((8, 64), np.float32), [{"width": 16}, {"width": 16, "rows": 4}]
    tuning = tc.autotune(sum_rows, x, 16, width=64, candidates=candidates, **TUNING_KEYWORDS)
    assert [trial.choice for trial in tuning.trials] == [{"rows": 4}, {}]

    a, schedule = make_random(16, 16), tc.Schedule(tile=(64, 64, 32))
    candidates = [{"tile": (32, 32, 32), "stages": 2}]
    tc.autotune(tc.matmul, a, a, schedule=schedule, candidates=candidates, **TUNING_KEYWORDS)
    options = tc.compile(tc.matmul, a, a, schedule=schedule, target="sm_80").options
    assert options.endswith(" tile=64,64,32 stages=2")
