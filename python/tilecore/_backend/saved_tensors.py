"""Splits a joint graph into the forward and the backward pass."""

from collections.abc import Iterator
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from tilecore._backend.nodes import is_aten_op, is_matmul, is_view

# A tensor with more users, such as a table of rotary embeddings, is shared between layers.
_MAX_USERS_IN_A_LAYER = 4


def _is_forward(node: Node) -> bool:
    return bool(node.meta.get("partitioner_tag") == "is_forward")


def _iterate_users(node: Node) -> Iterator[Node]:
    """Yields the users in the forward pass, looking through views."""
    for user in filter(_is_forward, node.users):
        yield from _iterate_users(user) if is_view(user) else [user]


def split_joint_graph(module: GraphModule, *args: Any, **keywords: Any) -> Any:
    """PyTorch's partitioner, which may not recompute residual sums or tensors that layers share.

    It would recompute them in only some layers, whose functions would then differ from the others.
    """
    for node in filter(_is_forward, module.graph.nodes):
        if not is_aten_op(node) or is_view(node):
            continue
        users = list(_iterate_users(node))
        saved = [node] * (len(users) > _MAX_USERS_IN_A_LAYER)
        if is_matmul(node):
            saved += [user for user in users if user.target is torch.ops.aten.add.Tensor]
        for tensor in saved:
            tensor.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
    return min_cut_rematerialization_partition(module, *args, **keywords)
