# REQUIRES: full
# RUN: %pytest -p no:logging
"""`attn_implementation="tilecore"` is as accurate as the eager attention of `transformers`."""

import copy

import pytest
import torch
import transformers
from backend_support import compile_for, compute_error, create_llama

import tilecore.transformers  # noqa: F401 (it registers the implementation)

# Both give each second layer a sliding window. Gemma 2 has a soft cap, and GPT-OSS has sinks.
MODELS = {
    "llama": {},
    "gemma2": {"sliding_window": 4, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 8},
    "gpt_oss": {
        "sliding_window": 4,
        "num_local_experts": 1,
        "num_experts_per_tok": 1,
        "experts_implementation": "eager",
    },
}


def check_accuracy(run, model, wrap=lambda model: model):
    model.set_attn_implementation("eager")
    exact, eager = run(copy.deepcopy(model).float()), run(model)
    model.set_attn_implementation("tilecore")
    assert compute_error(run(wrap(model)), exact) <= 2 * compute_error(eager, exact)


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("cache_type", [transformers.DynamicCache, transformers.StaticCache])
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_prefill_and_decoding(device, name, cache_type, is_padded):
    tokens = torch.randint(1, 97, (2, 11), device=device)
    mask = torch.arange(11, device=device) >= torch.tensor([[0], [2 * is_padded]], device=device)

    def generate(model):
        size = {"max_cache_len": 16} if cache_type is transformers.StaticCache else {}
        cache = cache_type(config=model.config, **size)
        logits = [
            model(
                tokens[:, start:end], mask[:, :end] if is_padded else None, past_key_values=cache
            ).logits
            for start, end in [(0, 6), (6, 9), (9, 10), (10, 11)]
        ]
        return torch.cat(logits, 1)[mask]

    model = create_llama(name, **MODELS[name]).to(device)
    model.config.tilecore_target = "gfx1201" if device == "cpu" else None
    check_accuracy(generate, model)


@torch.no_grad()
def test_encoder_and_cross_attention(device):
    config = transformers.BartConfig(
        vocab_size=97, d_model=64, encoder_layers=1, decoder_layers=1, encoder_attention_heads=2,
        decoder_attention_heads=2, encoder_ffn_dim=64, decoder_ffn_dim=64, init_std=0.2,
    )  # fmt: skip
    source, prefix = torch.randint(3, 97, (2, 2, 7), device=device)
    mask = torch.arange(7, device=device) < torch.tensor([[7], [4]], device=device)

    def translate(model):
        first = model(source, mask, prefix[:, :5], use_cache=True)
        second = model(source, mask, prefix[:, 5:], past_key_values=first.past_key_values)
        return torch.cat([first.logits, second.logits], 1)

    check_accuracy(
        translate,
        transformers.BartForConditionalGeneration(config).to(device, torch.bfloat16).eval(),
    )


def test_gradient_of_packed_sequences(device):
    tokens = torch.randint(1, 97, (1, 12), device=device)
    positions = torch.arange(12, device=device)[None] % 7

    def differentiate(model):
        loss = model(tokens, position_ids=positions, labels=tokens, use_cache=False).loss
        return torch.autograd.grad(loss, model.model.layers[0].self_attn.k_proj.weight)[0]

    check_accuracy(differentiate, create_llama(num_hidden_layers=1).to(device))


@torch.no_grad()
def test_with_the_backend(device):
    tokens = torch.randint(1, 97, (2, 9), device=device)
    mask = torch.arange(9, device=device) < torch.tensor([[9], [6]], device=device)
    model = create_llama("mistral", num_hidden_layers=1, sliding_window=4).to(device)
    check_accuracy(
        lambda model: model(tokens, mask).logits[mask],
        model,
        lambda model: compile_for(device, model),
    )
