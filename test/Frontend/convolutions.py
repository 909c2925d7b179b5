# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""Convolutions and pooling agree with NumPy and with the interpreter."""

import numpy as np
import pytest
from function import format_type, run_function
from numpy.lib.stride_tricks import sliding_window_view


def get_windows(x, window, stride, dilation, padding, fill=0):
    """Returns the windows of the NCHW array `x`, as [n, c, h, w, window h, window w]."""
    x = np.pad(x.astype(float), [(0, 0), (0, 0), *[(padding, padding)] * 2], constant_values=fill)
    extent = (window - 1) * dilation + 1
    windows = sliding_window_view(x, (extent, extent), axis=(2, 3))
    return windows[:, :, ::stride, ::stride, ::dilation, ::dilation]


def run_windowed(op, x, weights, y, stride, dilation, padding, target, fill="0.0", dynamic=()):
    """Runs `op` on `x`, padded with `fill`, with the initial value `y`."""
    pads = [0, padding, padding, 0] if "nhwc" in op else [0, 0, padding, padding]
    padded = np.pad(x, [(pad, pad) for pad in pads])
    x_type, padded_type, y_type = (format_type(array, dynamic) for array in (x, padded, y))
    element = x_type.rpartition("x")[2][:-1]
    text = f"""func.func @f(%x: {x_type}, %w: {format_type(weights)}, %y: {y_type}) -> {y_type} {{
      %fill = arith.constant {fill} : {element}
      %padded = tensor.pad %x low{pads} high{pads} {{
      ^bb0(%a: index, %b: index, %c: index, %d: index):
        tensor.yield %fill : {element}
      }} : {x_type} to {padded_type}
      %r = linalg.{op} {{strides = dense<{stride}> : vector<2xi64>,
                         dilations = dense<{dilation}> : vector<2xi64>}}
          ins(%padded, %w : {padded_type}, {format_type(weights)}) outs(%y : {y_type}) -> {y_type}
      return %r : {y_type}
    }}"""
    # With dynamic sizes, every tile would be compiled.
    flags = ["--check", "--options=tile=64,64,32"] if dynamic else ["--check"]
    return run_function(text, x, weights, y, target=target, flags=flags)[0]


@pytest.mark.parametrize(
    ("target", "layout", "dtype", "channels", "window", "stride", "dilation", "padding", "dynamic"),
    [
        ("sm_100a", "nchw", np.float16, 32, 3, 1, 1, 1, ()),
        ("sm_90a", "nhwc", np.float16, 72, 3, 2, 2, 2, ()),
        ("gfx1201", "nchw", np.float16, 3, 4, 4, 1, 0, ()),
        ("gfx1100", "nhwc", np.float16, 20, 2, 1, 1, 1, (0,)),
        ("sm_80", "nchw", np.float16, 24, 1, 1, 1, 0, ()),
        ("sm_90a", "nchw", np.float32, 24, 3, 1, 1, 1, ()),
    ],
)
def test_convolution(target, layout, dtype, channels, window, stride, dilation, padding, dynamic):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (2, channels, 12, 9)).astype(dtype)
    weights = random.uniform(-1, 1, (40, channels, window, window)).astype(dtype)
    windows = get_windows(x, window, stride, dilation, padding)
    expected = np.einsum("nchwij,fcij->nfhw", windows, weights.astype(float))
    op = "conv_2d_nchw_fchw"
    if layout == "nhwc":
        x, expected = x.transpose(0, 2, 3, 1), expected.transpose(0, 2, 3, 1)
        op, weights = "conv_2d_nhwc_hwcf", weights.transpose(2, 3, 1, 0)
    y = np.ones(expected.shape, np.float32)
    actual = run_windowed(op, x, weights, y, stride, dilation, padding, target, dynamic=dynamic)
    np.testing.assert_allclose(actual, expected + 1, atol=1e-4)


def test_depthwise_convolution_rounds_once():
    random = np.random.default_rng(0)
    x = random.integers(0, 40, (2, 5, 9, 8)).astype(np.float16)
    weights = random.integers(0, 40, (5, 3, 3)).astype(np.float16)
    expected = np.einsum("nchwij,cij->nchw", get_windows(x, 3, 1, 1, 1), weights.astype(float))
    y = np.zeros(expected.shape, np.float16)
    actual = run_windowed("depthwise_conv_2d_nchw_chw", x, weights, y, 1, 1, 1, "gfx1201")
    np.testing.assert_array_equal(actual, expected.astype(np.float16))


@pytest.mark.parametrize(("window", "target"), [(3, "sm_100a"), (8, "gfx1100")])
def test_max_pooling_ignores_the_padding(window, target):
    x = np.random.default_rng(0).uniform(-2, -1, (2, 3, 11, 10)).astype(np.float32)
    expected = get_windows(x, window, 2, 1, 1, -np.inf).max(axis=(4, 5))
    y, shape = np.full(expected.shape, -np.inf, np.float32), np.zeros((window, window), np.float32)
    actual = run_windowed("pooling_nchw_max", x, shape, y, 2, 1, 1, target, fill="0xFF800000")
    np.testing.assert_array_equal(actual, expected)
