# RUN: %pytest
"""Schedules change how a kernel runs, and never its result."""

import re

import numpy as np
import pytest
from support import assert_close, make_random, on_each_family, to_float64

import tilecore as tc

on_tma_targets = pytest.mark.parametrize("target", ["sm_100a", "sm_90a"])


def make_matmul(launch=None, a_load=None, b_load=None, store=None, scheduler=None):
    @tc.kernel
    def matmul(a, b):
        c = tc.empty((a.shape[0], b.shape[1]), tc.f32)
        with tc.launch(**launch or {}):
            for i, j in tc.tiles(c.shape, (128, 64), scheduler=scheduler):
                acc = tc.zeros((128, 64))
                # The K loop has a different trip count in each row of tiles.
                for p in range(0, tc.minimum(a.shape[1], i + 32), 32):
                    x = a.load((i, p), (128, 32), schedule=a_load)
                    acc = tc.mma(x, b.load((p, j), (32, 64), schedule=b_load), acc)
                c.store((i, j), acc, schedule=store)
        return c

    return matmul


def check_matmul(kernel, target):
    a, b = make_random(330, 200), make_random(200, 136)
    is_used = np.arange(200) < np.arange(330)[:, None] // 128 * 128 + 32
    with tc.simulator(strict=True):
        actual = kernel(a, b, target=target)
    assert_close(actual, (to_float64(a) * is_used) @ to_float64(b))
    return tc.compile(kernel, a, b, target=target)


def count_warps(program):
    """Returns the warps in a block of the largest kernel."""
    return max(map(int, re.findall(r"\.reqntid (\d+)", program.assembly))) // 32


@on_tma_targets
@pytest.mark.parametrize("cluster", [1, 2])
def test_replicas_skip_the_slots_of_unequal_tiles(target, cluster):
    program = check_matmul(make_matmul({"replicas": 2, "cluster": cluster}), target)
    assert "bar.arrive" in program.assembly


@on_tma_targets
def test_roles_by_name(target):
    kernel = make_matmul(
        {"warps": 4, "roles": {"writer": tc.Role(warps=4)}},
        a_load=tc.OpSchedule(role="reader"),
        store=tc.OpSchedule(role="writer"),
    )
    program = check_matmul(kernel, target)
    assert "cp.async.bulk.tensor.2d.global" not in program.assembly
    assert count_warps(program) >= 4 + 4 + 1


def test_loads_in_the_compute_role():
    kernel = make_matmul({"warps": 4}, a_load=tc.OpSchedule(role="compute"))
    assert count_warps(check_matmul(kernel, "sm_90a")) == 4


@on_each_family
def test_stages_apply_on_every_target(target):
    kernel = make_matmul(a_load=tc.OpSchedule(stage=-2), b_load=tc.OpSchedule(engine="threads"))
    check_matmul(kernel, target)


@pytest.mark.parametrize("scheduler", ["static", "persistent", "launch_control"])
def test_schedulers(scheduler):
    program = check_matmul(make_matmul(scheduler=scheduler), "sm_100a")
    assert ("clusterlaunchcontrol" in program.assembly) == (scheduler == "launch_control")
    assert ("%nctaid" in program.assembly) == (scheduler == "persistent")


@tc.kernel
def multiply_first_rows(a, b, row_count, out):
    with tc.launch():
        for i, j in tc.tiles((row_count[0], b.shape[1]), (64, 64)):
            out.store((i, j), a.load((i, 0), (64, 32)) @ b.load((0, j), (32, 64)))


@on_each_family
def test_bound_from_device_memory(target):
    a, b = make_random(256, 32), make_random(32, 136)
    for row_count, written_rows in [(-5, 0), (0, 0), (65, 128), (256, 256)]:
        out = np.zeros((256, 136), np.float32)
        multiply_first_rows(a, b, np.array([row_count], np.int32), out, target=target)
        assert_close(out[:written_rows], to_float64(a[:written_rows]) @ to_float64(b))
        assert not out[written_rows:].any()


@on_tma_targets
def test_ping_pong_in_a_built_in_function(target):
    a, b = make_random(300, 136), make_random(136, 200)
    schedule = tc.Schedule(tile=(128, 64, 64), replicas=2)
    actual = tc.matmul(a, b, out_dtype=tc.f32, schedule=schedule, target=target)
    assert_close(actual, to_float64(a) @ to_float64(b))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"scheduler": "dynamic"}, ValueError, "scheduler must be one of"),
        ({"store": {"role": "store"}}, TypeError, "schedule must be a tilecore.OpSchedule"),
        ({"launch": {"roles": {"load": 4}}}, TypeError, "roles must map names to tilecore.Role"),
        ({"store": tc.OpSchedule(stage=1)}, tc.CompileError, "applies only to MMAs"),
        ({"launch": {"replicas": 2}}, tc.CompileError, "gfx1100 has no mbarriers"),
    ],
)
def test_invalid_schedules(keywords, error, message):
    with pytest.raises(error, match=message):
        check_matmul(make_matmul(**keywords), "gfx1100")


@tc.kernel
def multiply_range(a, b, start, stop, *, step, scheduler=None):
    c = tc.empty((a.shape[0], b.shape[0]), tc.f32)
    for i, j in tc.tiles(c.shape, (128, 64), scheduler=scheduler):
        acc = tc.zeros((128, 64))
        for p in range(start, stop, step):
            acc += a.load((i, p), (128, step)) @ b.load((j, p), (64, step)).T
        c.store((i, j), acc)
    return c


@on_tma_targets
@pytest.mark.parametrize(("step", "scheduler"), [(16, None), (32, None), (32, "stream_k")])
def test_merged_iterations_read_only_the_range_of_the_loop(target, step, scheduler):
    a, b = make_random(150, 264), make_random(72, 264)
    for start, stop in [(0, 128), (0, 113), (0, 112), (0, 96), (8, 130), (40, 264), (64, 0)]:
        indices = [p + offset for p in range(start, stop, step) for offset in range(step)]
        with tc.simulator(strict=True):
            actual = multiply_range(
                a, b, start, stop, step=step, scheduler=scheduler, target=target
            )
        assert_close(actual, to_float64(a)[:, indices] @ to_float64(b)[:, indices].T)
