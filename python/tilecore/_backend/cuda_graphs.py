"""Replays compiled graphs as CUDA graphs, through the graph trees that Inductor uses."""

import warnings
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch._dynamo.backends import cudagraphs
from torch._inductor import cudagraph_trees
from torch._inductor.cudagraph_utils import get_placeholder_info
from torch._inductor.utils import count_tangents
from torch.fx import GraphModule

from tilecore._errors import CompileWarning

BoxedFunction = Callable[[list[Any]], Any]
Phase = Literal["inference", "forward", "backward"]


class CudaGraphs:
    """The graphs of one function that Dynamo has traced."""

    def __init__(self, device_index: int) -> None:
        self.device_index = device_index
        self.has_forward_graph = False

    def wrap(self, function: BoxedFunction, module: GraphModule, phase: Phase) -> BoxedFunction:
        """`function` is the compiled form of `module`."""
        if phase == "backward":
            if not self.has_forward_graph:
                return function
            # The saved tensors come first, and the forward graph owns their memory.
            static_indices = list(range(count_tangents(module)))
        else:
            static_indices = list(
                torch._guards.TracingContext.get().fw_metadata.static_input_indices
            )
        # The trees check at run time that mutated inputs are static.
        input_count = len(module.graph.find_nodes(op="placeholder"))
        if reason := cudagraphs.check_for_skip(module, input_count):
            warnings.warn(
                f"the {phase} pass has no CUDA graph: {reason}", CompileWarning, stacklevel=1
            )
            return self._wrap_uncaptured_backward(function) if phase == "backward" else function
        self.has_forward_graph = True
        keywords = {
            "device_index": self.device_index,
            "is_backward": phase == "backward",
            "is_inference": phase == "inference",
            "stack_traces": cudagraphs.get_stack_traces(module),
            "placeholders": tuple(get_placeholder_info(module.graph)),
            "mutated_input_idxs": tuple(cudagraphs.find_input_mutations(module.graph)),
        }
        replay: BoxedFunction | None = None

        def run_as_list(inputs: list[Any]) -> list[Any]:
            return list(function(inputs))

        def run(inputs: list[Any]) -> Any:
            nonlocal replay
            if replay is None:  # It finds the dynamic sizes among real inputs.
                replay = cudagraph_trees.cudagraphify_impl(
                    run_as_list, inputs, static_indices, **keywords
                )
            return replay(inputs)

        return run

    def _wrap_uncaptured_backward(self, function: BoxedFunction) -> BoxedFunction:
        """The trees reuse the memory of a forward graph only once its backward pass has started."""

        def run(inputs: list[Any]) -> Any:
            if manager := cudagraph_trees.get_manager(
                self.device_index, create_if_none_exists=False
            ):
                manager.set_to_running_backward()
            return function(inputs)

        return run
