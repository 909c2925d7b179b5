import pytest
import torch


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request):
    """The tests run on the simulator, and on a GPU too where PyTorch finds one."""
    torch.manual_seed(0)
    torch.compiler.reset()
    return request.param
