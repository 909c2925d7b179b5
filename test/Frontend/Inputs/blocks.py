"""Transformer blocks, written in the ways that models write them."""

import math

import torch
import torch.nn.functional as F
import transformers
from torch import nn

WIDTH, HEADS, HEAD_DIM = 128, 4, 32


class GeluMlp(nn.Module):
    """GPT-2's and BERT's."""

    def __init__(self, approximate="none"):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 200), nn.Linear(200, WIDTH)
        self.activation = nn.GELU(approximate)

    def forward(self, x):
        return x + self.down(self.activation(self.up(self.norm(x))))


class ReluMlp(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(WIDTH, 200), nn.ReLU(), nn.Linear(200, 50))


class GatedMlp(nn.Module):
    """Llama's, with its own RMS norm."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))
        self.gate, self.up = (nn.Linear(WIDTH, 176, bias=False) for _ in range(2))
        self.down = nn.Linear(176, WIDTH, bias=False)

    def forward(self, x):
        wide = x.float()
        y = self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(
            x.dtype
        )
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class ChunkedMlp(nn.Module):
    """Phi-3's: one matmul gives both halves."""

    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.both, self.down = nn.Linear(WIDTH, 2 * 96), nn.Linear(96, WIDTH)

    def forward(self, x):
        gate, up = self.both(self.norm(x)).chunk(2, dim=-1)
        return self.down(up * F.silu(gate))


def split_heads(x):
    return x.view(x.shape[0], x.shape[1], x.shape[2] // HEAD_DIM, HEAD_DIM).transpose(1, 2)


def join_heads(x):
    return x.transpose(1, 2).reshape(x.shape[0], x.shape[2], WIDTH)


class Attention(nn.Module):
    """One projection for q, k and v, then `attend`, then another."""

    def __init__(self, attend, key_heads=HEADS):
        super().__init__()
        self.attend, self.widths = attend, [WIDTH, key_heads * HEAD_DIM, key_heads * HEAD_DIM]
        self.qkv, self.out = nn.Linear(WIDTH, sum(self.widths)), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, *extra_inputs):
        q, k, v = map(split_heads, self.qkv(x).split(self.widths, dim=-1))
        return self.out(join_heads(self.attend(q, k, v, *extra_inputs)))


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def grouped(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)


def masked(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)


def padded(q, k, v, padding_mask):
    return F.scaled_dot_product_attention(q, k, v, attn_mask=padding_mask[:, None, None, :] != 0)


def eager_causal(q, k, v):
    length = q.shape[2]
    scores = q @ k.transpose(-1, -2) / math.sqrt(HEAD_DIM)
    scores = scores.masked_fill(torch.ones(length, length).tril() == 0, -math.inf)
    return scores.softmax(-1) @ v


def capped_window(q, k, v):
    """Gemma 2's."""
    positions = torch.arange(q.shape[2])
    distance = positions[:, None] - positions[None, :]
    scores = 5 * torch.tanh(q @ k.mT * HEAD_DIM**-0.5 / 5)
    return torch.where((distance >= 0) & (distance < 9), scores, -math.inf).softmax(-1) @ v


class BufferedMask(nn.Module):
    """nanoGPT's."""

    def __init__(self):
        super().__init__()
        self.register_buffer("bias", torch.ones(1, 1, 96, 96).tril())

    def forward(self, q, k, v):
        length = q.shape[2]
        scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        scores = scores.masked_fill(self.bias[:, :, :length, :length] == 0, -math.inf)
        return F.softmax(scores, dim=-1) @ v


def rotate(x):
    frequencies = 1 / 10000 ** (torch.arange(0, HEAD_DIM, 2).float() / HEAD_DIM)
    angles = torch.arange(x.shape[2]).float()[:, None] * frequencies
    angles = torch.cat((angles, angles), -1)
    rotated = torch.cat((-x[..., HEAD_DIM // 2 :], x[..., : HEAD_DIM // 2]), -1)
    return x * angles.cos().to(x.dtype) + rotated * angles.sin().to(x.dtype)


def rotary(q, k, v, mask):
    """Llama's, as its eager code has it."""

    def repeat(x):
        batch, heads, length, _ = x.shape
        wide = x[:, :, None].expand(batch, heads, HEADS // heads, length, HEAD_DIM)
        return wide.reshape(batch, HEADS, length, HEAD_DIM)

    scores = torch.matmul(rotate(q), repeat(rotate(k)).transpose(2, 3)) * HEAD_DIM**-0.5 + mask
    return F.softmax(scores, -1, dtype=torch.float32).to(q.dtype) @ repeat(v)


class MultiHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)

    def forward(self, x):
        return self.inner(x, x, x, need_weights=False)[0]


class Model(nn.Module):
    """A whole model of two layers."""

    def __init__(self, name, **sizes):
        super().__init__()
        config = transformers.AutoConfig.for_model(
            name,
            vocab_size=96,
            hidden_size=WIDTH,
            num_hidden_layers=2,
            num_attention_heads=HEADS,
            **sizes,
        )
        self.inner = transformers.AutoModel.from_config(config, attn_implementation="eager")
        # torch-mlir needs buffers to be in the state dict.
        for module in self.modules():
            module._non_persistent_buffers_set.clear()

    def forward(self, tokens, padding_mask):
        return self.inner(
            input_ids=tokens, attention_mask=padding_mask, use_cache=False
        ).last_hidden_state


def make_bias(batch, length, dtype):
    return torch.randn(batch, 1, length, length).to(dtype)


def make_lowest_score_mask(batch, length, dtype):
    """Causal, after padding on the left: some rows have only the lowest score."""
    is_masked = torch.ones(batch, 1, length, length).triu(1).bool()
    is_masked[0, :, :, :3] = dtype != torch.float16
    return is_masked.to(dtype) * torch.finfo(dtype).min


def make_padding_mask(batch, length, dtype):
    return (torch.arange(length) < length - 7 * torch.arange(batch)[:, None]).long()


# For each block: its constructor, its launch count, and the factory of its second argument.
BLOCKS = {
    "relu": (ReluMlp, 2, None),
    "gelu": (GeluMlp, 3, None),
    "tanh_gelu": (lambda: GeluMlp("tanh"), 3, None),
    "gated": (GatedMlp, 3, None),
    "chunked": (ChunkedMlp, 3, None),
    "causal": (lambda: Attention(causal), 3, None),
    "grouped": (lambda: Attention(grouped, key_heads=2), 3, None),
    "masked": (lambda: Attention(masked), 3, make_bias),
    "padded": (lambda: Attention(padded), 4, make_padding_mask),
    "eager_causal": (lambda: Attention(eager_causal), 3, None),
    "capped_window": (lambda: Attention(capped_window), 3, None),
    "buffered_mask": (lambda: Attention(BufferedMask()), 3, None),
    "rotary": (lambda: Attention(rotary, key_heads=2), 4, make_lowest_score_mask),
    "multi_head": (MultiHead, 3, None),
    "encoder": (lambda: nn.TransformerEncoderLayer(WIDTH, HEADS, 200, batch_first=True), 7, None),
}

MODELS = {
    "gpt2": (lambda: Model("gpt2", n_inner=96, n_positions=64), 15, make_padding_mask),
    "bert": (lambda: Model("bert", intermediate_size=96), 19, make_padding_mask),
    "llama": (
        lambda: Model("llama", intermediate_size=96, num_key_value_heads=2),
        21,
        make_padding_mask,
    ),
}
