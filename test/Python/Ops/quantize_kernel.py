# RUN: %pytest -k "not sweep"
# RUN: %if full %{ %pytest -k sweep %}
"""The fused kernel of `quantize` must give the bytes of the NumPy implementation."""

import numpy as np
import pytest
from devices import GPUS, to_device, to_numpy
from low_precision import QUANTIZATIONS, to_bytes
from ml_dtypes import bfloat16
from support import make_random

import tilecore as tc

RECIPES = {name: (format, keywords) for name, (format, keywords, _) in QUANTIZATIONS.items()} | {
    "mxfp8 round up": ("mxfp8", {"scale_rule": "round_up"}),
    "mxfp4 round up": ("mxfp4", {"scale_rule": "round_up"}),
    "nvfp4 with a number": ("nvfp4", {"tensor_scale": 0.37}),
    "nvfp4 with an array": ("nvfp4", {"tensor_scale": np.float32([[[0.5]], [[3e-3]]])}),
    "fnuz row": ("fp8", {"dtype": "float8_e4m3fnuz", "block": "row"}),
}


def make_input(dtype):
    """Has blocks of many magnitudes, ties, zeros of both signs and, in matrix 1, extreme values."""
    x = make_random(2, 19, 523, dtype=np.float32)
    x *= 2.0 ** np.rint(3 * make_random(2, 19, 17)).repeat(32, -1)[..., :523]
    x[:, 0] = np.resize(np.arange(-24, 25) / 4, 523)
    x[:, 1, :200], x[:, 1, 7] = 0, -0.0
    x[1, 2, 5], x[1, 3, 40], x[1, 4, 70] = np.nan, np.inf, -np.inf
    x[1, 5] *= 2.0**-130
    x[1, 6, ::50] = 3e38
    return x.astype(dtype)


def check_recipe(device, recipe, dtype=np.float32):
    x, (format, keywords) = make_input(dtype), RECIPES[recipe]
    with np.errstate(all="ignore"):
        expected = tc.quantize(x, format, **keywords)
    keywords = {name: to_device(value, device) for name, value in keywords.items()}
    target = None if device in GPUS else device
    actual = tc.quantize(to_device(x, device), format, **keywords, target=target)
    for name in ("data", "scale", "tensor_scale"):
        result, reference = getattr(actual, name), getattr(expected, name)
        result = to_numpy(result) if hasattr(result, "is_cuda") else result
        if name == "tensor_scale" or reference.dtype == np.float32:
            np.testing.assert_array_equal(result, np.broadcast_to(reference, np.shape(result)))
        else:
            assert result.dtype == reference.dtype
            np.testing.assert_array_equal(to_bytes(result), to_bytes(reference))


@pytest.mark.parametrize(
    ("device", "recipe"),
    [
        ("sm_90a", "mxfp4 round up"),
        ("sm_100a", "nvfp4"),
        ("gfx1201", "fp8 row"),
        ("gfx942", "fnuz row"),
    ],
)
def test_one_recipe_on_several_targets(device, recipe):
    check_recipe(device, recipe, bfloat16)


@pytest.mark.parametrize("device", ["sm_90a", *GPUS[:1]])
@pytest.mark.parametrize("recipe", RECIPES)
def test_sweep_of_recipes(device, recipe):
    check_recipe(device, recipe)


@pytest.mark.parametrize(("format", "max_value"), [("mxfp8", 448), ("mxfp4", 6)])
def test_round_up_takes_the_least_scale_that_does_not_saturate(format, max_value):
    maxima = np.float32(max_value * 2.0 ** np.arange(-20, 20))
    maxima = np.concatenate([maxima, np.nextafter(maxima, np.inf), abs(make_random(50)) + 0.1])
    scales = tc.quantize(maxima[:, None], format, scale_rule="round_up").scale
    expected = np.ceil(np.log2(maxima.astype(np.float64) / max_value)) + 127
    np.testing.assert_array_equal(to_bytes(scales)[:, 0], expected)


@pytest.mark.parametrize(
    ("format", "keywords", "message"),
    [
        ("mxfp4", {"scale_rule": "nearest"}, "scale_rule must be 'ocp' or 'round_up'"),
        ("nvfp4", {"scale_rule": "round_up"}, "scale_rule is only for mxfp8 and mxfp4"),
        ("int4", {"target": "sm_90a"}, "target is only for the float formats"),
        ("int4", {"block": (1, 96)}, "block must be one of"),
        ("int4.packed_v1", {}, "call pack_weights"),
        ("nvfp4", {"tensor_scale": 0, "target": "sm_90a"}, "tensor_scale must be positive"),
    ],
)
def test_rejects_invalid_arguments(format, keywords, message):
    with pytest.raises(ValueError, match=message):
        tc.quantize(make_random(2, 32), format, **keywords)
