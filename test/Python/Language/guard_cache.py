# RUN: %pytest
"""A kernel's cached guard key always equals that of a new guard."""

import sys
import types

import pytest

import tilecore as tc
from tilecore._language import guard_cache
from tilecore._language.guards import Guard

SCALE = 2.0
SIZES = (16, (8, 4))
settings = types.ModuleType("settings")
settings.rows = 8
mutable = [1]


class Config:
    columns = 32


def helper(x, offset=1, *, factor=2):
    return abs(x) * SCALE * factor + offset


@tc.kernel
def inner(x):
    return x * SIZES[0]


def create_function():
    captured = 1

    def function(x, *, step=4):
        return tc.exp(helper(x)) + settings.rows + Config.columns + captured + step + inner(x)

    return function


MODULE = sys.modules[__name__]
CHANGES = {
    "global": lambda patch, f: patch.setattr(MODULE, "SCALE", 3.0),
    "deleted global": lambda patch, f: patch.delattr(MODULE, "SCALE"),
    "global of an inlined kernel": lambda patch, f: patch.setattr(MODULE, "SIZES", (8,)),
    "shadowed built-in": lambda patch, f: patch.setattr(MODULE, "abs", tc.exp, raising=False),
    "module attribute": lambda patch, f: patch.setattr(settings, "rows", 9),
    "class attribute": lambda patch, f: patch.setattr(Config, "columns", 64),
    "library function": lambda patch, f: patch.setattr(tc, "exp", tc.log),
    "closure": lambda patch, f: patch.setattr(f.__closure__[0], "cell_contents", True),
    "keyword default": lambda patch, f: patch.setitem(f.__kwdefaults__, "step", 5),
    "defaults of a callee": lambda patch, f: patch.setattr(helper, "__defaults__", (2,)),
    "code of a callee": lambda patch, f: patch.setattr(helper, "__code__", inner.function.__code__),
    "attribute of a callee": lambda patch, f: patch.setattr(helper, "size", 1, raising=False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_key_follows_each_change(change):
    function = create_function()
    cache = guard_cache.GuardCache(function)
    key = cache.get_key({})
    assert key is not None and cache.get_key({}) is key
    with pytest.MonkeyPatch.context() as patch:
        CHANGES[change](patch, function)
        assert key != cache.get_key({}) == Guard(function, {}).key
    assert cache.get_key({}) == key


def test_constants_are_distinguished_by_type_and_sign():
    function = create_function()
    cache = guard_cache.GuardCache(function)
    constants = [{"step": value} for value in (1, True, 1.0, 0.0, -0.0, (1,), (True,), [1])]
    keys = [cache.get_key(x) for x in constants * 2]
    assert keys == [Guard(function, x).key for x in constants * 2]
    assert len(set(keys)) == len(constants) and keys[0] is keys[len(constants)]


@pytest.mark.parametrize("function", [lambda: mutable[0], lambda values=(mutable,): values[0][0]])
def test_mutable_state_is_read_at_each_call(function, monkeypatch):
    cache = guard_cache.GuardCache(function)
    key = cache.get_key({})
    mutable[0] += 1
    assert key != cache.get_key({}) == Guard(function, {}).key
