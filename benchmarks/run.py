"""Times TileCore against the best of its baselines, and writes a table and a chart.

Each implementation is captured in a CUDA graph whose calls rotate through copies of the operands,
so that no call hits in L2. The graph's result is checked. The graphs of a case then run in shuffled
rounds, because a GPU's clock depends on its power draw, and the table has the medians.
"""

import argparse
import ast
import contextlib
import dataclasses
import faulthandler
import fnmatch
import functools
import json
import math
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import compile_time
import interfaces
import report
import tilecore as tc
from attention import Attention, FlashExample
from cases import Baseline, Case
from grouped_matmul import GroupedMatmul, WeightGradient, list_grouped_cases
from matmul import BiasGelu, Matmul, SwiGLU, sample_matmuls, sample_shapes
from report import Measurement, Row
from scaled_matmul import Fp8, PackedWeights, Weights, list_packed_cases
from serving import Serving, list_serving_cases, sample_serving_batches
from tilecore._cases.case import Call, Reference, WrongResultError
from tilecore._runtime.call import Launch
from tilecore._runtime.measurement import time_interleaved
from timing import DryRun, Graph, Timer, describe_setup

CASE_CLASSES = {
    cls.__name__: cls
    for cls in (
        Matmul,
        GroupedMatmul,
        WeightGradient,
        SwiGLU,
        Fp8,
        Weights,
        PackedWeights,
        Attention,
        FlashExample,
        Serving,
    )
}
MAX_COPIES = 256
RUNNER_COLUMN = "kernel-run, warm L2"

Operands = Sequence[Tensor]


def list_groups(seed: int) -> dict[str, list[Case]]:
    cubes = [(size,) * 3 for size in (4096, 8192, 1024)]
    shapes = [*cubes, (2048, 28672, 8192), (16, 14336, 4096), (16384, 3072, 768)]
    # As FlashAttention is measured: 16384 tokens of width 2048.
    sweep: list[Case] = [
        Attention(16384 // n, 2048 // head_dim, 2048 // head_dim, n, n, head_dim, causal, bar=1)
        for head_dim in (128, 64, 256)
        for n in (4096, 1024, 16384)
        for causal in (False, True)
    ]
    return {
        "matmul": [Matmul(m, n, k, bar=1) for m, n, k in shapes],
        "unaligned": [Matmul(4096, 50257, 768, bar=1), Matmul(4095, 4097, 4099, bar=1)],
        "tf32": [Matmul(4096, 4096, 4096, dtype="float32", bar=0.95)],
        "gelu": [BiasGelu(16384, 4096, 1024, approximate=form, bar=1) for form in ("none", "tanh")],
        "swiglu": [SwiGLU(4096, 14336, 4096, bar=1.05)],
        "fp8": [
            Fp8(8192, 8192, 8192, bar=1),
            Fp8(8192, 8192, 8192, "block", bar=1),
            Fp8(8192, 8192, 8192, fast=True),
        ],
        "mxfp4": [
            Weights(16, 28672, 8192, bar=3),
            Weights(1, 28672, 8192, bar=3),
            Weights(4096, 14336, 4096, bar=0.75),
        ],
        "packed": list_packed_cases(),
        "grouped": list_grouped_cases(),
        "attention": sweep,
        "variants": [
            Attention(causal=True, softcap=30.0, bar=2.3),
            Attention(causal=True, alibi=True, bar=1.4),
            Attention(causal=True, window=1024, bar=1.4),
            FlashExample(causal=True),
        ],
        "decoding": [Attention(32, 32, 8, 1, 4096, bar=1), Attention(1, 32, 8, 1, 2048, bar=1)],
        "serving": list_serving_cases(),
        "batches": sample_serving_batches(40, seed),
        "drawn": sample_matmuls(40, seed),
        "shapes": sample_shapes(60, seed),
        "compile": [],
    }


def parse_case(text: str) -> Case:
    """Parses a call with literal arguments, such as `Matmul(512, 4096, 4096, order="tn")`."""
    match ast.parse(text, mode="eval").body:
        case ast.Call(ast.Name(name), args, keywords) if name in CASE_CLASSES:
            named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
            case: Case = CASE_CLASSES[name](*map(ast.literal_eval, args), **named)
            return case
    raise ValueError(f"expected a call of one of {', '.join(CASE_CLASSES)}")


def select_cases(patterns: Sequence[str], seed: int) -> dict[str, list[Case]]:
    groups, selected = list_groups(seed), dict[str, list[Case]]()
    for text in patterns or groups:
        if text in groups:
            matches = {text: groups[text]}
        elif "(" in text:
            try:
                matches = {"custom": [parse_case(text)]}
            except (SyntaxError, TypeError, ValueError) as error:
                sys.exit(f"cannot parse the case {text}: {error}")
        else:
            matches = {
                group: matching
                for group, cases in groups.items()
                if (matching := [c for c in cases if fnmatch.fnmatch(c.describe(), f"*{text}*")])
            }
        if not matches:
            sys.exit(f"no case matches '{text}'; the groups are {', '.join(groups)}")
        for group, cases in matches.items():
            selected[group] = list(dict.fromkeys([*selected.get(group, []), *cases]))
    return selected


def parse_schedule(text: str) -> tc.Schedule:
    """Parses `tile=` here, because each function has a different pipeline option for it."""
    tiles = [field for field in text.split() if field.startswith("tile=")]
    others = " ".join(field for field in text.split() if field not in tiles)
    tile = tuple(map(int, tiles[-1].removeprefix("tile=").split(","))) if tiles else None
    return tc.Schedule(tile, options=others or None)


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def release_memory() -> None:
    """Also resets `torch.compile`, which caches only a few shapes of each function."""
    torch.compiler.reset()
    torch.cuda.empty_cache()


def compile_baseline(case: Case, index: int) -> None:
    """Fills the baseline's cache on disk, from another process."""
    case.list_baselines()[index].function(*case.make_operands("cuda"))
    release_memory()


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, groups: dict[str, list[Case]]) -> None:
        self.arguments, self.groups = arguments, groups
        self.device = "cpu" if arguments.simulate else "cuda"
        self.interfaces: list[str] = arguments.routes
        self.columns = ["Python", *["C API"] * ("c" in self.interfaces and not arguments.simulate)]
        self.columns += [RUNNER_COLUMN] * ("kernel-run" in self.interfaces)
        self.columns += ["Tuned"] * arguments.tune
        self.schedules = {f"`{text}`": parse_schedule(text) for text in arguments.options}
        self.columns += self.schedules
        self.rows: list[Row] = []
        self.failed = False

    def list_baselines(self, case: Case) -> dict[int, Baseline]:
        """Returns the enabled baselines, keyed by their index in `case.list_baselines()`."""
        if self.arguments.simulate:
            return {}
        baselines = enumerate(case.list_baselines())
        return {
            index: baseline
            for index, baseline in baselines
            if baseline.name not in self.arguments.without
        }

    def make_call(self, case: Case, operands: Operands, column: str = "Python") -> Call | None:
        call = case.make_call(*operands)
        keywords = (
            case.get_schedule_keywords(self.schedules[column]) if column in self.schedules else {}
        )
        if keywords is None:
            return None
        return call._replace(
            keywords={**call.keywords, **keywords, "target": self.arguments.target}
        )

    def compile(self) -> None:
        """Compiles everything in parallel. A failure recurs, and is reported, when measuring."""
        cases = [case for cases in self.groups.values() for case in cases]
        jobs = {
            (type(case), baseline.name, baseline.compile_key): (case, index)
            for case in cases
            for index, baseline in self.list_baselines(case).items()
            if baseline.compile_key is not None
        }
        workers, context = self.arguments.jobs, multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(workers, context) as pool, ThreadPoolExecutor(workers) as threads:
            # Triton's kernels compile fastest, so they go last.
            for key in sorted(jobs, key=lambda key: key[1] == "Triton"):
                pool.submit(compile_baseline, *jobs[key])
            submitted = set()
            for case in cases:
                operands = case.make_operands(self.device)
                for column in ["Python", *self.schedules]:
                    if call := self.make_call(case, operands, column):
                        launch = interfaces.prepare_launch(call)
                        for job in self.list_compilations(launch):
                            if job not in submitted:
                                submitted.add(job)
                                threads.submit(job[0].build_for, launch.call.device, *job[1:])
                # Meanwhile this process loads the libraries, and cuDNN builds its plans.
                for baseline in self.list_baselines(case).values():
                    if baseline.compile_key is None:
                        with contextlib.suppress(Exception):
                            baseline.function(*operands)
            if any(name != "Triton" for _, name, _ in jobs):
                torch.compile(torch.neg)(torch.ones(8, device=self.device))

    def list_compilations(self, launch: Launch) -> list[tuple[Any, ...]]:
        """Returns the program and the compiler flags of each artifact that timing will load."""
        jobs: list[tuple[Any, ...]] = [(launch.program,)] * ("C API" in self.columns)
        # An error is reported when the case is measured.
        with contextlib.suppress(tc.Error, ValueError):
            launch.bind()
            jobs += [(launch.program, f"--variant={index}") for index in launch.select_variants()]
        return jobs

    def copy_operands(self, case: Case) -> list[Operands]:
        """Returns enough copies of the operands for TileCore's reads to overflow L2 twice."""
        operands = case.make_operands(self.device)
        if self.arguments.simulate:
            return [operands]
        call = case.make_call(*operands)
        read_bytes = sum(
            x.nbytes for x in (*call.args, *call.keywords.values()) if torch.is_tensor(x)
        )
        l2_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
        count = min(math.ceil(2 * l2_bytes / read_bytes), MAX_COPIES)
        return [operands, *([x.clone() for x in operands] for _ in range(count))]

    def capture(self, calls: Sequence[Callable[[], Tensor]]) -> Timer:
        return DryRun(calls[0]) if self.arguments.simulate else Graph(calls)

    def capture_baselines(
        self, case: Case, copies: Sequence[Operands], reference: Reference
    ) -> dict[str, Timer]:
        candidates: dict[str, list[Timer]] = {}
        for name, function, _ in self.list_baselines(case).values():
            try:
                timer = self.capture([functools.partial(function, *x) for x in copies])
                reference.check_baseline(timer.result)
                candidates.setdefault(name, []).append(timer)
            except Exception as error:  # The baselines' exceptions have no common base class.
                log(f"{case.describe()}: dropped {name}: {str(error)[:300]}")
        best = {}
        for name, timers in candidates.items():
            times = time_interleaved(timers, 3) if len(timers) > 1 else [0.0]
            best[name] = timers[times.index(min(times))]
        return best

    def bind(self, case: Case, column: str, operands: Operands) -> Callable[[], Tensor]:
        call = self.make_call(case, operands, column)
        assert call is not None
        return interfaces.bind_c_api(call) if column == "C API" else interfaces.bind_python(call)

    def tune(self, case: Case, call: Call) -> None:
        tuning = tc.autotune(
            call.function,
            *call.args,
            candidates=case.list_candidates(),
            progress=False,
            timer=(lambda launch, choice: 1.0) if self.arguments.simulate else None,
            **call.keywords,
        )
        log(f"{case.describe()}: tuned to {tuning.best.choice or 'the default'}")

    def measure(self, group: str, case: Case) -> Row:
        row, copies = Row(group, case.describe(), case.bar), self.copy_operands(case)
        reference = Reference(case, copies[0])
        baselines = self.capture_baselines(case, copies, reference)
        errors = {name: reference.compute_error(timer.result) for name, timer in baselines.items()}

        def check(result: Tensor) -> float:
            reference.check(result)
            error = reference.compute_error(result)
            if error > 2 * max(errors.values(), default=math.inf):
                raise WrongResultError(f"its error, {error:.2g}, is over twice the baselines'")
            return error

        ours: dict[str, Timer] = {}
        # The untuned columns come first, as every later call uses the tuner's choice.
        for column in self.columns:
            call = self.make_call(case, copies[0], column)
            if call is None or (column == RUNNER_COLUMN and not self.uses_runner(group, case)):
                continue
            try:
                if column == RUNNER_COLUMN:
                    seconds, result = interfaces.time_with_runner(call)
                    row.ours[column] = Measurement(seconds, check(result))
                    continue
                if column == "Tuned":
                    self.tune(case, call)
                timer = self.capture([self.bind(case, column, operands) for operands in copies])
                row.ours[column], ours[column] = Measurement(0, check(timer.result)), timer
            except (tc.Error, WrongResultError) as error:
                self.failed, row.ours[column] = True, None
                log(f"{row.name}, {column}: {str(error)[:2000]}")

        row.baselines = {name: Measurement(0, error) for name, error in errors.items()}
        timers = baselines | ours
        times = time_interleaved(list(timers.values()), self.arguments.turns)
        for name, seconds in zip(timers, times, strict=True):
            if measurement := row.baselines.get(name) or row.ours[name]:
                measurement.seconds = seconds
        row.rate = (
            case.format_rate(measurement.seconds) if (measurement := row.ours["Python"]) else ""
        )
        return row

    def uses_runner(self, group: str, case: Case) -> bool:
        """`kernel-run` takes seconds to start, so it runs only each group's first case."""
        return group == "custom" or case == self.groups[group][0]

    def describe(self) -> str:
        if self.arguments.simulate:
            return f"A dry run on the simulator, for {self.arguments.target}: not a GPU's speeds"
        return describe_setup()

    def add(self, row: Row) -> None:
        self.rows.append(row)
        print(report.format_cells(row, self.columns), flush=True)

    def run(self) -> None:
        arguments, start = self.arguments, time.perf_counter()
        self.compile()
        log(f"compiled in {time.perf_counter() - start:.0f} s")
        header = (
            f"{self.describe()}. Medians of {arguments.turns} rounds; seed {arguments.seed}.\n\n"
        )
        print(header := header + report.format_header(self.columns), flush=True)
        try:
            for group, cases in self.groups.items():
                for case in cases:
                    # A kernel that hangs can only be stopped with the process.
                    faulthandler.dump_traceback_later(arguments.timeout, exit=True)
                    self.add(self.measure(group, case))
                    release_memory()
            faulthandler.cancel_dump_traceback_later()
            if "compile" in self.groups:
                for measure in (compile_time.measure_matmul, compile_time.measure_attention):
                    self.add(measure(self.find_target(), arguments.turns))
        finally:
            self.write(header)
        log(f"wrote {arguments.output} after {time.perf_counter() - start:.0f} s")

    def find_target(self) -> str:
        x = torch.zeros(8, 8, dtype=torch.bfloat16, device=self.device)
        return interfaces.prepare_launch(
            Call(tc.matmul, (x, x), {"target": self.arguments.target})
        ).program.target

    def write(self, header: str) -> None:
        output_directory: Path = self.arguments.output
        print(summary := "\n" + report.summarize_random_shapes(self.rows, self.columns))
        lines = [header, *(report.format_cells(row, self.columns) for row in self.rows), summary]
        (output_directory / "table.md").write_text("\n".join(lines).strip() + "\n", "utf-8")
        (output_directory / "chart.svg").write_bytes(
            report.render_chart(self.rows, self.describe())
        )
        rows = [dataclasses.asdict(row) for row in self.rows]
        (output_directory / "results.json").write_text(json.dumps(rows, indent=1))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        help=f"a group ({', '.join(list_groups(0))}), part of a case's name, or a case of your "
        "own, such as 'Matmul(512, 4096, 4096, \"tn\")'; by default all groups",
    )
    add("--target", choices=tc.targets, help="by default the GPU's own")
    add("--simulate", action="store_true", help="a dry run of small cases, with no GPU or baseline")
    add("--tune", action="store_true", help="add a column of autotuned results")
    add(
        "--options",
        action="append",
        default=[],
        help='pipeline options, such as "tile=128,128,64 stages=3"; each adds a column',
    )
    add(
        "--routes",
        nargs="*",
        choices=["c", "kernel-run"],
        default=["c", "kernel-run"],
        help="the interfaces to time in addition to Python; by default both",
    )
    add(
        "--without",
        nargs="+",
        default=[],
        metavar="BASELINE",
        help="such as Triton or torch.compile",
    )
    add("--seed", type=int, default=random.randrange(10**6), help="by default a fresh one")
    add("--turns", type=int, default=15, help="the number of timing rounds")
    add(
        "--jobs",
        type=int,
        default=min(len(os.sched_getaffinity(0)), 16),
        help="parallel compilations",
    )
    add("--timeout", type=float, default=120, help="seconds for one case")
    add("--output", type=Path, default=Path("build/benchmark"), help="the output directory")
    arguments = parser.parse_args()
    if min(arguments.turns, arguments.jobs) < 1:
        parser.error("--turns and --jobs must be at least 1")
    for interface, file in (("c", interfaces.RUNTIME), ("kernel-run", interfaces.RUNNER)):
        if interface in arguments.routes and not file.exists():
            parser.error(f"{file} is missing; build it, or leave {interface} out of --routes")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    groups = select_cases(arguments.cases, arguments.seed)
    if arguments.simulate:
        arguments.target, arguments.turns = arguments.target or "sm_90a", 1
        for group, cases in groups.items():
            groups[group] = list(dict.fromkeys(case.shrink() for case in cases))
    elif not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU; --simulate does a dry run without one")
    else:
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())
    arguments.output.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(arguments.seed)
    with tempfile.TemporaryDirectory() as cache:
        # An earlier tuning must not be measured as the default. Each worker is one compiler.
        os.environ.update(TILECORE_CACHE_DIR=cache, TORCHINDUCTOR_COMPILE_THREADS="1")
        try:
            benchmark = Benchmark(arguments, groups)
            benchmark.run()
        except (tc.Error, TypeError, ValueError) as error:
            sys.exit(str(error))
    return int(benchmark.failed)


if __name__ == "__main__":
    sys.exit(main())
