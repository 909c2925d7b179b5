"""The backend of `torch.compile`. PyTorch imports it through the package's entry point."""

import functools
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from tilecore._backend.compiler import GraphCompiler
from tilecore._backend.decompositions import DECOMPOSITIONS
from tilecore._backend.options import Options, read_options
from tilecore._backend.saved_tensors import split_joint_graph
from tilecore._backend.sdpa import override_sdpa, prepare_sdpa_calls
from tilecore._errors import CompileWarning


def _choose_graph_device(module: GraphModule, options: Options) -> torch.device | None:
    """Returns the first GPU that the graph uses, or the CPU if the graph is to be simulated."""
    examples = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
    if gpus := [x.device for x in examples if isinstance(x, torch.Tensor) and x.is_cuda]:
        return gpus[0]
    # A model on a GPU can have graphs of CPU tensors, which are not meant for the simulator.
    is_simulated = options.target is not None or not torch.cuda.is_available()
    return torch.device("cpu") if is_simulated else None


class Backend:
    def __call__(
        self,
        module: GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Any:
        settings = read_options(mode, options)
        device = _choose_graph_device(module, settings)
        if device is None:
            message = "a graph of CPU tensors runs in PyTorch; the option target simulates it"
            warnings.warn(message, CompileWarning, stacklevel=1)
            return module.forward
        graphs = None
        if settings.cuda_graphs and device.type == "cuda":
            from tilecore._backend.cuda_graphs import CudaGraphs  # It imports Inductor.

            graphs = CudaGraphs(device.index)

        def compile_graph(phase: Any, aten_module: GraphModule, inputs: Any) -> Any:
            function = GraphCompiler(aten_module, device, settings).compile()
            boxed: Any = functools.partial(
                graphs.wrap(function, aten_module, phase) if graphs else function
            )
            boxed._boxed_call = True
            return boxed

        for submodule in module.modules():
            if isinstance(submodule, GraphModule):
                prepare_sdpa_calls(submodule)
        compile_with_autograd = aot_autograd(
            fw_compiler=functools.partial(compile_graph, "forward"),
            bw_compiler=functools.partial(compile_graph, "backward"),
            inference_compiler=functools.partial(compile_graph, "inference"),
            decompositions=DECOMPOSITIONS,
            partition_fn=split_joint_graph,
            keep_inference_input_mutations=True,
        )
        with override_sdpa(device, settings.target):
            return compile_with_autograd(module, example_inputs)

    def reset(self) -> None:
        """`torch.compiler.reset` calls this, to release the memory of CUDA graphs."""
        if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
            trees.reset_cudagraph_trees()


BACKEND = Backend()
