"""Runs cases on the GPU. This is the part of the self-test that is in the worker process."""

import functools
import importlib
import importlib.util
import json
import math
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tilecore import _native, _tools
from tilecore._cases.case import Call, Case, Reference, get_epsilon
from tilecore._cases.matmul import Matmul
from tilecore._errors import DeviceError
from tilecore._language.types import get_dtype_name
from tilecore._runtime import dispatch
from tilecore._runtime.arrays import convert
from tilecore._runtime.devices import Device, MemoryLocation, choose_device
from tilecore._runtime.measurement import time_batch, time_interleaved

_ROUND_COUNT = 5
# Any GPU multiplies these in well under a millisecond. An emulator takes far longer.
_SPEED_PROBE, _MAX_PROBE_SECONDS = Matmul(512, 512, 512), 0.02


@dataclass(frozen=True)
class Settings:
    ordinal: int
    vendor: str | None
    """"cuda" or "rocm"; None tries both."""
    target: str | None
    uses_torch: bool


@dataclass
class Outcome:
    case: Case
    relative_error: float | None = None
    seconds: float | None = None
    torch_seconds: float | None = None
    torch_note: str = ""
    """Why there is no `torch_seconds`."""
    error_message: str = ""
    """Empty if the case passed."""
    launch_cases: list[Path] = field(default_factory=list)


def _sample_operands(case: Case) -> list[Any]:
    """Returns the same NumPy arrays in every process."""
    generator = np.random.default_rng(0)

    def sample(*shape: int, dtype: str = "bfloat16") -> Any:
        return convert(generator.standard_normal(shape, np.float32), dtype)

    return case.sample_operands(sample)


class _StagedCall:
    """A call on NumPy arrays, which are copied to the GPU once."""

    def __init__(self, call: Call, device: Device) -> None:
        request = dispatch.describe_call(call.function, tuple(call.args), dict(call.keywords))
        self._launch = dispatch.prepare_on(device, request)
        self._launch.bind()
        self._staged = self._launch.stage()
        self.enqueue = functools.partial(self._launch.executable.call_staged, self._staged)

    def compute_result(self) -> Any:
        self.enqueue()
        self._staged.copy_to_host()
        return self._launch.finish()


def _find_gpu(settings: Settings) -> tuple[MemoryLocation, Device]:
    error_messages = []
    for vendor in [settings.vendor] if settings.vendor else ["cuda", "rocm"]:
        location = MemoryLocation(vendor, settings.ordinal)
        try:
            return location, choose_device(location, settings.target)
        except (DeviceError, ValueError) as error:
            error_messages.append(str(error))
    raise DeviceError("\n".join(["found no usable GPU:", *error_messages]))


def _summarize_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]


class Tester:
    def __init__(self, settings: Settings) -> None:
        self.torch: Any = None
        self.torch_note = "not used" if not settings.uses_torch else "not installed"
        # PyTorch comes first, as its wheels for ROCm contain the HIP runtime.
        if settings.uses_torch and importlib.util.find_spec("torch"):
            try:
                self.torch = importlib.import_module("torch")
            except Exception as error:  # A broken installation raises any type.
                self.torch_note = f"not importable ({_summarize_error(error)})"
        self.location, self.device = _find_gpu(settings)
        self.torch_device = self._select_torch_device() if self.torch else None

    def _select_torch_device(self) -> str | None:
        torch = self.torch
        has_vendor = torch.version.hip if self.location.kind == "rocm" else torch.version.cuda
        if not has_vendor or not torch.cuda.is_available():
            self.torch_note = f"{torch.__version__}, which cannot use this GPU"
            return None
        self.torch_note = str(torch.__version__)
        torch.cuda.set_device(self.location.ordinal)
        torch.set_float32_matmul_precision("high")
        return "cuda"

    def describe_setup(self) -> dict[str, str]:
        gpu, kind = self.device.processor, self.location.kind
        setup = {
            "GPU": f"{gpu.name} ({self.location}), {gpu.multiprocessor_count} multiprocessors",
            "Target": self.device.target,
            "Driver": f"{'HIP' if kind == 'rocm' else 'CUDA'} {gpu.driver_version}",
        }
        if kind == "cuda":
            setup["ptxas"] = _tools.find_ptxas(gpu.driver_version) or "none; the driver assembles"
        python = f"{platform.python_version()} on {platform.platform()}"
        return setup | {"PyTorch": self.torch_note, "NumPy": np.__version__, "Python": python}

    def is_fast(self) -> bool:
        """Whether the GPU can run the full sizes, which one that is emulated cannot."""
        call = _StagedCall(_SPEED_PROBE.make_call(*_sample_operands(_SPEED_PROBE)), self.device)
        for _ in range(3):
            start = time.perf_counter()
            call.enqueue()
            self.device.processor.synchronize(0)
            if time.perf_counter() - start < _MAX_PROBE_SECONDS:
                return True
        return False

    def run_case(self, case: Case, is_timed: bool) -> Outcome:
        operands = _sample_operands(case)
        call = _StagedCall(case.make_call(*operands), self.device)
        result, reference = call.compute_result(), Reference(case, operands)
        reference.check(result)
        outcome = Outcome(case, reference.compute_error(result))
        if not is_timed:
            return outcome
        timed_calls = [call.enqueue]
        if self.torch_device:
            timed_calls += self._bind_torch(outcome, operands, reference)
        timers = [functools.partial(time_batch, self.device.processor, 0, x) for x in timed_calls]
        outcome.seconds, *torch_seconds = time_interleaved(timers, _ROUND_COUNT)
        outcome.torch_seconds = torch_seconds[0] if torch_seconds else None
        # Launches that overlap, or reuse workspace, can fail where a single one does not.
        reference.check(call.compute_result())
        return outcome

    def _to_tensor(self, array: Any) -> Any:
        """Keeps the strides. `from_numpy` does not take the types of ml_dtypes."""
        bits = self.torch.from_numpy(array.copy("K").view(f"int{8 * array.itemsize}"))
        return bits.to(self.torch_device).view(getattr(self.torch, array.dtype.name))

    def _to_numpy(self, tensor: Any) -> Any:
        return convert(tensor.float().cpu().numpy(), get_dtype_name(tensor.dtype))

    def _bind_torch(
        self, outcome: Outcome, operands: Sequence[Any], reference: Reference
    ) -> list[Any]:
        """Checks our call on PyTorch's tensors, and returns PyTorch's own if that works."""
        try:
            tensors = list(map(self._to_tensor, operands))
            function, args, keywords = outcome.case.make_call(*tensors)
        except (AttributeError, RuntimeError) as error:
            outcome.torch_note = _summarize_error(error)
            return []
        # The first call runs in Python, the second is replayed, and the fourth has a plan.
        results = [function(*args, **keywords, target=self.device.target) for _ in range(4)]
        for result in results[::3]:
            reference.check(self._to_numpy(result))
        try:
            baseline: Callable[[], Any] | None = outcome.case.bind_torch(*tensors)
            if baseline is None:
                outcome.torch_note = "no equivalent"
                return []
            reference.check_baseline(self._to_numpy(baseline()))
        except Exception as error:  # PyTorch's exceptions have no common base class.
            outcome.torch_note = _summarize_error(error)
            return []
        return [baseline]

    def record_case(self, case: Case, directory: Path) -> None:
        """Runs `case` once more, and saves each launch in `directory` before it starts."""
        processor = _native.Processor.open_gpu(self.device.target, self.location.ordinal)
        processor.record_launches(str(directory))
        operands = _sample_operands(case)
        call = _StagedCall(case.make_call(*operands), self.device._replace(processor=processor))
        result, reference = call.compute_result(), Reference(case, operands)
        _store_expected(list_launch_cases(directory), result, reference)
        reference.check(result)


def list_launch_cases(directory: Path) -> list[Path]:
    """Returns the `launch.json` files that `record_case` wrote, in the order of the launches."""
    paths = directory.glob("*/launch.json")
    return sorted(paths, key=lambda path: int(path.parent.name.partition("-")[0]))


def _store_expected(launch_cases: Sequence[Path], result: Any, reference: Reference) -> None:
    """Makes the last launch that writes `result` expect the reference's values.

    Elements that the reference does not compute are expected as the GPU gave them.
    """
    expected = result.astype(np.float32)
    expected[reference.case.get_checked_index()] = reference.expected
    for path in reversed(launch_cases):
        launch = json.loads(path.read_text())
        checks = launch.get("check", [])
        for check in checks if isinstance(checks, list) else [checks]:
            if check["buffer"] == "result0":
                file = path.parent / check["expected"]
                values = np.load(file)
                values[len(values) - math.prod(result.shape) :] = expected.flatten()
                np.save(file, values)
                check.update(atol=float(reference.row_tolerances.max()), rtol=get_epsilon(result))
                path.write_text(json.dumps(launch, indent=2))
                return
