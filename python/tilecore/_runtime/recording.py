"""Records a call for the native fast path, by preparing it once more on symbolic sizes.

The recording has every comparison that Python made of a size, a stride, an alignment or an integer
argument. It therefore serves exactly the calls that would pass the same checks and get the same
program, and no operation needs a second implementation in C++.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilecore import _native
from tilecore._language.types import DType, u8
from tilecore._runtime.arrays import Array, Library
from tilecore._runtime.call import Call, Launch, Request, Scalar
from tilecore._runtime.symbols import ShapeTrace


class SymbolicCall(Call):
    """A call whose sizes, strides, addresses and integers are symbols. It allocates nothing."""

    def __init__(self, request: Request, trace: ShapeTrace) -> None:
        self.trace = trace
        self.allocations: list[Array] = []
        self._inputs: list[list[Any]] = []
        """For each argument, as in `CallInfo::inputs`."""
        start = 0
        for argument in request.arguments:
            end = start + 1 + 2 * getattr(argument, "ndim", 0)
            self._inputs.append(trace.inputs[start:end])
            start = end
        super().__init__(request)

    def read_array(self, index: int, library: Library) -> Array:
        array = super().read_array(index, library)
        (address, *layout), rank = self._inputs[index], len(array.shape)
        return replace(
            array,
            address=address,
            shape=tuple(layout[:rank]),
            strides=tuple(layout[rank:]),
            is_aligned=address % array.owner.itemsize == 0,
        )

    def get_scalar(self, index: int) -> Scalar:
        scalar = super().get_scalar(index)
        return scalar if scalar.dtype.is_float else scalar._replace(value=self._inputs[index][0])

    def get_scalar_bits(self, index: int) -> Any:
        return self._inputs[index][0]

    def separate_from(self, array: Array, written: Array) -> Array:
        """A call that needs a copy is not recorded, and the runtime declines to replay one."""
        return array

    def allocate(
        self, name: str, shape: Sequence[int], dtype: DType, prototype: Array | None = None
    ) -> Array:
        index = len(self.objects) + len(self.allocations)
        array = self.describe_allocation(name, shape, dtype, index, prototype)
        self.allocations.append(array)
        return array


def _create_allocator(prototype: Array, dtype: DType) -> _native.TensorAllocator:
    return _native.TensorAllocator(*prototype.library.get_strided_allocator(prototype, dtype))


def create_recording(launch: Launch, symbolic: Launch) -> _native.Recording | None:
    """`launch` has run, and `symbolic` is the same request as a `SymbolicCall` prepared it."""
    call, job = symbolic.call, symbolic.job
    assert isinstance(call, SymbolicCall)
    # Another thread may have changed the tuning results or the state that a kernel reads.
    if symbolic.program is not launch.program or not job.is_reusable:
        return None
    results = job.results
    if results is None:
        results = [call.allocate(x.name, (1,) * len(x.shape), x.dtype) for x in launch.results]

    def get_slots(numbers: Sequence[int]) -> list[int]:
        return list(map(call.trace.get_slot, numbers))

    operands = [
        _native.OperandRecipe(x.dtype.manifest_name, x.index, *map(get_slots, (x.shape, x.strides)))
        if isinstance(x, Array)
        else _native.OperandRecipe(x.dtype.manifest_name, x.argument_index, [], [])
        for x in (*job.arguments, *results)
    ]
    allocations = [
        _native.AllocationRecipe(_create_allocator(x, x.dtype), get_slots(x.shape))
        for x in call.allocations
    ]
    if (program := call.trace.to_program()) is None:
        return None
    return _native.Recording(
        launch.executable,
        program,
        operands,
        allocations,
        infers_results=job.results is None,
        workspace_allocator=_create_allocator(call.stream_owner, u8),
        written=[array.index for array in launch.written if array.index in call.arrays],
        returned=[array.index for array in results],
        returns_tuple=job.returns_tuple,
    )
