"""Compares the simulator's timing model with a Hopper GPU, or models Blackwell's baselines.

With `--recorded` it needs no GPU, and compares with the measurements in recorded_times.toml.
The rows of FlashAttention-4 and QuACK appear if `flash-attn-4` and `quack-kernels` are installed.
"""

import argparse
import contextlib
import fnmatch
import functools
import importlib
import importlib.util
import itertools
import json
import multiprocessing
import operator
import random
import statistics
import subprocess
import sys
import tempfile
import tomllib
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
import triton
import triton.language as tl
from torch import Tensor

import flash_attention_4
import quack_matmul
import run
import tilecore as tc
import tilecore.triton
import triton_attention
import triton_matmul
from attention import Attention
from cases import Case
from cute_launch_case import MULTIPROCESSORS
from flash_attention_4 import Problem
from interfaces import RUNNER
from matmul import Matmul, SwiGLU, sample_matmuls
from scaled_matmul import Fp8, Weights
from tilecore._cases.case import format_row
from timing import Graph

# As FlashAttention-4 is measured: 32768 tokens of width 2048.
ATTENTION_PROBLEMS = [
    Problem(4, 2048 // head_dim, 8192, head_dim, causal)
    for head_dim in (128, 64)
    for causal in (False, True)
]
TILES = [(128, 256, 64), (256, 128, 64), (128, 192, 64), (128, 128, 64), (64, 128, 64)]
# A schedule within this factor of the fastest counts as a right choice.
SELECTION_TOLERANCE = 1.05
MAX_MULTIPROCESSORS = 256
RECORDED_TIMES = Path(__file__).with_name("recorded_times.toml")


class Prediction(NamedTuple):
    time_us: float
    cycles: float
    tensor_core_utilization: float
    limiting_unit: str


class Measurement(NamedTuple):
    time_us: float
    cycles: float


class Kernel(NamedTuple):
    """Kernels with equal `schedule_group` compute the same, with different schedules."""

    name: str
    make_operands: Callable[[str], Sequence[Tensor]]
    call: Callable[..., Any]
    predict: Callable[[str], Prediction]
    """Takes the name of a chip."""
    schedule_group: str | None = None
    producer: str = "TileCore"


class Row(NamedTuple):
    kernel: Kernel
    measured: Measurement
    modelled: Prediction


def _to_prediction(timeline: Any) -> Prediction:
    return Prediction(*(getattr(timeline, name) for name in Prediction._fields))


def describe_tilecore(case: Case, tile: tuple[int, int, int] | None = None) -> Kernel:
    keywords = {"schedule": tc.Schedule(tile)} if tile else {}

    def call(*operands: Tensor) -> Any:
        function, args, case_keywords = case.make_call(*operands)
        return function(*args, **case_keywords, **keywords)

    def predict(chip: str) -> Prediction:
        function, args, case_keywords = case.make_call(*case.make_operands("meta"))
        timeline = tc.predict_timeline(function, *args, chip=chip, **case_keywords, **keywords)
        return _to_prediction(timeline)

    if tile is None:
        return Kernel(case.describe(), case.make_operands, call, predict)
    name = f"{case.describe()}, tile {'x'.join(map(str, tile))}"
    return Kernel(name, case.make_operands, call, predict, case.describe())


def describe_triton(
    name: str,
    make_operands: Callable[[str], Sequence[Tensor]],
    call: Callable[..., Any],
    schedule_group: str | None = None,
) -> Kernel:
    def predict(chip: str) -> Prediction:
        timelines = []

        def bind_grid(kernel: Any, grid: Any) -> Callable[..., None]:
            model = functools.partial(tilecore.triton.predict_timeline, kernel, grid, chip=chip)
            return lambda *args, **keywords: timelines.append(model(*args, **keywords))

        count = MULTIPROCESSORS["sm_90a" if chip[0] == "H" else "sm_100a"]
        properties = types.SimpleNamespace(multi_processor_count=count)
        with (
            mock.patch.object(triton.JITFunction, "__getitem__", bind_grid),
            mock.patch.object(torch.cuda, "get_device_properties", lambda _: properties),
        ):
            call(*make_operands("meta"))
        return _to_prediction(*timelines)

    producer = f"Triton {triton.__version__}"
    return Kernel(f"Triton {name}", make_operands, call, predict, schedule_group, producer)


def _describe_problem(problem: Problem) -> str:
    sizes = problem.batch, problem.heads, problem.length, problem.head_dim
    return f"attention {'x'.join(map(str, sizes))}{', causal' * problem.causal}"


def _sample_attention_operands(shape: Sequence[int], device: str) -> list[Tensor]:
    return [torch.randn(shape, dtype=torch.bfloat16, device=device) for _ in "qkv"]


def describe_triton_attention(problem: Problem) -> Kernel:
    shape = problem.batch, problem.heads, problem.length, problem.head_dim
    return describe_triton(
        _describe_problem(problem),
        functools.partial(_sample_attention_operands, shape),
        functools.partial(triton_attention.run_attention, causal=problem.causal),
    )


def describe_triton_matmul(case: Matmul, config: triton_matmul.Config) -> Kernel:
    def call(a: Tensor, b: Tensor) -> Tensor:
        triton_matmul.run_tma(config, a, b, c := a.new_empty(case.m, case.n))
        return c

    name = f"{case.describe()}, tile {config.m}x{config.n}x{config.k}, {config.stages} stages"
    return describe_triton(name, case.make_operands, call, f"Triton {case.describe()}")


def predict_launch_case(path: Path, chip: str) -> Prediction:
    trace = path.with_name("timeline.json")
    command = [RUNNER, path, "--timeline", trace, f"--chip={chip}"]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return _to_prediction(types.SimpleNamespace(**json.loads(trace.read_text())["metadata"]))


def describe_flash_attention(problem: Problem, directory: Path) -> Kernel:
    """Its launch case is written below `directory`."""

    def call(*operands: Tensor) -> Any:
        function = importlib.import_module("flash_attn.cute").flash_attn_func
        result = function(*operands, causal=problem.causal)
        return result[0] if isinstance(result, tuple) else result

    @functools.cache
    def write_launch_case(target: str) -> Path:
        sizes = "x".join(map(str, problem.shape))
        name = f"fa4_{target}_{sizes}{'_causal' * problem.causal}"
        return flash_attention_4.write_launch_case(problem, target, directory / name)

    def predict(chip: str) -> Prediction:
        target = "sm_90a" if chip[0] == "H" else "sm_100a"
        return predict_launch_case(write_launch_case(target), chip)

    name = f"FlashAttention-4 {_describe_problem(problem)}"
    make_operands = functools.partial(_sample_attention_operands, problem.shape)
    return Kernel(name, make_operands, call, predict, producer="FlashAttention-4")


def list_attention_baselines(directory: Path) -> Iterator[Kernel]:
    for problem in ATTENTION_PROBLEMS:
        if importlib.util.find_spec("flash_attn"):
            yield describe_flash_attention(problem, directory)
        yield describe_triton_attention(problem)


def list_schedules(matmul: Matmul) -> Iterator[Kernel]:
    yield from (describe_tilecore(matmul, tile) for tile in TILES)
    yield from (describe_triton_matmul(matmul, config) for config in triton_matmul.TMA_CONFIGS)


def list_attention_kernels(batch: int, heads: int, length: int) -> Iterator[Kernel]:
    for head_dim, causal in itertools.product((64, 128, 256), (False, True)):
        yield describe_tilecore(Attention(batch, heads, heads, length, length, head_dim, causal))
        if head_dim < 256:
            yield describe_triton_attention(Problem(batch, heads, length, head_dim, causal))


def list_fitted_kernels(directory: Path) -> Iterator[Kernel]:
    """Yields the kernels to which the entries marked `fitted` in the H200's table were fitted."""
    sizes = [(768,) * 3, (12288, 2048, 512), (8, 8192, 8192), (2047, 2049, 2051), (384, 384, 8192)]
    cases: list[Case] = [*itertools.starmap(Matmul, sizes), *sample_matmuls(8, seed=2)]
    cases += [SwiGLU(2048, 4096, 2048), Fp8(4096, 4096, 4096), Fp8(4096, 4096, 4096, "block")]
    cases += [Weights(8, 14336, 4096), Weights(1024, 8192, 4096)]
    cases += [Attention(16, 32, 8, 1, 2048), Attention(2, 32, 8, 1, 1024)]
    for variant in ({"softcap": 30.0}, {"alibi": True}, {"window": 512}):
        cases.append(Attention(4, 16, 16, 2048, 2048, causal=True, **variant))
    groups = run.list_groups(seed=1)
    names = "matmul", "unaligned", "swiglu", "fp8", "mxfp4", "attention", "variants", "decoding"
    for name in names:
        cases += groups[name]
    yield from map(describe_tilecore, cases + groups["drawn"][:10])
    yield from list_attention_kernels(4, 16, 2048)
    yield from list_attention_baselines(directory)
    sizes = [(size, size, size) for size in (512, 2304, 3072, 6144)]
    sizes += [(128, 12288, 4096), (256, 8192, 8192), (8192, 4096, 1024)]
    # Their tiles are mostly out of bounds.
    sizes += [(64, 6144, 6144), (96, 10240, 3072), (32, 5120, 7168), (7168, 80, 2048)]
    for m, n, k in sizes:
        yield from list_schedules(Matmul(m, n, k))


def sample_schedules(seed: int) -> Iterator[Kernel]:
    """Yields the schedules of ten matmuls of log-uniform sizes."""
    generator = random.Random(seed)
    for _ in range(10):
        m, n, k = (64 * round(2 ** generator.uniform(low, 7.3)) for low in (0, 4, 3))
        yield from list_schedules(Matmul(m, n, k))


def list_fitted_h100_kernels() -> Iterator[Kernel]:
    """Yields the kernels to which the entries that the H100 does not share were fitted."""
    for seed in (109, 110):
        yield from sample_schedules(seed)
    cases = (case for seed in (109, 110, 201, 202, 203) for case in sample_matmuls(12, seed))
    yield from map(describe_tilecore, dict.fromkeys(cases))


def list_held_out_kernels(directory: Path) -> Iterator[Kernel]:
    """Yields kernels that influenced neither the model's form nor an entry of Hopper's tables."""
    cases: list[Case] = [*sample_matmuls(12, seed=111), SwiGLU(2816, 5376, 1792)]
    cases += [Fp8(4608, 3584, 5120), Fp8(4608, 3584, 5120, "block")]
    cases += [Weights(12, 12288, 5120), Weights(896, 6144, 4608)]
    cases += [Attention(22, 32, 8, 1, 3072), Attention(5, 32, 8, 1, 2816)]
    for variant in ({"alibi": True}, {"window": 768}):
        cases.append(Attention(2, 22, 22, 4608, 4608, causal=True, **variant))
    yield from map(describe_tilecore, cases)
    yield from list_attention_kernels(2, 22, 4608)
    if importlib.util.find_spec("flash_attn"):
        for head_dim, causal in itertools.product((64, 128), (False, True)):
            for batch, heads, length in [(2, 22, 4608), (7, 10, 2816)]:
                problem = Problem(batch, heads, length, head_dim, causal)
                yield describe_flash_attention(problem, directory)
    yield from sample_schedules(seed=111)


def list_kernels(arguments: argparse.Namespace) -> list[Kernel]:
    kernels = {
        "fitted": list_fitted_kernels(arguments.launch_cases),
        "fitted-h100": list_fitted_h100_kernels(),
        "held-out": list_held_out_kernels(arguments.launch_cases),
        "blackwell": list_attention_baselines(arguments.launch_cases),
    }[arguments.set]
    return [kernel for kernel in kernels if fnmatch.fnmatch(kernel.name, f"*{arguments.only}*")]


@triton.jit
def _read_clocks(clocks: tl.tensor) -> None:
    """Stores the cycle counter and the time in ns of each multiprocessor that runs a block."""
    zero = tl.zeros((1,), tl.int32)
    index = tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r,r", [zero], tl.int32, False, 1)
    clock = tl.inline_asm_elementwise("mov.u64 $0, %clock64;", "=l,r", [zero], tl.int64, False, 1)
    ns = tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l,r", [zero], tl.int64, False, 1)
    tl.store(clocks + 2 * index, clock)
    tl.store(clocks + 2 * index + 1, ns)


def capture_kernel(kernel: Kernel) -> Graph:
    """Returns a graph whose calls start with cold caches."""
    operands = kernel.make_operands("cuda")
    cache_bytes = torch.cuda.get_device_properties().L2_cache_size
    copy_count = min(2 * cache_bytes // sum(x.nbytes for x in operands) + 2, run.MAX_COPIES)
    copies = [operands] + [[x.clone() for x in operands] for _ in range(copy_count - 1)]
    return Graph([functools.partial(kernel.call, *copy) for copy in copies])


def measure_interleaved(kernels: Sequence[Kernel], round_count: int) -> Iterator[Measurement]:
    """Yields the medians for one call. Rounds are shuffled, as the clock follows the power draw."""
    graphs = list(map(capture_kernel, kernels))
    shape = len(graphs), round_count, 2, MAX_MULTIPROCESSORS, 2
    clocks = torch.zeros(shape, dtype=torch.int64, device="cuda")
    for round_index in range(round_count):
        for index in random.sample(range(len(graphs)), len(graphs)):
            start, stop = clocks[index, round_index]
            _read_clocks[(MAX_MULTIPROCESSORS,)](start)
            graphs[index].graph.replay()
            _read_clocks[(MAX_MULTIPROCESSORS,)](stop)
    for graph, readings in zip(graphs, clocks.cpu(), strict=True):
        was_read = (readings > 0).all(dim=3).all(dim=1)
        cycles, ns = (readings[:, 1] - readings[:, 0])[was_read].median(0).values / graph.count
        yield Measurement(float(ns) / 1000, float(cycles))


def predict_kernel(
    arguments: argparse.Namespace, chip: str, index: int, measurement: Measurement
) -> Prediction:
    """Returns the cycles at the measured clock, and the time at the model's own clock."""
    kernel = list_kernels(arguments)[index]
    clock_ghz = measurement.cycles / measurement.time_us / 1000
    return kernel.predict(chip)._replace(cycles=kernel.predict(f"{chip}@{clock_ghz}").cycles)


def compute_error(row: Row, field: str) -> float:
    """Returns the model's relative error in `field`, which is a field of `Measurement`."""
    return float(getattr(row.modelled, field) / getattr(row.measured, field) - 1)


def print_rows(rows: Sequence[Row]) -> None:
    titles = ["Kernel", "GHz", "Cycles", "Modelled", "Error", "Error in time", "Modelled limit"]
    print(format_row(titles), "|---|--:|--:|--:|--:|--:|---|", sep="\n")
    for row in rows:
        time_us, cycles = row.measured
        cells = [f"{cycles / time_us / 1000:.2f}", f"{cycles:.0f}", f"{row.modelled.cycles:.0f}"]
        cells += [f"{compute_error(row, field):+.1%}" for field in ("cycles", "time_us")]
        print(format_row([row.kernel.name, *cells, row.modelled.limiting_unit]))


def print_error_summary(rows: Sequence[Row]) -> None:
    titles = ["Kernels", "Count", "Mean error in cycles", "Worst", "Mean error in time", "Worst"]
    print(format_row(titles), "|---|--:|--:|--:|--:|--:|", sep="\n")
    subsets: dict[str, list[Row]] = {}
    for row in rows:
        subsets.setdefault(row.kernel.producer, []).append(row)
    for name, subset in [*subsets.items(), ("All", rows)]:
        cells = [name, str(len(subset))]
        for field in ("cycles", "time_us"):
            errors = [abs(compute_error(row, field)) for row in subset]
            cells += [f"{statistics.mean(errors):.1%}", f"{max(errors):.1%}"]
        print(format_row(cells))


def print_schedule_selection(rows: Sequence[Row]) -> None:
    schedules: dict[str, list[Row]] = {}
    for row in rows:
        if row.kernel.schedule_group:
            schedules.setdefault(row.kernel.schedule_group, []).append(row)
    for field in Measurement._fields:
        get_cost = operator.attrgetter(field)
        right_count = 0
        for group in schedules.values():
            chosen = min(group, key=lambda row: get_cost(row.modelled))
            best_cost = min(get_cost(row.measured) for row in group)
            right_count += get_cost(chosen.measured) <= SELECTION_TOLERANCE * best_cost
        print(f"{field}: the model's schedule is within 5% in {right_count} of {len(schedules)}.")


def read_measurements(set_name: str, kernels: Sequence[Kernel]) -> tuple[str, list[Measurement]]:
    """Returns the recorded chip's name, and the measurement of each of `kernels`."""
    recording = tomllib.loads(RECORDED_TIMES.read_text())
    if set_name not in recording:
        sys.exit(f"{RECORDED_TIMES} has no measurements of the set '{set_name}'")
    if triton.__version__ != recording["triton_version"]:
        warnings.warn(
            f"the recorded times are of Triton {recording['triton_version']}'s kernels, "
            f"but the model runs those of Triton {triton.__version__}",
            stacklevel=1,
        )
    ((chip, table),) = recording[set_name].items()
    if missing := [kernel.name for kernel in kernels if kernel.name not in table]:
        sys.exit(f"{RECORDED_TIMES} has no measurement of '{missing[0]}'")
    return chip, [Measurement(*table[kernel.name]) for kernel in kernels]


def measure_kernels(kernels: Sequence[Kernel], round_count: int) -> tuple[str, list[Measurement]]:
    """Returns the GPU's chip name, and the measurement of each of `kernels`."""
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    chip = next((chip for chip in ("H100", "H200") if chip in device), None)
    if chip is None:
        sys.exit(f"without --recorded, an H100 or an H200 is required, but found {device}")
    torch.cuda.set_stream(torch.cuda.Stream())
    measurements: list[Measurement] = []
    for _, group in itertools.groupby(kernels, lambda kernel: kernel.schedule_group or kernel.name):
        measurements += measure_interleaved(list(group), round_count)
        run.release_memory()
    return chip, measurements


def compare_with_gpu(arguments: argparse.Namespace) -> None:
    if not (kernels := list_kernels(arguments)):
        sys.exit(f"no kernel matches '{arguments.only}'")
    if arguments.recorded:
        chip, measurements = read_measurements(arguments.set, kernels)
    else:
        chip, measurements = measure_kernels(kernels, arguments.rounds)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        predict = functools.partial(predict_kernel, arguments, chip)
        predictions = list(pool.map(predict, itertools.count(), measurements))
    rows = list(map(Row, kernels, measurements, predictions))
    print(chip)
    for print_section in (print_rows, print_error_summary, print_schedule_selection):
        print()
        print_section(rows)


def print_blackwell_baselines(arguments: argparse.Namespace) -> None:
    def print_row(name: str, prediction: Prediction) -> None:
        time_us, _, utilization, unit = prediction
        print(format_row([name, f"{time_us:.1f}", f"{utilization:.1%}", unit]), flush=True)

    print(format_row(["Modelled on a B200", "µs", "Tensor core utilization", "Limit"]))
    print("|---|--:|--:|---|")
    for kernel in list_kernels(arguments):
        print_row(kernel.name, kernel.predict("B200"))
    for format_name, size in itertools.product(quack_matmul.FORMATS, (4096, 8192)):
        name = f"QuACK {format_name} matmul {size}x{size}x{size}"
        if importlib.util.find_spec("quack") and fnmatch.fnmatch(name, f"*{arguments.only}*"):
            predictions = {}
            for configuration in quack_matmul.CONFIGURATIONS:
                case_name = "_".join(map(str, ["quack", format_name, size, *configuration]))
                directory = arguments.launch_cases / case_name
                path = quack_matmul.write_launch_case(size, format_name, configuration, directory)
                predictions[configuration] = predict_launch_case(path, "B200")
            best = min(predictions, key=lambda key: predictions[key].time_us)
            for configuration, prediction in predictions.items():
                print_row(
                    f"{name}, {configuration}{', best' * (configuration == best)}", prediction
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["fitted", "fitted-h100", "held-out", "blackwell"])
    parser.add_argument("--only", default="", metavar="PATTERN", help="part of a row's name")
    parser.add_argument("--recorded", action="store_true", help=f"use {RECORDED_TIMES.name}")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--launch-cases", type=Path, help="keep the baselines' in this directory")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if arguments.launch_cases is None:
            arguments.launch_cases = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (print_blackwell_baselines if arguments.set == "blackwell" else compare_with_gpu)(arguments)


if __name__ == "__main__":
    main()
