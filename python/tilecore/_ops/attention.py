"""`tilecore.attention`: describes the operands to the compiler as one `tile.attention`."""

import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilecore._language import builders, ir
from tilecore._language.ir import TextBlock, Value
from tilecore._language.regions import ModifierTrace, RegionSignature, trace_function
from tilecore._language.schedule import Schedule, format_options
from tilecore._language.tiles import PREDICATES, Tile
from tilecore._language.types import (
    MAX_RANK,
    DType,
    TensorType,
    bf16,
    e4m3,
    e5m2,
    f16,
    f32,
    i1,
    i32,
    i64,
    make_tensor_type,
    to_integer,
    to_shape,
)
from tilecore._ops.tensors import MAX_CACHED_FUNCTIONS, Parameter, TensorFunction
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Job, Operation, add_alignment_assumption
from tilecore._runtime.dispatch import dispatch

# The op's optional operands, in its order, with their types and ranks.
OPTIONAL_OPERANDS = {
    "sinks": (f32, 1),
    "kv_lengths": (i32, 1),
    "page_table": (i32, 2),
    "q_offsets": (i32, 1),
    "kv_offsets": (i32, 1),
    "block_counts": (i32, 3),
    "block_indices": (i32, 4),
    "q_scale": (f32, 2),
    "k_scale": (f32, 2),
    "v_scale": (f32, 2),
    "dropout_seed": (i64, 1),
}
OUT_INDEX = 3 + len(OPTIONAL_OPERANDS)
FIRST_CAPTURED_INDEX = OUT_INDEX + 1
_MAX_HEAD_DIM, _MAX_VALUE_HEAD_DIM = 576, 512
# Up to this query count only the split-KV kernels are compiled.
_MAX_DECODE_QUERIES = 4
_SCORE_MOD = RegionSignature(
    "score_mod", ModifierTrace, (f32, i32, i32, i32, i32), f32, "tile.yield"
)
_MASK_MOD = RegionSignature("mask_mod", ModifierTrace, (i32, i32, i32, i32), i1, "tile.yield")


class Options(NamedTuple):
    causal: bool
    scale: float | None
    window: int | None
    softcap: float | None
    block_size: tuple[int, int] | None
    score_mod: str
    mask_mod: str
    return_lse: bool
    # A graph that an earlier version exported lacks the fields from here up to `schedule`.
    dropout: float = 0.0
    value_head_dim: int | None = None
    shares_kv: bool = False
    schedule: Schedule | None = None


class Description(NamedTuple):
    """What determines the text of a `tile.attention`."""

    parameters: tuple[Parameter, ...]
    attributes: tuple[tuple[str, Any], ...]
    modifiers: tuple[str, str]
    out_type: TensorType
    shares_kv: bool


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    kv_lengths: Any = None,
    score_mod: Callable[[Tile, Tile, Tile, Tile, Tile], Any] | None = None,
    mask_mod: Callable[[Tile, Tile, Tile, Tile], Any] | None = None,
    return_lse: bool = False,
    sinks: Any = None,
    page_table: Any = None,
    q_offsets: Any = None,
    kv_offsets: Any = None,
    block_counts: Any = None,
    block_indices: Any = None,
    block_size: tuple[int, int] | None = None,
    dropout: float = 0.0,
    dropout_seed: Any = None,
    q_scale: Any = None,
    k_scale: Any = None,
    v_scale: Any = None,
    value_head_dim: int | None = None,
    out: Any = None,
    target: str | None = None,
    schedule: Schedule | None = None,
) -> Any:
    """`softmax(q @ k.mT * scale) @ v`, for f16, bf16 or fp8 [batch, heads, length, head_dim].

    `k` and `v` may have fewer heads, each of which serves a group of those of `q`. `head_dim` is up
    to 576, and that of `v` may differ, up to 512. The result has the 16-bit type of the operands,
    or else bf16. A fully masked row gives 0, and a log-sum-exp of -inf.

    Args:
        causal: Aligns the last query with the last key, and masks the keys after each query's own.
        scale: By default `1 / sqrt(head_dim)`.
        window: With `causal`, each query attends to this many keys, its own included.
        softcap: A score `s` becomes `softcap * tanh(s / softcap)`.
        kv_lengths: [batch]: the key count of each batch. Later keys have no effect.
        score_mod: `(score, batch, head, query, key)` to a new score, after `softcap`.
        mask_mod: `(batch, head, query, key)` to whether the key is unmasked. Both can index arrays,
            where a negative index counts from the end and one that is out of range is an error.
        return_lse: Also returns each row's natural log-sum-exp, float32 [batch, heads, queries].
        sinks: [heads]: one more score in each row, which has no value.
        page_table: [batch, pages]: makes `k` and `v` [pages, heads, page size, head_dim]. Requires
            `kv_lengths`.
        q_offsets, kv_offsets: [sequences + 1]: the start of each sequence of a varlen batch. Rows
            of no sequence are 0. `kv_lengths` can replace `kv_offsets`, with or without pages.
        block_counts, block_indices, block_size: Each block of `block_size[0]` queries attends only
            to its listed blocks of `block_size[1]` keys. Counts are [batch, heads, query blocks];
            indices have the lists as a fourth dimension. A batch or head of size 1 broadcasts.
        dropout: The chance that a probability becomes 0. The others are divided by `1 - dropout`.
        dropout_seed: One int64, which determines with the four indices whether that happens.
        q_scale, k_scale, v_scale: Factors of the operands, which broadcast to [batch, key heads].
        value_head_dim: Uses only this many leading columns of `v`. If `v` is `k`, as in multi-head
            latent attention (MLA), the cache is then read once.
        out: The array to write the result to.
        target: As in `matmul`.
        schedule: As in `matmul`.
    """
    captured: list[Any] = []
    score = trace_function(_SCORE_MOD, score_mod, captured)
    mask = trace_function(_MASK_MOD, mask_mod, captured)
    options = (causal, scale, window, softcap, block_size, score, mask, return_lse, dropout)
    optional = (sinks, kv_lengths, page_table, q_offsets, kv_offsets, block_counts, block_indices)
    seed, shares_kv = dropout_seed if dropout else None, value_head_dim is not None and v is k
    arguments = (q, k, v, *optional, q_scale, k_scale, v_scale, seed, out, *captured)
    return dispatch(ATTENTION, (*options, value_head_dim, shares_kv, schedule), arguments, target)


def choose_result_dtype(dtype_names: Sequence[str]) -> DType:
    """`dtype_names` are those of q, k and v."""
    return f16 if f16.name in dtype_names else bf16


def _check_qkv(q: Array, k: Array, v: Array, optional_arrays: Mapping[str, Array]) -> None:
    dtypes: dict[str, str] = {}
    for array in (q, k, v):
        if array.dtype_name in (f16.name, bf16.name):
            dtypes.setdefault(array.dtype_name, array.name)
        elif array.dtype_name not in (e4m3.name, e5m2.name):
            raise TypeError(
                f"{array.name} must hold float16 or bfloat16, or fp8, not {array.dtype_name}"
            )
        if len(dtypes) > 1:
            expected, source = next(iter(dtypes.items()))
            raise TypeError(
                f"{array.name} must hold {expected}, as {source} does, or fp8, "
                f"not {array.dtype_name}"
            )
        if len(array.shape) != 4:
            raise ValueError(
                f"{array.name} must be [batch, heads, length, head_dim], not {array.shape}"
            )
    batch, heads, _, head_dim = q.shape
    if not 0 < head_dim <= _MAX_HEAD_DIM:
        raise ValueError(f"q must have a head dimension from 1 to {_MAX_HEAD_DIM}, not {head_dim}")
    is_paged = "page_table" in optional_arrays
    if "q_offsets" in optional_arrays and "kv_lengths" in optional_arrays:
        batch = optional_arrays["q_offsets"].shape[0] - 1
    if k.shape[3] != head_dim or (k.shape[0] != batch and not is_paged):
        raise ValueError(
            f"k has the shape {k.shape}, but requires the batch size {batch} "
            f"and the head dimension {head_dim}"
        )
    if heads and (k.shape[1] == 0 or heads % k.shape[1] != 0):
        raise ValueError(f"k has {k.shape[1]} heads, which do not divide the {heads} of q")
    if v.shape[:3] != k.shape[:3]:
        raise ValueError(f"v must have the first three sizes of k, {k.shape}, not {v.shape}")
    if is_paged and k.shape[2] == 0:
        raise ValueError("k must have pages of at least 1 key, not 0")


def _get_out_type(arrays: Mapping[str, Array], options: Options) -> TensorType:
    head_dim = columns = arrays["v"].shape[3]
    if options.value_head_dim is not None:
        head_dim = to_integer(options.value_head_dim, "value_head_dim")
    if not 0 < head_dim <= min(columns, _MAX_VALUE_HEAD_DIM):
        raise ValueError(
            f"value_head_dim, by default the {columns} columns of v, must be from 1 to "
            f"{min(columns, _MAX_VALUE_HEAD_DIM)}, not {head_dim}"
        )
    dtype = choose_result_dtype([arrays[name].dtype_name for name in "qkv"])
    return TensorType((None, None, None, head_dim), dtype)


def _check_sizes(q: Array, optional_arrays: Mapping[str, Array]) -> None:
    batch = (
        optional_arrays["q_offsets"].shape[0] - 1 if "q_offsets" in optional_arrays else q.shape[0]
    )
    leading_sizes = {
        "sinks": q.shape[1],
        "kv_lengths": batch,
        "page_table": batch,
        "kv_offsets": batch + 1,
        "dropout_seed": 1,
    }
    for name, size in leading_sizes.items():
        if name in optional_arrays and optional_arrays[name].shape[0] != size:
            raise ValueError(f"{name} must have {size} rows, not {optional_arrays[name].shape[0]}")


def get_attributes(options: Options) -> dict[str, Any]:
    """Validates `options`, and returns the keywords for `builders.attention`."""
    attributes: dict[str, Any] = {"causal": bool(options.causal)}
    for name, number in (("scale", options.scale), ("softcap", options.softcap)):
        if number is not None:
            if not isinstance(number, numbers.Real):
                raise TypeError(f"{name} must be a number, not {number!r}")
            if not math.isfinite(number) or (name == "softcap" and number <= 0):
                raise ValueError(
                    f"{name} must be finite{' and positive' * (name == 'softcap')}, not {number}"
                )
            attributes[name] = float(number)
    if options.window is not None:
        if to_integer(options.window, "window") < 1 or not options.causal:
            raise ValueError(
                "window must be at least 1 and requires causal=True, "
                f"but window={options.window} and causal={options.causal}"
            )
        attributes["window"] = min(options.window, 2**30)
    if options.block_size is not None:
        attributes["block_size"] = to_shape(options.block_size, "block_size")
    if not isinstance(options.dropout, numbers.Real) or not 0 <= float(options.dropout) <= 1:
        raise ValueError(f"dropout must be a number from 0 to 1, not {options.dropout!r}")
    if options.dropout:
        attributes["dropout"] = float(options.dropout)
    return attributes


def _emit_truncation(table: Value) -> Value:
    """Converts `table` to int32 if it is int64.

    An entry that does not fit becomes -1, which is invalid in every table, so using it is an error.
    """
    if not isinstance(table.type, TensorType) or table.type.dtype != i64:
        return table
    rank = len(table.type.shape)

    def emit(name: str, operands: Sequence[Value], dtype: DType, **attributes: str) -> Value:
        result: Value = ir.emit(name, operands, [make_tensor_type(dtype, rank)], attributes)[0]
        return result

    low = emit("arith.trunci", [table], i32)
    restored = emit("arith.extsi", [low], i64)
    overflows = emit("arith.cmpi", [table, restored], i1, predicate=f"{PREDICATES['ne'][0]} : i64")
    return emit("arith.ori", [low, emit("arith.extsi", [overflows], i32)], i32)


def _create_region(signature: RegionSignature, text: str) -> TextBlock | None:
    arguments = {f"%{signature.name}_{i}": x for i, x in enumerate(signature.parameters, 1)}
    return TextBlock(text, arguments) if text else None


def _get_type(name: str, array: Array, is_paged: bool) -> TensorType:
    """The head dimension and the page size are static."""
    if name not in ("q", "k", "v"):
        return make_tensor_type(array.dtype, len(array.shape))
    length = array.shape[2] if is_paged and name != "q" else None
    return TensorType((None, None, length, array.shape[3]), array.dtype)


def describe(arrays: Mapping[str, Array], options: Options) -> Description:
    """Validates `options`. `arrays` is the result of `read_operands`."""
    attributes, is_paged = get_attributes(options), "page_table" in arrays
    if options.dropout and "dropout_seed" not in arrays:
        raise ValueError(f"dropout={options.dropout} requires dropout_seed, an array of one int64")
    return Description(
        tuple(Parameter(name, _get_type(name, x, is_paged)) for name, x in arrays.items()),
        tuple(attributes.items()),
        (options.score_mod, options.mask_mod),
        _get_out_type(arrays, options),
        options.shares_kv,
    )


def emit_operands(function: TensorFunction, description: Description) -> dict[str, Value]:
    """Returns the operands of the op, by name."""
    names = [x.name for x in description.parameters if not x.name.startswith("captured")]
    return {
        name: function.values[name]
        if name == "dropout_seed"
        else _emit_truncation(function.values[name])
        for name in names
    }


def emit_attention(
    operands: Mapping[str, Any], description: Description, returns_lse: bool
) -> list[Value]:
    values = operands["k" if description.shares_kv else "v"]
    results = builders.attention(
        **{**operands, "v": values, **dict(description.attributes)},
        results=[description.out_type, TensorType(description.out_type.shape[:3], f32)][
            : 1 + returns_lse
        ],
        regions=list(map(_create_region, (_SCORE_MOD, _MASK_MOD), description.modifiers)),
    )
    return results if returns_lse else [results]


def annotate_decoding(is_decoding: bool | None) -> None:
    """Gives the result of `predict_decoding` to the op that was emitted last."""
    if is_decoding is not None:
        ir.annotate_last_op("tile.decodes", "true" if is_decoding else "false")


@functools.lru_cache(MAX_CACHED_FUNCTIONS)
def _create_function(description: Description, returns_lse: bool, is_decoding: bool | None) -> str:
    with TensorFunction("attention", description.parameters) as function:
        results = emit_attention(emit_operands(function, description), description, returns_lse)
        annotate_decoding(is_decoding)
        return function.finish(results)


def _make_last_contiguous(call: Call, array: Array, dtype: DType) -> Array:
    """Returns `array` as `dtype` with a contiguous last dimension. Rank 0 becomes rank 1."""
    argument = call.get_array(array.index)
    if not array.shape:
        array = array.view([(1, 1)])
    if array.dtype_name == dtype.name and array.find_contiguous_dim(-1) is not None:
        return array
    return call.repack(argument, dtype, array.shape)


def _get_optional(call: Call) -> dict[str, Array]:
    optional_arrays = {}
    for index, (name, (dtype, rank)) in enumerate(OPTIONAL_OPERANDS.items(), 3):
        if call.objects[index] is None:
            continue
        array = call.get_array(index)
        kind = "float" if dtype.is_float else "int"
        if kind not in array.dtype_name:
            raise TypeError(f"{name} must hold {kind}s, not {array.dtype_name}")
        if name.endswith("_scale") and len(array.shape) < rank:
            dims = list(zip(array.shape, array.strides, strict=True))
            array = array.view([(1, 1)] * (rank - len(dims)) + dims)
        if len(array.shape) != rank:
            raise ValueError(f"{name} must have {rank} dimensions, not {len(array.shape)}")
        is_64_bit = array.dtype_name.endswith("int64")
        optional_arrays[name] = _make_last_contiguous(call, array, i64 if is_64_bit else dtype)
    return optional_arrays


def read_operands(call: Call, argument_count: int) -> dict[str, Array]:
    """Validates the first `argument_count` arguments, and returns the arrays by parameter name."""
    optional_arrays = _get_optional(call)
    qkv = [call.get_array(index) for index in range(3)]
    _check_qkv(qkv[0], qkv[1], qkv[2], optional_arrays)
    _check_sizes(qkv[0], optional_arrays)
    arrays = {x.name: call.ensure_addressable(x, -1) for x in qkv} | optional_arrays
    for captured_index, index in enumerate(range(FIRST_CAPTURED_INDEX, argument_count)):
        array = call.get_array(index).view_captured()
        if len(array.shape) > MAX_RANK:
            raise ValueError(f"{array.name} has more than {MAX_RANK} dimensions")
        arrays[f"captured{captured_index}"] = _make_last_contiguous(call, array, array.dtype)
    return arrays


def _get_out(call: Call, shape: tuple[int, ...], dtype: DType) -> Array:
    if call.objects[OUT_INDEX] is None:
        return call.allocate("result 0", shape, dtype)
    out = call.get_array(OUT_INDEX)
    if out.dtype_name != dtype.name:
        raise TypeError(f"out must hold {dtype.name}, not {out.dtype_name}")
    if out.shape != shape:
        raise ValueError(f"out must have the shape {shape}, not {out.shape}")
    return call.ensure_addressable(out, -1)


def predict_decoding(queries: int, keys: int, has_lengths: bool) -> bool | None:
    """Returns whether the call runs the split-KV kernels, or None to let the host select."""
    if queries <= _MAX_DECODE_QUERIES:
        return True
    return False if not has_lengths and keys <= queries else None


class Attention(Operation):
    name = "attention"

    def get_argument_names(self, options: Sequence[Any], count: int) -> list[str]:
        names = ["q", "k", "v", *OPTIONAL_OPERANDS, "out"]
        return names + [f"array {i} of score_mod and mask_mod" for i in range(count - len(names))]

    def prepare(self, call: Call, options: Sequence[Any]) -> Job:
        settings = Options(*options)
        arrays = read_operands(call, len(call.names))
        q, description = arrays["q"], describe(arrays, settings)
        is_decoding = predict_decoding(q.shape[2], arrays["k"].shape[2], "kv_lengths" in arrays)
        mlir = _create_function(description, bool(settings.return_lse), is_decoding)
        head_dim = description.out_type.shape[3]
        assert head_dim is not None
        results = [_get_out(call, (*q.shape[:3], head_dim), description.out_type.dtype)]
        aligned_operands = {0: q, 1: arrays["k"], 2: arrays["v"], len(arrays): results[0]}
        compiler_options = add_alignment_assumption(
            format_options(settings.schedule, "attention-tile"), aligned_operands
        )
        if settings.return_lse:
            results.append(call.allocate("result 1", q.shape[:3], f32))
        return Job(
            mlir, list(arrays.values()), results, bool(settings.return_lse), compiler_options
        )

    def list_candidates(self, target: str) -> list[dict[str, Any]]:
        shapes = [(64, 64), (64, 128), (128, 64), (128, 80), (128, 128), (128, 176), (192, 128)]
        return [{"tile": shape} for shape in [*shapes, (192, 192), (256, 128)]]


ATTENTION = Attention()
