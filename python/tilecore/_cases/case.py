"""The interface of a case, and the check of its results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from tilecore._language.array_kinds import find_array_kind
from tilecore._language.types import get_dtype_name
from tilecore._runtime.arrays import convert, find_namespace

# A baseline with a larger relative error is not computing the same function.
MAX_BASELINE_ERROR = 0.05
# The spacing of the numbers above 1, by result type.
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "int32": 0.0}


class Call(NamedTuple):
    """A call of a TileCore function."""

    function: Callable[..., Any]
    args: Sequence[Any]
    keywords: Mapping[str, Any]


class Sampler(Protocol):
    def __call__(self, *shape: int, dtype: str = "bfloat16") -> Any:
        """Returns a new array of standard normal values."""


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class Case(ABC):
    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def sample_operands(self, sample: Sampler) -> list[Any]: ...

    @abstractmethod
    def make_call(self, *operands: Any) -> Call: ...

    @abstractmethod
    def compute_expected(self, *operands: Any) -> Any:
        """Returns the expected value of `result[get_checked_index()]`, in a wider type."""

    @abstractmethod
    def format_rate(self, seconds: float) -> str: ...

    @abstractmethod
    def shrink(self) -> Self:
        """Returns a similar case that is small enough for the simulator."""

    @abstractmethod
    def get_tolerance(self) -> float:
        """Returns the error allowed beyond the result's rounding, relative to its row's RMS."""

    def get_checked_index(self) -> Any:
        """Returns the index of the rows of the result that are checked."""
        return ...

    def supports_target(self, target: str) -> bool:
        return True

    def bind_torch(self, *tensors: Any) -> Callable[[], Any] | None:
        """Returns PyTorch's call for the same result, if it has one."""
        return None


def _compute_norm(x: Any) -> float:
    return float((x * x).sum() ** 0.5)


class Reference:
    def __init__(self, case: Case, operands: Sequence[Any]) -> None:
        self.case, self.expected = case, case.compute_expected(*operands)
        mean_squares = (self.expected * self.expected).mean(axis=-1, keepdims=True)
        self.row_tolerances = case.get_tolerance() * mean_squares**0.5

    def _select_checked(self, result: Any) -> Any:
        return convert(result[self.case.get_checked_index()], get_dtype_name(self.expected.dtype))

    def compute_error(self, result: Any) -> float:
        """Returns the RMS error of `result`, relative to the RMS of the expected result."""
        errors = self._select_checked(result) - self.expected
        return _compute_norm(errors) / _compute_norm(self.expected)

    def check_baseline(self, result: Any) -> None:
        if not (error := self.compute_error(result)) < MAX_BASELINE_ERROR:
            raise WrongResultError(f"its relative error is {error:.2g}")

    def check(self, result: Any) -> None:
        actual, expected = self._select_checked(result), self.expected
        tolerances = get_epsilon(result) * abs(expected) + self.row_tolerances
        is_wrong = ~(abs(actual - expected) <= tolerances)
        if count := int(is_wrong.sum()):
            first = int(convert(is_wrong.flatten(), "uint8").argmax())
            raise WrongResultError(
                f"{count} of {len(actual.flatten())} elements are wrong; "
                f"{divmod(first, actual.shape[-1])} is {float(actual.flatten()[first]):.6g}, "
                f"expected {float(expected.flatten()[first]):.6g}"
            )


def get_epsilon(array: Any) -> float:
    return _EPSILONS[get_dtype_name(array.dtype)]


def copy_beside(values: Any, prototype: Any) -> Any:
    """Returns the NumPy array `values` in the library and on the device of `prototype`."""
    if find_array_kind(prototype) == "numpy":
        return values
    return find_namespace(prototype).tensor(values, device=prototype.device)


def make_dense(array: Any) -> Any:
    return array.contiguous() if find_array_kind(array) == "torch" else array.copy()


def format_flops(operations: float, seconds: float) -> str:
    return f"{operations / seconds / 1e12:.0f} TFLOP/s"


def format_bandwidth(byte_count: float, seconds: float) -> str:
    return f"{byte_count / seconds / 1e12:.2f} TB/s"


def format_time(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 0.01 else f"{seconds * 1e3:.0f} ms"


def format_row(cells: Sequence[str]) -> str:
    """Returns a row of a Markdown table."""
    return f"| {' | '.join(cells)} |"
