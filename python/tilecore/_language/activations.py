"""The activations of `torch.nn.functional` that have no function in `tilecore`."""

import functools
from collections.abc import Callable
from typing import Any

from tilecore._language.elementwise import clip, exp, expm1, log1p, minimum, tanh
from tilecore._language.tiles import Tile, compute_in_floats, to_tile, where


def round_once(function: Callable[..., Tile]) -> Callable[..., Tile]:
    """Makes `function` compute in f32 or f64, and round its result to its first operand's type."""

    @functools.wraps(function)
    def compute(x: object, *args: Any, **keywords: Any) -> Tile:
        return compute_in_floats(lambda x: function(x, *args, **keywords), x)

    return compute


def _softplus(x: Tile, beta: float = 1.0, threshold: float = 20.0) -> Tile:
    return where(x * beta > threshold, x, log1p(exp(x * beta)) / beta)


def _elu(x: Tile, alpha: float = 1.0) -> Tile:
    return where(x > 0, x, alpha * expm1(x))


def _hardsigmoid(x: Tile) -> Tile:
    return clip(x + 3, 0, 6) / 6


def _celu(x: Tile, alpha: float = 1.0) -> Tile:
    return where(x > 0, x, alpha * expm1(x / alpha))


def _hardshrink(x: Tile, lambd: float = 0.5) -> Tile:
    return where(abs(x) <= lambd, 0, x)


def _leaky_relu(x: Tile, negative_slope: float = 0.01) -> Tile:
    return where(x > 0, x, x * negative_slope)


def _softshrink(x: Tile, lambd: float = 0.5) -> Tile:
    return x - clip(x, -lambd, lambd)


def _dropout(x: object, p: float = 0.5, training: bool = True) -> Tile:
    if training and p != 0:
        raise TypeError(f"dropout can be traced only with training=False or p=0, not with p={p}")
    return to_tile(x).copy()


_FLOAT_ACTIVATIONS: dict[str, Callable[..., Tile]] = {
    "celu": _celu,
    "elu": _elu,
    "hardshrink": _hardshrink,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
    "leaky_relu": _leaky_relu,
    "log_sigmoid": lambda x: minimum(x, 0) - log1p(exp(-abs(x))),
    "mish": lambda x: x * tanh(_softplus(x)),
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "softplus": _softplus,
    "softshrink": _softshrink,
    "softsign": lambda x: x / (abs(x) + 1),
    "tanhshrink": lambda x: x - tanh(x),
}
ACTIVATIONS: dict[str, Callable[..., Tile]] = {
    **{name: round_once(function) for name, function in _FLOAT_ACTIVATIONS.items()},
    "dropout": _dropout,
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: clip(x, min_val, max_val),
    "relu6": lambda x: clip(x, 0, 6),
    "threshold": lambda x, threshold, value: where(x <= threshold, value, x),
}
