"""The PyTorch integration, which implements `_hooks.TorchSupport`. It depends on `_ops`."""

from tilecore._torch.dispatch import dispatch_compiled, dispatch_eager
from tilecore._torch.guards import record_tensor_reads
from tilecore._torch.indexing import extend_dynamo
from tilecore._torch.tensors import get_library

__all__ = [
    "dispatch_compiled",
    "dispatch_eager",
    "extend_dynamo",
    "get_library",
    "record_tensor_reads",
]
