# REQUIRES: full
# RUN: %pytest -p no:logging
"""Whole models with random weights, with no glue and no fallback."""

import copy
import os
import re
import runpy
import sys

import pytest
import torch
import torch.nn.functional as F
import transformers
from backend_support import compile_for, compute_error, create_llama
from support import ROOT, load_example
from torch.utils._pytree import tree_leaves, tree_map_only


def create_gpt2():
    config = transformers.GPT2Config(vocab_size=97, n_embd=64, n_layer=2, n_head=2)
    return transformers.GPT2LMHeadModel(config), torch.randint(97, (2, 9))


def create_vit():
    config = transformers.ViTConfig(
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=96,
        image_size=32,
        patch_size=8,
        num_labels=10,
    )
    return transformers.ViTForImageClassification(config), torch.randn(2, 3, 32, 32).bfloat16()


def assert_as_accurate_as_eager(run, model, compile_model, inputs):
    """`run(model, inputs)` is within twice eager PyTorch's own error against float64."""
    wide_inputs = tree_map_only(
        torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, inputs
    )
    exact, eager = run(copy.deepcopy(model).double(), wide_inputs), run(model, inputs)
    actual = run(compile_model(model), inputs)
    for index, results in enumerate(zip(*map(tree_leaves, (actual, eager, exact)), strict=True)):
        assert compute_error(results[0], results[2]) <= 2 * compute_error(*results[1:]), index


@pytest.mark.parametrize(("create", "target"), [(create_gpt2, "sm_100a"), (create_vit, "gfx1201")])
@torch.no_grad()
def test_inference(device, create, target):
    model, inputs = create()
    assert_as_accurate_as_eager(
        lambda model, inputs: model(inputs).logits,
        model.to(device, torch.bfloat16).eval(),
        lambda model: compile_for(device, model, target),
        inputs.to(device),
    )


@torch.no_grad()
def test_repeated_layers_share_a_function(device, tmp_path):
    assert_as_accurate_as_eager(
        lambda model, tokens: model(tokens).logits,
        create_llama(num_hidden_layers=4).to(device),
        lambda model: compile_for(device, model, "gfx1201", dump_directory=tmp_path),
        torch.randint(97, (2, 9), device=device),
    )
    # The embedding, a layer, and the final norm with the output projection.
    functions = [path.read_text() for path in tmp_path.iterdir()]
    assert sorted(text.count('"tile.attention"') for text in functions) == [0, 0, 1]


@torch.no_grad()
def test_decoding_updates_a_static_cache(device):
    def decode(model, tokens):
        cache = transformers.StaticCache(model.config, max_cache_len=16)
        getattr(model, "_orig_mod", model)(tokens[:, :5], past_key_values=cache)
        logits = [
            model(tokens[:, i, None].clone(), past_key_values=cache).logits for i in range(5, 8)
        ]
        return torch.cat(logits), cache.layers[1].keys

    tokens = torch.randint(97, (2, 8), device=device)
    assert_as_accurate_as_eager(
        decode, create_llama().to(device), lambda model: compile_for(device, model), tokens
    )


def test_gradients_with_dynamic_sizes(device, tmp_path):
    def differentiate(model, batches):
        for x in batches:
            torch._dynamo.mark_dynamic(x, [0, 1])
        results = [model(x) for x in batches]
        loss = sum(y.double().sin().sum() for y in results)
        return results, torch.autograd.grad(loss, list(model.parameters()))

    layer = torch.nn.TransformerEncoderLayer(
        64, 2, 96, dropout=0, activation="gelu", batch_first=True, norm_first=True
    )
    assert_as_accurate_as_eager(
        differentiate,
        layer.to(device, torch.bfloat16),
        lambda model: compile_for(device, model, dynamic=None, dump_directory=tmp_path),
        [torch.randn(*shape, 64, device=device).bfloat16() for shape in [(2, 9), (3, 20)]],
    )
    functions = [path.read_text() for path in tmp_path.iterdir()]
    assert sorted('"tile.attention_backward"' in text for text in functions) == [False, True]


def test_fine_tuning_follows_eager(device):
    """A simulated step takes a second, so `FINE_TUNING_STEPS` selects their count."""
    step_count = int(os.environ.get("FINE_TUNING_STEPS", 4 if device == "cpu" else 50))

    def train(model):
        optimizer, losses = torch.optim.AdamW(model.parameters(), lr=2e-3), []
        for batch in batches:
            with torch.autocast(device, torch.bfloat16):
                loss = model(batch, labels=batch, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        return torch.tensor(losses)

    # Each sequence counts upwards, which the model can learn.
    batches = (
        torch.randint(97, (step_count, 2, 1), device=device) + torch.arange(16, device=device)
    ) % 97
    model = create_llama(num_hidden_layers=1).float().train()
    expected = train(copy.deepcopy(model).to(device))
    actual = train(compile_for(device, model.to(device)))
    assert expected[-1] < expected[0] * (0.6 if step_count >= 50 else 1)
    torch.testing.assert_close(actual, expected, rtol=2**-7, atol=0)


def test_masked_attention_keeps_the_strides_of_eager(device):
    def attend(q, k, bias):
        heads = q.transpose(1, 2), k.transpose(1, 2), k.transpose(1, 2)
        return F.scaled_dot_product_attention(*heads, bias)

    shapes = (2, 9, 3, 32), (2, 11, 3, 32), (1, 3, 9, 11)
    q, k, bias = (torch.randn(shape, device=device).half() for shape in shapes)
    actual, expected = compile_for(device, attend, "gfx1100")(q, k, bias), attend(q, k, bias)
    assert actual.stride() == expected.stride()
    exact = attend(q.double(), k.double(), bias.double())
    assert compute_error(actual, exact) <= 2 * compute_error(expected, exact)


def test_first_example_of_the_guide(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/torch-compile.md").read_text(), re.S)[
        1
    ]
    (tmp_path / "example.py").write_text(source)
    assert load_example(tmp_path / "example")["model"][1].weight.grad.any()


def test_benchmark(monkeypatch, capsys):
    cases = ["decode:1"]
    options = "--model tiny --device cpu --baseline eager --context 4 --rounds 1 --steps 1 --cases"
    monkeypatch.setattr(sys, "argv", ["llama.py", *options.split(), *cases])
    runpy.run_path(str(ROOT / "benchmarks/models/llama.py"), run_name="__main__")
    assert re.findall(r"^\| (\w+:\d+) ", capsys.readouterr().out, re.M) == cases
