"""Helpers for the tests of the `torch.compile` backend."""

import copy

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_TOLERANCES = {
    torch.bfloat16: 2**-7,
    torch.float16: 2**-10,
    torch.float32: 4e-6,
    torch.float64: 1e-13,
}


def compile_for(device, function, target="sm_90a", dynamic=False, **options):
    """Compiles `function`. By default, an op that would run in PyTorch is an error."""
    options = {"fallback": False, "target": target if device == "cpu" else None, **options}
    return torch.compile(
        function, backend="tilecore", fullgraph=True, dynamic=dynamic, options=options
    )


def assert_same_results(actual, expected):
    """Floats may differ by a rounding error, relative to their own or to the typical magnitude."""
    pairs = zip(tree_leaves(actual), tree_leaves(expected), strict=True)
    mismatches = []
    for index, (result, reference) in enumerate(pairs):
        rtol = _TOLERANCES.get(reference.dtype, 0)
        finite = reference[reference.isfinite()].double().abs()
        atol = rtol * finite.median().item() if finite.numel() else 0
        try:
            torch.testing.assert_close(result, reference, rtol=rtol, atol=atol, equal_nan=True)
        except AssertionError as error:
            mismatches.append(f"result {index}: {' '.join(str(error).split())}")
    if mismatches:
        raise AssertionError("\n".join(mismatches))


def check_against_eager(device, function, *inputs, **options):
    """Compares the results, and the inputs afterwards."""
    inputs = tree_map_only(torch.Tensor, lambda x: x.to(device), inputs)
    reference_inputs = copy.deepcopy(inputs)
    expected = function(*reference_inputs)
    actual = compile_for(device, function, **options)(*inputs)
    assert_same_results((actual, inputs), (expected, reference_inputs))
    return actual


def compute_error(actual, exact):
    return (actual.double() - exact.double()).square().mean().sqrt().item()


def create_llama(model_type="llama", **settings):
    """Returns a tiny decoder with random bfloat16 weights."""
    import transformers

    sizes = {"vocab_size": 97, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
    config = transformers.AutoConfig.for_model(
        model_type, **sizes | heads | {"initializer_range": 0.1, "pad_token_id": 0} | settings
    )
    return transformers.AutoModelForCausalLM.from_config(config).bfloat16().eval()
