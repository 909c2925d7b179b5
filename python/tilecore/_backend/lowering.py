"""Lowers one ATen op: by its rule, or else through PyTorch's decomposition of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tilecore._backend.builder import (
    Builder,
    ResultType,
    Tensor,
    UnsupportedError,
    have_equal_sizes,
)
from tilecore._language.types import DType, bf16, f16, f32, f64, i1, i8, i16, i32, i64, u8

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
"""By the name of an overload, such as "aten.sum.dim_IntList", or of all overloads of an op.

A rule takes the builder, the `ResultType` or a list of them, and then the op's arguments.
"""
# PyTorch's conversions to fp8 overflow to NaN, where those of the pipeline saturate.
_DTYPES = {getattr(torch, x.name): x for x in (f64, f32, f16, bf16, i64, i32, i16, i8, u8, i1)}
# Their decompositions round coordinates to 16 bits, unlike PyTorch's kernels.
_INEXACT_OPS = ("aten.grid_sampler", "aten.affine_grid_generator")


def register(*names: str) -> Callable[[Rule], Rule]:
    """Registers a rule. Names without a namespace are ATen's."""

    def add_rule(rule: Rule) -> Rule:
        for name in names:
            RULES[name.replace("::", ".") if "::" in name else f"aten.{name}"] = rule
        return rule

    return add_rule


def find_rule(op: Any) -> Callable[..., Any] | None:
    return RULES.get(str(op)) or RULES.get(str(op.overloadpacket))


def convert_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise UnsupportedError(f"it has a tensor of {dtype}")
    return _DTYPES[dtype]


def _get_result_type(tensor: torch.Tensor) -> ResultType:
    return ResultType(convert_dtype(tensor.dtype), tuple(tensor.shape))


def lower_op(
    builder: Builder, op: Any, args: Sequence[Any], keywords: Mapping[str, Any], example: Any
) -> Any:
    """Returns the `Tensor`, or the list of them, for the fake result `example`."""
    # Batch norm writes its statistics only in training, with ops that are rejected here in turn.
    if op._schema.is_mutable and not str(op).startswith("aten._native_batch_norm_legit."):
        raise UnsupportedError(f"{op} writes to an operand")
    if torch.Tag.nondeterministic_seeded in op.tags:
        raise UnsupportedError("it uses PyTorch's random number generator")
    out = tree_map_only(torch.Tensor, _get_result_type, example)
    if rule := find_rule(op):
        results = rule(builder, out, *args, **keywords)
    else:
        results = _Decomposer(builder, detect_fake_mode(tree_leaves(example))).run(
            op, args, keywords
        )
    if isinstance(out, ResultType):
        return _check_result(builder, results, out)
    pairs = zip(results, out, strict=True)
    return [expected and _check_result(builder, x, expected) for x, expected in pairs]


def _check_result(builder: Builder, result: Any, expected: ResultType) -> Tensor:
    if not isinstance(result, Tensor) or not have_equal_sizes(result.shape, expected.shape):
        raise UnsupportedError(f"its lowering does not give the shape {expected.shape}")
    return builder.emit_cast(result, expected.dtype)


class _Decomposer(TorchDispatchMode):  # type: ignore[misc]
    """Runs a decomposition on fake tensors, and lowers each op that it calls."""

    def __init__(self, builder: Builder, fake_mode: Any) -> None:
        super().__init__()
        self.builder, self.fake_mode = builder, fake_mode
        self.tensors: dict[int, tuple[torch.Tensor, Tensor]] = {}
        """By the `id` of a fake tensor, which the entry keeps alive."""

    def _create_fake(self, tensor: Tensor) -> torch.Tensor:
        dtype = getattr(torch, tensor.dtype.name)
        fake = torch.empty(tensor.shape, dtype=dtype, device=self.builder.device)
        self.tensors[id(fake)] = fake, tensor
        return fake

    def _get_tensor(self, fake: torch.Tensor) -> Tensor:
        if id(fake) not in self.tensors:
            raise UnsupportedError("its decomposition has a constant tensor")
        return self.tensors[id(fake)][1]

    def run(self, op: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        builder, decompose = self.builder, decomposition_table.get(op)
        if decompose is None and op._can_decompose():
            decompose = op.decompose
        error = UnsupportedError(f"{op if builder.decomposed_ops else 'it'} has no lowering")
        if decompose is None or op in builder.decomposed_ops or str(op).startswith(_INEXACT_OPS):
            raise error
        builder.decomposed_ops.append(op)
        try:
            with self.fake_mode, enable_python_dispatcher(), torch._C._DisableAutocast():
                args, keywords = tree_map_only(Tensor, self._create_fake, (args, keywords))
                with self:
                    results = decompose(*args, **keywords)
        finally:
            builder.decomposed_ops.pop()
        if results is NotImplemented:
            raise error
        return tree_map_only(torch.Tensor, self._get_tensor, results)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        example = op(*args, **(kwargs or {}))
        fakes = [x for x in tree_leaves(example) if isinstance(x, torch.Tensor)]
        if not fakes:
            if torch.Tag.data_dependent_output in op.tags:
                raise UnsupportedError("its decomposition reads an element on the host")
            return example
        operands, keywords = tree_map_only(torch.Tensor, self._get_tensor, (args, kwargs or {}))
        results = lower_op(self.builder, op, operands, keywords, example)
        tensors = [x for x in tree_leaves(results) if x is not None]
        self.tensors |= {id(x): (x, tensor) for x, tensor in zip(fakes, tensors, strict=True)}
        return example
