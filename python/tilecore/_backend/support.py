"""Decides which nodes of an ATen graph are compiled, and which run in PyTorch."""

import enum
import operator
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

from tilecore._backend.builder import UnsupportedError, to_expression
from tilecore._backend.function import emit_function, is_parameter
from tilecore._backend.lowering import find_rule
from tilecore._backend.nodes import (
    collect_storages,
    get_example,
    get_signature,
    has_contiguous_dim,
    is_aten_op,
    is_dense,
    is_empty,
    is_host_scalar,
    is_view,
    is_write,
    list_tensors,
)


class Kind(enum.Enum):
    HOST = enum.auto()
    """PyTorch evaluates it."""
    COMPILED = enum.auto()
    INLINED = enum.auto()
    """A view or a constant. Each function that uses it has a copy, and so may the host."""


class Classifier:
    def __init__(self, graph: Graph, device: torch.device, sources: Mapping[Any, Node]) -> None:
        self.graph, self.device, self.sources = graph, device, sources
        self.error_messages: dict[Hashable, str | None] = {}
        """By signature: why it runs in PyTorch, or None if it is compiled."""
        self.kinds: dict[Node, Kind] = {}
        self.remarks: dict[Node, str] = {}

    def reject(self, node: Node, error_message: str) -> None:
        """Makes `classify` leave `node` and its equals to PyTorch."""
        producer = node.args[0] if node.target is operator.getitem else node
        self.error_messages[get_signature(producer)] = error_message

    def classify(self) -> dict[Node, Kind]:
        self.remarks = {}
        self.kinds = {node: self._get_kind(node) for node in self.graph.nodes}
        for node in reversed(self.graph.nodes):
            if self.kinds[node] == Kind.COMPILED and not self._can_return(node):
                self._leave_to_host(node, "its result is not dense")
                self.kinds[node] = Kind.HOST
        for node in self.graph.nodes:
            if node.target is operator.getitem:
                self.kinds[node] = self.kinds.get(node.args[0], Kind.HOST)
        self._check_writes()
        return self.kinds

    def _can_return(self, node: Node) -> bool:
        """A function's results are dense, but PyTorch's ops can observe other strides."""
        if is_write(node) or all(map(is_dense, list_tensors([node]))):
            return True
        return all(self.kinds[user] == Kind.COMPILED for user in node.users)

    def _check_writes(self) -> None:
        """The runtime rejects a call that writes an array which overlaps another operand."""
        owners: dict[int, list[Node]] = {}
        writes = [x for x, kind in self.kinds.items() if kind == Kind.COMPILED and is_write(x)]
        for node, kind in self.kinds.items() if writes else ():
            if kind == Kind.HOST and node.op != "output":
                for storage in collect_storages([node]):
                    owners.setdefault(storage, []).append(node)
        for write in writes:
            destination, (storage,) = write.args[0], collect_storages([write.args[0]])
            is_addressable = has_contiguous_dim(get_example(destination))
            if owners.get(storage) != [destination] or not is_addressable:
                self.kinds[write] = Kind.HOST

    def _leave_to_host(self, node: Node, error_message: str) -> None:
        tensors = [x for x in list_tensors([node]) if not is_empty(x)]
        is_computation = any(not is_host_scalar(x, self.device) for x in tensors)
        # The package's other custom ops launch kernels of their own.
        op = node.args[0] if str(node.target).startswith("auto_functionalized") else node.target
        is_own_kernel = str(op).startswith("tilecore.") and not find_rule(op)
        if is_computation and not is_view(node) and not is_own_kernel:
            self.remarks[node] = error_message

    def _get_kind(self, node: Node) -> Kind:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            self._leave_to_host(node, "it is a higher-order op")
        if not is_aten_op(node) or not list_tensors([node]):
            return Kind.HOST
        signature = get_signature(node)
        if signature not in self.error_messages:
            self.error_messages[signature] = self._find_error(node)
        if (error_message := self.error_messages[signature]) is not None:
            self._leave_to_host(node, error_message)
            return Kind.HOST
        is_constant = "empty" in str(node.target) or not list_tensors(node.all_input_nodes)
        return Kind.INLINED if is_view(node) or is_constant else Kind.COMPILED

    def _find_error(self, node: Node) -> str | None:
        """Lowers `node` alone, and returns the message if that fails."""
        results, operands = list_tensors([node]), list_tensors(node.all_input_nodes)
        for tensor in results + [x for x in operands if not is_host_scalar(x, self.device)]:
            if tensor.device != self.device:
                return f"it has a tensor on {tensor.device}"
            if tensor.layout != torch.strided or tensor.is_neg():
                return "it has a sparse or lazily negated tensor"
        if all(map(is_empty, results)):
            return "it has an empty result"
        examples = [get_example(x) for x in node.all_input_nodes]
        sizes = [size for x in results + operands for size in x.shape]
        for size in sizes + examples:
            is_symbolic = isinstance(size, torch.SymInt)
            if is_symbolic and not to_expression(size).free_symbols <= self.sources.keys():
                return "it has a size that depends on data"
        try:
            emit_function(self.device, list(filter(is_parameter, node.all_input_nodes)), [node], [])
        except UnsupportedError as error:
            return str(error)
        except Exception as error:  # PyTorch's decompositions raise many types.
            return f"lowering it raised {type(error).__name__}: {error}"
        return None
