"""Rewrites of an ATen graph that let its functions return fewer tensors."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from tilecore._backend.builder import to_expression
from tilecore._backend.nodes import (
    collect_storages,
    get_example,
    is_mutating,
    is_view,
    is_write,
    list_tensors,
)


def find_symbol_sources(graph: Graph) -> dict[Any, Node]:
    """Returns a node for each symbol that is an input, or a size of an input."""
    sources: dict[Any, Node] = {}
    placeholders = graph.find_nodes(op="placeholder")

    def is_new_symbol(size: Any) -> bool:
        if not isinstance(size, torch.SymInt) or size.node.hint is None:
            return False
        return bool(size.node.expr.is_Symbol) and size.node.expr not in sources

    for node in placeholders:
        if is_new_symbol(get_example(node)):
            sources[to_expression(get_example(node))] = node
    for node in placeholders:
        for tensor in list_tensors([node]):
            for dim, size in enumerate(tensor.shape):
                if is_new_symbol(size):
                    with graph.inserting_after(placeholders[-1]):
                        source = graph.call_function(torch.ops.aten.sym_size.int, (node, dim))
                    source.meta["val"] = size
                    sources[to_expression(size)] = source
    return sources


def compute_sizes_from_symbols(graph: Graph, sources: dict[Any, Node]) -> None:
    """Replaces each query of an intermediate tensor's size, as that tensor may never exist."""
    tracer = GraphAppendingTracer(graph)
    proxies = {symbol: Proxy(node, tracer) for symbol, node in sources.items()}
    for node in list(graph.nodes):
        size = get_example(node)
        operands = [x for x in node.all_input_nodes if x.op != "placeholder"]
        if not isinstance(size, torch.SymInt) or not list_tensors(operands):
            continue
        if to_expression(size).free_symbols <= sources.keys():
            with graph.inserting_before(node):
                value = sympy_interp(PythonReferenceAnalysis, proxies, to_expression(size))
            node.target, node.kwargs = int, {}
            node.args = (value.node if isinstance(value, Proxy) else value,)


def hoist_projections(graph: Graph) -> None:
    """Moves each `getitem` next to the op whose result it selects, so no cut separates them."""
    for node in reversed(graph.find_nodes(op="call_function", target=operator.getitem)):
        if isinstance(node.args[1], int) and node.args[0].op == "call_function":
            node.args[0].append(node)


def hoist_writes(graph: Graph) -> None:
    """Moves each write of an input from the end of the graph to the layer that computes it."""
    nodes = list(graph.nodes)
    writes = [node for node in nodes if is_write(node)]
    positions = {node: position for position, node in enumerate(nodes)}
    readers: dict[int, list[Node]] = {}
    for node in nodes if writes else ():
        if not is_view(node):
            for storage in collect_storages(node.all_input_nodes):
                readers.setdefault(storage, []).append(node)
    for write in writes:
        destination, source = write.args[:2]
        destination.meta["tilecore_is_written"] = True
        write.replace_all_uses_with(destination)
        accesses = [
            x for storage in collect_storages([destination, source]) for x in readers[storage]
        ]
        # Reads of the source may follow the write, but not those of the destination.
        destination_storages = collect_storages([destination])
        predecessors = [
            x
            for x in accesses
            if positions[x] < positions[write]
            and (is_mutating(x) or destination_storages & collect_storages(x.all_input_nodes))
        ]
        anchor = max([destination, source, *predecessors], key=positions.__getitem__)
        if anchor.op != "placeholder" and not any(map(is_mutating, predecessors)):
            anchor.append(write)
