"""Online softmax in a kernel."""

from tilecore._language import builders, ir
from tilecore._language.ir import Value
from tilecore._language.tiles import Tile, convert_to_type, get_tile_type, to_number
from tilecore._language.types import OpaqueType, TileType, Type, f32, to_shape


def _get_state_types(state: Value) -> tuple[Type, Type]:
    """Returns the type of `state`, and the type of a tile with one value for each of its rows."""
    type = ir.get_opaque_type(state, "softmax")
    return type, type.element_types[0]


def softmax_start(rows: int, *, base2: bool = False, sink: object = None) -> Value:
    """Returns the initial state of `rows` rows, which includes no score, or only `sink`."""
    column = TileType(to_shape((rows, 1), "rows"), f32)
    text = f"!tile.softmax<{column.shape[0]}{', base2 = true' if base2 else ''}>"
    sink_tile = None if sink is None else convert_to_type(to_number(sink), column)
    state: Value = builders.softmax_start(
        sink_tile, results=[OpaqueType(text, (column,), is_data=True)]
    )
    return state


def softmax_step(
    scores: Tile, state: Value, scale: object = None, *, lazy: bool = False
) -> tuple[Tile, Value, Tile]:
    """Adds `scores * scale` to `state`. Returns (probabilities, new state, row corrections).

    `lazy` enables conditional rescaling: the unnormalized probabilities may reach 256 before a row
    is corrected.
    """
    results = [get_tile_type(scores, "scores"), *_get_state_types(state)]
    scale_value = None if scale is None else convert_to_type(to_number(scale), f32)
    probabilities, next_state, correction = builders.softmax_step(
        scores, state, scale_value, lazy, results=results
    )
    return probabilities, next_state, correction


def softmax_rescale(acc: Tile, correction: Tile) -> Tile:
    """Multiplies each row of an accumulator by its correction."""
    result: Tile = builders.softmax_rescale(acc, correction, results=[get_tile_type(acc, "acc")])
    return result


def softmax_merge(left: Value, right: Value) -> tuple[Value, Tile, Tile]:
    """Returns the state of the scores of both, and the corrections for their accumulators."""
    type, column = _get_state_types(left)
    merged, left_correction, right_correction = builders.softmax_merge(
        left, right, results=[type, column, column]
    )
    return merged, left_correction, right_correction


def softmax_finish(acc: Tile, state: Value) -> tuple[Tile, Tile]:
    """Returns `acc` divided by each row's softmax denominator, and each row's log-sum-exp."""
    results = [get_tile_type(acc, "acc"), _get_state_types(state)[1]]
    out, lse = builders.softmax_finish(acc, state, results=results)
    return out, lse
