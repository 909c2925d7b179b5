"""Converts the tensors of a linear layer in an AWQ or a GPTQ checkpoint."""

from collections.abc import Sequence
from typing import Any, Literal

from tilecore._language.types import bf16, f16, f32, get_dtype_name, i32, to_dtype, u8
from tilecore._ops.blocks import make_column_major, make_dense, pack_nibbles, to_matrices
from tilecore._ops.formats import GROUP_SIZES, QuantizedIntegers
from tilecore._runtime.arrays import convert, find_namespace

# AutoAWQ stores column 8i + c in this field of word i.
_AWQ_FIELDS = (0, 4, 1, 5, 2, 6, 3, 7)
_SCALE_DTYPES = (f16.name, bf16.name, f32.name)


def _unpack_columns(words: Any, bits: int, fields: Sequence[int]) -> Any:
    """Returns uint8 with a column for each of the `fields` of each word, counted from bit 0."""
    columns = [convert(words >> bits * field & (1 << bits) - 1, u8.name) for field in fields]
    stacked = find_namespace(words).stack(columns, axis=-1)
    return stacked.reshape(*words.shape[:-1], words.shape[-1] * len(fields))


def _to_tensor(x: Any, name: str, dtypes: Sequence[str], shape: Sequence[int] | None = None) -> Any:
    x = to_matrices(x, name, 2 if shape is None else 0)
    if get_dtype_name(x.dtype) not in dtypes:
        raise TypeError(f"{name} must hold {' or '.join(dtypes)}, not {get_dtype_name(x.dtype)}")
    if shape is not None and tuple(x.shape) != tuple(shape):
        raise ValueError(
            f"{name} must have the shape {tuple(shape)} for this qweight and group_size, "
            f"not {tuple(x.shape)}"
        )
    return x


def _count_groups(k_extent: int, group_size: int) -> int:
    if group_size == -1 or group_size >= k_extent:
        return 1
    if group_size not in GROUP_SIZES:
        raise ValueError(
            f"group_size must be -1, or a power of two from {GROUP_SIZES[0]} to "
            f"{GROUP_SIZES[-1]}, not {group_size}"
        )
    return -(-k_extent // group_size)


def _read_groups(
    codes: Any, qzeros: Any, scales: Any, group_size: int, bits: int, fields: Sequence[int]
) -> tuple[Any, Any]:
    """Returns the scales and the stored zero points [..., N, groups] of `codes` [..., N, K]."""
    *batch, row_count, k_extent = codes.shape
    group_count = _count_groups(k_extent, group_size)
    scales = _to_tensor(scales, "scales", _SCALE_DTYPES, (*batch, group_count, row_count))
    word_count = -(-row_count // len(fields))
    qzeros = _to_tensor(qzeros, "qzeros", [i32.name], (*batch, group_count, word_count))
    zero_points = _unpack_columns(qzeros, bits, fields)[..., :row_count]
    return scales.swapaxes(-1, -2), zero_points.swapaxes(-1, -2)


def _create_weights(
    codes: Any, scales: Any, zero_points: Any, bits: int, dtype: object
) -> QuantizedIntegers:
    if dtype is not None:
        if to_dtype(dtype).name not in _SCALE_DTYPES:
            raise TypeError(f"dtype must be {' or '.join(_SCALE_DTYPES)}, not {dtype!r}")
        scales = convert(scales, to_dtype(dtype).name)
    is_symmetric = bool((zero_points == 1 << bits - 1).all())
    return QuantizedIntegers(
        make_dense(pack_nibbles(codes) if bits == 4 else codes),
        make_column_major(scales),
        f"uint{bits}",
        zero_point=None if is_symmetric else make_column_major(zero_points),
    )


def from_awq(
    qweight: Any, qzeros: Any, scales: Any, *, group_size: int, dtype: object = None
) -> QuantizedIntegers:
    """Returns the weights [..., N, K] of a 4-bit AWQ layer of the version "gemm".

    Args:
        qweight, qzeros, scales: int32 [..., K, N / 8], int32 [..., groups, N / 8] and floats
            [..., groups, N].
        group_size: That of the checkpoint's `quantization_config`; -1 for whole rows.
        dtype: Rounds the scales to this type. That of the activations is the fastest.
    """
    words = _to_tensor(qweight, "qweight", [i32.name])
    codes = _unpack_columns(words, 4, _AWQ_FIELDS).swapaxes(-1, -2)
    scales, zero_points = _read_groups(codes, qzeros, scales, group_size, 4, _AWQ_FIELDS)
    return _create_weights(codes, scales, zero_points, 4, dtype)


def _find_permutation(g_idx: Any, k_extent: int, group_size: int) -> Any:
    """Returns the order of the columns that makes each group contiguous, or None if it is."""
    g_idx = _to_tensor(g_idx, "g_idx", [i32.name, "int64"], (k_extent,))
    xp, groups = find_namespace(g_idx), convert(g_idx, "int64")
    columns = xp.cumsum(xp.ones_like(groups), 0) - 1
    # Distinct keys make the sort stable in every library.
    permutation = xp.argsort(groups * k_extent + columns)
    expected = columns // (group_size if _count_groups(k_extent, group_size) > 1 else k_extent)
    if not bool((groups[permutation] == expected).all()):
        raise ValueError(
            f"g_idx must assign group_size columns to each group but the last, for a group_size of "
            f"{group_size}; a layer with act-order that is sharded along K does not"
        )
    return None if bool((permutation == columns).all()) else permutation


def from_gptq(
    qweight: Any,
    qzeros: Any,
    scales: Any,
    g_idx: Any = None,
    *,
    bits: int,
    group_size: int,
    checkpoint_format: Literal["gptq", "gptq_v2"] = "gptq",
    dtype: object = None,
) -> QuantizedIntegers:
    """Returns the weights [..., N, K] of a GPTQ layer.

    Args:
        qweight, qzeros, scales: int32 [..., K * bits / 32, N], int32 [..., groups, N * bits / 32]
            and floats [..., groups, N].
        g_idx: The group of each of the K columns. With act-order, the result has a `permutation`.
        bits, group_size, checkpoint_format: Those of the checkpoint's `quantization_config`. `bits`
            is 4 or 8. The format "gptq" stores each zero point less 1.
        dtype: Rounds the scales to this type. That of the activations is the fastest.
    """
    if bits not in (4, 8):
        raise ValueError(f"bits must be 4 or 8, not {bits!r}")
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ValueError(
            f"checkpoint_format must be 'gptq' or 'gptq_v2', not {checkpoint_format!r}"
        )
    words, fields = _to_tensor(qweight, "qweight", [i32.name]), range(32 // bits)
    codes = _unpack_columns(words.swapaxes(-1, -2), bits, fields)
    scales, zero_points = _read_groups(codes, qzeros, scales, group_size, bits, fields)
    if checkpoint_format == "gptq":
        zero_points = zero_points + 1 & (1 << bits) - 1
    permutation = None if g_idx is None else _find_permutation(g_idx, codes.shape[-1], group_size)
    if permutation is not None:
        codes = codes[..., permutation]
    weights = _create_weights(codes, scales, zero_points, bits, dtype)
    return weights._replace(permutation=permutation)
