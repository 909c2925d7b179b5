"""Compiles and calls the function of a region."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from tilecore._backend.builder import invert_permutation
from tilecore._backend.function import Function, Layout
from tilecore._language.types import DType
from tilecore._runtime.arrays import Array, Library
from tilecore._runtime.call import Call, Job, Operation, Request, Scalar
from tilecore._runtime.devices import Device
from tilecore._torch.op_calls import replay_or_run

# The distance between placeholder addresses, which exceeds every array's span.
_PLACEHOLDER_STEP = 2**48
# An operation's last option is its schedule. That of a region is in its pipeline options.
_OPTIONS = (None,)


class _PlaceholderCall(Call):
    """A call on meta tensors, whose arrays get aligned addresses that do not overlap."""

    def read_array(self, index: int, library: Library) -> Array:
        array, tensor = super().read_array(index, library), self.objects[index]
        offset = tensor.storage_offset() * tensor.element_size()
        return replace(array, address=(index + 1) * _PLACEHOLDER_STEP + offset)

    def allocate(
        self, name: str, shape: Sequence[int], dtype: DType, prototype: Array | None = None
    ) -> Array:
        array = super().allocate(name, shape, dtype, prototype)
        return replace(array, address=(array.index + 1) * _PLACEHOLDER_STEP)


class RegionOperation(Operation):
    """Its last argument is an empty tensor that selects the device, as there may be no other."""

    name = "graph"

    def __init__(self, function: Function, pipeline_options: str) -> None:
        self.function, self.pipeline_options = function, pipeline_options

    def get_argument_names(self, options: Any, count: int) -> Sequence[str]:
        return [f"operand {index} of a compiled graph" for index in range(count)]

    @staticmethod
    def _read_array(call: Call, index: int, layout: Layout) -> Array:
        array = call.get_array(index)
        dims = [(array.shape[dim], array.strides[dim]) for dim in layout.dim_order]
        permuted = array.view(dims or [(1, 1)])
        if permuted.find_contiguous_dim(-1) is not None:
            return permuted
        # An op that runs in PyTorch has returned other strides than its fake implementation.
        return call.repack(replace(permuted, owner=array.owner.permute(layout.dim_order)))

    def prepare(self, call: Call, options: Any) -> Job:
        function = self.function
        arguments: list[Array | Scalar] = []
        aligned_indices = []
        for index, parameter in enumerate(function.parameters):
            if isinstance(parameter, Layout):
                arguments.append(array := self._read_array(call, index, parameter))
                aligned_indices += [index] * (parameter.has_aligned_rows and array.has_aligned_rows)
            else:
                arguments.append(call.get_scalar(index)._replace(dtype=parameter))
        results = enumerate(function.results, len(arguments))
        aligned_indices += [index for index, layout in results if layout.has_aligned_rows]
        assumption = f"aligned={','.join(map(str, aligned_indices))}" * bool(aligned_indices)
        return Job(
            function.mlir,
            arguments,
            returns_tuple=True,
            options=f"{assumption} {self.pipeline_options}".strip(),
            result_dtypes=[layout.dtype for layout in function.results],
        )

    def precompile(self, examples: Sequence[Any], device: Device) -> None:
        """Compiles the variants that a call with the meta tensors and numbers `examples` runs."""
        arguments = *examples, torch.empty(0, device="meta")
        launch = _PlaceholderCall(Request(self, _OPTIONS, arguments, None), device).prepare()
        launch.bind()
        launch.program.build_variants(device, launch.select_variants())

    def create_caller(self, device: torch.device, target: str | None) -> Callable[..., Any]:
        """Returns a function from the arguments to the results, with the strides of the graph."""
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            anchor = torch.empty(0, device=device)
        permutations = [
            (index, _create_selector(invert_permutation(layout.dim_order)))
            for index, layout in enumerate(self.function.results)
            if not layout.dim_order or list(layout.dim_order) != sorted(layout.dim_order)
        ]

        def call_tilecore(*arguments: Any) -> Any:
            results = replay_or_run(self, _OPTIONS, (*arguments, anchor), target)
            # Autograd would forbid in-place updates of a view, such as `permute` returns.
            for index, select in permutations:
                result = results[index]
                result.as_strided_(select(result.shape), select(result.stride()))
            return results

        return call_tilecore


def _create_selector(indices: Sequence[int]) -> Callable[[Any], Any]:
    """`indices` has no elements, or at least two."""
    return operator.itemgetter(*indices) if indices else lambda items: ()
