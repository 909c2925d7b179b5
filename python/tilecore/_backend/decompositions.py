"""The ops that are decomposed while a graph is traced, before its backward pass is split off.

The partitioner can then save a cross-entropy's logits and two statistics for each row, in place of
its log-probabilities.
"""

import torch
from torch import Tensor
from torch._decomp import get_decompositions

aten = torch.ops.aten
_MEAN_REDUCTION = 1


def _decompose_likelihood_gradient(
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total_weight: Tensor,
) -> Tensor:
    """Compares each class with the target, where PyTorch's decomposition scatters into zeros."""
    value = -gradient.to(torch.promote_types(x.dtype, torch.float32))
    value = value / total_weight if reduction == _MEAN_REDUCTION else value
    if x.dim() == 2:
        value, target = value.unsqueeze(-1), target.unsqueeze(-1)
    value = value if weight is None else value * weight
    is_target = torch.arange(x.shape[-1], device=x.device) == target
    is_target = is_target & (target.long() != ignore_index)
    return torch.where(is_target, value, 0).to(x.dtype).reshape(x.shape)


DECOMPOSITIONS = {
    # Autograd detaches the results that it saves, and the partitioner cannot recompute `detach`.
    **get_decompositions([aten._log_softmax, aten._log_softmax_backward_data, aten.detach]),
    aten.nll_loss_backward.default: _decompose_likelihood_gradient,
}
