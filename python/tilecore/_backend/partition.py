"""Groups the compiled nodes of an ATen graph into regions, each of which becomes a function."""

import itertools
import math
import operator
from collections.abc import Hashable, Mapping, Sequence

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from tilecore._backend.function import find_scalar_dtype, is_parameter
from tilecore._backend.nodes import (
    collect_storages,
    describe_value,
    get_dim_order,
    get_example,
    get_hint,
    get_signature,
    has_contiguous_dim,
    is_matmul,
    is_mutating,
    is_write,
    list_tensors,
)
from tilecore._backend.repeats import Step, find_cuts
from tilecore._backend.support import Kind


class Region:
    """Compiled nodes, with the views and constants that they use."""

    def __init__(self, nodes: Sequence[Node], kinds: Mapping[Node, Kind]) -> None:
        self.nodes, self.kinds = list(nodes), kinds
        self._members = set(nodes)
        self.inputs: list[Node] = []
        self.steps: list[Node] = []
        self._indices: dict[Node, int] = {}
        for node in nodes:
            self._visit(node)
        self.forwarded: dict[Node, Node] = {}
        """The nodes whose values later code reads from the inputs that they are written to."""
        for write in filter(is_write, nodes):
            if write.args[1] in self._members and _can_forward(write):
                self.forwarded[write.args[1]] = write.args[0]
        self.outputs = [x for x in nodes if x not in self.forwarded and self._escapes(x)]

    def _visit(self, node: Node) -> None:
        if node in self._indices:
            return
        if node in self._members or self.kinds[node] == Kind.INLINED:
            for operand in node.all_input_nodes:
                self._visit(operand)
            self.steps.append(node)
        elif is_parameter(node):
            self.inputs.append(node)
        self._indices[node] = len(self._indices)

    def _escapes(self, node: Node) -> bool:
        return any(
            self._escapes(user) if self.kinds[user] == Kind.INLINED else user not in self._members
            for user in node.users
        )

    def compute_key(self, device: torch.device) -> Hashable:
        """Regions with equal keys have the same function."""

        def describe_boundary(node: Node) -> Hashable:
            tensors = list_tensors([node])
            layouts = [(get_dim_order(x), has_contiguous_dim(x)) for x in tensors]
            scalar_dtype = find_scalar_dtype(node, device)
            return self._indices[node], describe_value(node), scalar_dtype, *layouts

        def describe_step(node: Node) -> Hashable:
            operands: list[Node] = []
            map_arg((node.args, node.kwargs), operands.append)
            return get_signature(node), *[self._indices[x] for x in operands]

        groups = self.inputs, self.outputs
        return *[tuple(map(describe_boundary, x)) for x in groups], *map(describe_step, self.steps)


def _can_forward(write: Node) -> bool:
    destination, source = write.args[:2]
    strides = [describe_value(get_example(x).stride()) for x in (destination, source)]
    return (
        describe_value(destination) == describe_value(source)
        and strides[0] == strides[1]
        and get_hint(get_example(destination).storage_offset()) == 0
        and sum(map(is_mutating, destination.users)) == 1
        and not collect_storages([source])
        & collect_storages(write.graph.output_node().all_input_nodes)
    )


def _find_cut_nodes(graph: Graph, kinds: Mapping[Node, Kind]) -> set[Node]:
    """Returns the nodes before which a region must end."""
    nodes = [
        node
        for node in graph.nodes
        if node.op == "call_function"
        and node.target is not operator.getitem
        and kinds[node] != Kind.INLINED
        and list_tensors([node])
    ]
    positions = {node: position for position, node in enumerate(nodes)}

    def find_last_use(node: Node) -> int:
        uses = (positions[x] if x in positions else find_last_use(x) for x in node.users)
        return max(uses, default=-1)

    cost_changes = [0] * (len(nodes) + 1)
    for position, node in enumerate(nodes):
        values = [x for x in node.users if x.target is operator.getitem] or [node]
        for value in values if kinds[node] == Kind.COMPILED else ():
            sizes = [
                x.element_size() * math.prod(map(get_hint, x.shape)) for x in list_tensors([value])
            ]
            cost_changes[position + 1] += sum(sizes)
            cost_changes[max(find_last_use(value), position) + 1] -= sum(sizes)
    tokens: dict[Hashable, int] = {}
    steps = [
        Step(
            tokens.setdefault(get_signature(node), len(tokens)),
            is_matmul(node),
            cut_cost,
        )
        for node, cut_cost in zip(nodes, itertools.accumulate(cost_changes), strict=False)
    ]
    return {nodes[position] for position in find_cuts(steps) if position < len(nodes)}


def partition_graph(graph: Graph, kinds: Mapping[Node, Kind]) -> list[Node | Region]:
    """Returns the regions and the other nodes, in an order in which they can run.

    A node of the host that does not depend on the current region runs before it, and so does not
    end it. The host's nodes keep their order, so random ops draw the same numbers.
    """
    cut_nodes = _find_cut_nodes(graph, kinds)
    schedule: list[Node | Region] = []
    dependents: dict[Node, None] = {}
    written_storages: set[int] = set()
    for node in graph.nodes:
        kind = kinds[node]
        is_dependent = any(operand in dependents for operand in node.all_input_nodes)
        is_barrier = kind == Kind.HOST and (
            is_dependent or is_mutating(node) or node.op == "output"
        )
        reads_written = written_storages and written_storages & collect_storages(
            node.all_input_nodes
        )
        if node in cut_nodes or is_barrier or (reads_written and kind != Kind.INLINED):
            if nodes := [x for x in dependents if kinds[x] == Kind.COMPILED]:
                schedule += [
                    Region(nodes, kinds),
                    *[x for x in dependents if kinds[x] == Kind.INLINED],
                ]
            dependents, written_storages = {}, set()
        if kind == Kind.COMPILED or (kind == Kind.INLINED and is_dependent):
            dependents[node] = None
            written_storages |= collect_storages([node.args[0]]) if is_write(node) else set()
        else:
            schedule.append(node)
    return schedule
