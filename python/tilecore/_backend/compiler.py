"""Compiles an ATen graph into one that calls TileCore's functions, and PyTorch for the rest."""

import bisect
import hashlib
import operator
import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from tilecore._backend import prepare
from tilecore._backend.builder import UnsupportedError
from tilecore._backend.function import Layout, emit_function
from tilecore._backend.nodes import find_source_line, get_example, get_hint, has_contiguous_dim
from tilecore._backend.operation import RegionOperation
from tilecore._backend.options import Options
from tilecore._backend.partition import Region, partition_graph
from tilecore._backend.support import Classifier, Kind
from tilecore._errors import CompileError, CompileWarning
from tilecore._language.schedule import format_options
from tilecore._language.types import DType
from tilecore._runtime.devices import choose_device
from tilecore._torch.tensors import get_memory_location


def _create_example(node: Node, parameter: Layout | DType) -> Any:
    """Returns a meta tensor or a number like the argument for `node` in the first call."""
    example = get_example(node)
    if not isinstance(parameter, Layout):
        return get_hint(example) if isinstance(example, torch.SymInt) else 0
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        sizes, strides = [list(map(get_hint, x)) for x in (example.shape, example.stride())]
        tensor = torch.empty(sizes, dtype=example.dtype, device="meta")
        if not has_contiguous_dim(example):
            return tensor
        return tensor.new_empty(2**48).as_strided(
            sizes, strides, get_hint(example.storage_offset())
        )


class GraphCompiler:
    def __init__(self, module: GraphModule, device: torch.device, options: Options) -> None:
        self.module, self.device, self.options = module, device, options
        self.processor = choose_device(get_memory_location(device), options.target)
        # AOTAutograd and CUDA graphs inspect the original.
        self.graph = Graph()
        self.graph.output(self.graph.graph_copy(module.graph, {}))
        self.sources = prepare.find_symbol_sources(self.graph)
        prepare.compute_sizes_from_symbols(self.graph, self.sources)
        prepare.hoist_writes(self.graph)
        prepare.hoist_projections(self.graph)
        self.classifier = Classifier(self.graph, device, self.sources)
        self.operations: dict[Hashable, RegionOperation] = {}
        """By the key of their regions."""
        self.error_messages: dict[Hashable, str] = {}

    def _list_arguments(self, region: Region, operation: RegionOperation) -> list[Node]:
        return region.inputs + [self.sources[symbol] for symbol in operation.function.symbols]

    def _compile_regions(self, regions: Sequence[Region]) -> list[Hashable]:
        """Compiles the distinct `regions` in parallel, and returns the key of each."""
        keys = [region.compute_key(self.device) for region in regions]
        futures = {}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for key, region in zip(keys, regions, strict=True):
                if key in self.operations or key in self.error_messages:
                    continue
                try:
                    function = emit_function(
                        self.device, region.inputs, region.steps, region.outputs
                    )
                except UnsupportedError as error:
                    self.error_messages[key] = str(error)
                    continue
                operation = RegionOperation(function, format_options(self.options.schedule))
                arguments = self._list_arguments(region, operation)
                examples = list(map(_create_example, arguments, function.parameters))
                self.operations[key] = operation
                futures[key] = pool.submit(operation.precompile, examples, self.processor)
        for key, future in futures.items():
            try:
                future.result()
            except (CompileError, ValueError) as error:  # The latter is a launch check's.
                lines = str(error).splitlines()
                message = next((x for x in lines if "error: " in x), lines[0]).rpartition("error: ")
                self.error_messages[key] = f"the compiler rejected it: {message[2]}"
                self._dump_function(self.operations.pop(key), "rejected")
        return keys

    def _reject_first_failure(self, region: Region) -> None:
        """Finds the shortest prefix of `region` that is rejected, and rejects its last op."""

        def find_error(end: int) -> str | None:
            (key,) = self._compile_regions([Region(region.nodes[:end], region.kinds)])
            return self.error_messages.get(key)

        nodes = region.nodes
        ends = [i for i in range(1, len(nodes)) if nodes[i].target is not operator.getitem]
        ends.append(len(nodes))
        index = bisect.bisect_left(ends, True, hi=len(ends) - 1, key=lambda x: bool(find_error(x)))
        self.classifier.reject(nodes[ends[index] - 1], find_error(ends[index]) or "")

    def compile(self) -> Callable[[list[Any]], Any]:
        """Returns a function that takes the list of the inputs, and clears it."""
        while True:
            schedule = partition_graph(self.graph, self.classifier.classify())
            self._check_fallbacks()
            regions = [item for item in schedule if isinstance(item, Region)]
            keys = self._compile_regions(regions)
            failures = {
                k: x for k, x in zip(keys, regions, strict=True) if k in self.error_messages
            }
            if not failures:
                break
            for region in failures.values():
                self._reject_first_failure(region)
        if remarks := self._format_remarks():
            warnings.warn(remarks, CompileWarning, stacklevel=1)
        callers = {}
        for key in dict.fromkeys(keys):
            self._dump_function(self.operations[key], "graph")
            callers[key] = self.operations[key].create_caller(self.device, self.options.target)
        calls = {
            region: (self.operations[key], callers[key])
            for region, key in zip(regions, keys, strict=True)
        }
        forward: Callable[[list[Any]], Any] = GraphModule(
            self.module, self._build_graph(schedule, calls)
        ).forward
        return forward

    def _dump_function(self, operation: RegionOperation, prefix: str) -> None:
        if self.options.dump_directory is not None:
            mlir = operation.function.mlir.encode()
            (directory := Path(self.options.dump_directory)).mkdir(parents=True, exist_ok=True)
            (directory / f"{prefix}-{hashlib.sha256(mlir).hexdigest()[:12]}.mlir").write_bytes(mlir)

    def _format_remarks(self) -> str:
        """Returns a line for each op that runs in PyTorch and each reason."""
        lines: dict[str, str] = {}
        for node, error_message in self.classifier.remarks.items():
            remark = f"{node.target} runs in PyTorch: {error_message}"
            line = find_source_line(node)
            lines.setdefault(remark, f"{line[0]}:{line[1]}: {remark}" if line else remark)
        return "\n".join(lines.values())

    def _check_fallbacks(self) -> None:
        if self.classifier.remarks and not self.options.fallback:
            error = CompileError(f"the option fallback is False, but\n{self._format_remarks()}")
            error.location = find_source_line(next(iter(self.classifier.remarks)))
            raise error

    def _build_graph(
        self,
        schedule: Sequence[Node | Region],
        calls: dict[Region, tuple[RegionOperation, Callable[..., Any]]],
    ) -> Graph:
        graph = Graph()
        inputs = graph.placeholder("inputs")
        values: dict[Node, Node] = {}
        for index, node in enumerate(self.graph.find_nodes(op="placeholder")):
            values[node] = graph.call_function(operator.getitem, (inputs, index))
        # Each tensor is then freed after its last use.
        effects = {graph.call_method("clear", (inputs,))}
        for item in schedule:
            if isinstance(item, Region):
                operation, caller = calls[item]
                pairs = zip(
                    self._list_arguments(item, operation),
                    operation.function.parameters,
                    strict=True,
                )
                arguments = [
                    _pass_argument(graph, values[x], x, parameter) for x, parameter in pairs
                ]
                effects.add(results := graph.call_function(caller, tuple(arguments)))
                for index, node in enumerate(item.outputs):
                    values[node] = graph.call_function(operator.getitem, (results, index))
                values |= {source: values[written] for source, written in item.forwarded.items()}
            elif item not in values and all(x in values for x in item.all_input_nodes):
                values[item] = graph.node_copy(item, values.__getitem__)
                if not item.users and self.classifier.kinds[item] == Kind.HOST:
                    effects.add(values[item])
            else:
                assert item.op == "placeholder" or self.classifier.kinds[item] == Kind.INLINED
        for node in reversed(graph.nodes):
            if not node.users and node not in effects and not node.is_impure():
                graph.erase_node(node)
        return graph


def _pass_argument(graph: Graph, value: Node, node: Node, parameter: Layout | DType) -> Node:
    """Converts `value`, which computes `node`, to what `parameter` takes."""
    if not isinstance(parameter, Layout):
        is_integer = isinstance(get_example(node), torch.SymInt)
        convert = float if parameter.is_float else int
        return value if is_integer else graph.call_function(convert, (value,))
    return (
        value
        if has_contiguous_dim(get_example(node))
        else graph.call_method("contiguous", (value,))
    )
