"""Runs tile.attention in the simulator, and compares it with the reference interpreter.

    attention.py TARGET FIELDS...
    attention.py --print FIELDS...   only prints the function

FIELDS set the fields of `Case`, as in "causal window=20 lengths=0,70". Braces are as in
sweep.py, and each combination is a run. Memory that must not affect the result holds NaN.
"""

import dataclasses
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from sweep import expand_braces

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "i32": np.int32}
DTYPES |= {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}
MODIFIERS = Path(__file__).with_name("modifiers.txt")


@dataclasses.dataclass
class Case:
    type: str = "bf16"
    batches: int = 1
    heads: int = 1
    key_heads: int = 1
    queries: int = 70
    keys: int = 200
    head_dim: int = 32
    value_head_dim: int = 0  # by default, head_dim
    shares_kv: bool = False  # k is also v
    fp8: str = ""  # those of q, k and v that have the type fp8_type
    fp8_type: str = "f8E4M3FN"
    scales: str = ""  # those of q, k and v that have a scale
    # The bound of |q|; k and v are uniform in [-1, 1]. With a smaller one, rows are rarely rescaled.
    q_magnitude: float = 16
    dynamic: bool = False  # for all sizes but the head dimension and the page size
    causal: bool = False
    window: int | None = None
    scale: float | None = None
    softcap: float | None = None
    sinks: bool = False
    lse: bool = False
    lengths: tuple = ()  # one for each batch
    repeats: int = 1  # of the lengths
    page: int = 0  # the page size; the table is shuffled, and unused entries are out of range
    q_offsets: tuple = ()
    kv_offsets: tuple = ()
    nan_sequence: int | None = None  # a varlen sequence whose v is NaN
    blocks: tuple = ()  # the block size; lists are random, and out of range past their counts
    shared_block_list: bool = False  # for all batches and heads
    score_mod: str = ""  # a section of modifiers.txt
    mask_mod: str = ""
    adds_q: bool = False  # adds q to the result
    options: str = ""  # of tile-lower, with + between them
    offset: int = 0  # of every array from an aligned address

    def __post_init__(self):
        self.value_head_dim = self.value_head_dim or self.head_dim

    @classmethod
    def parse(cls, description):
        fields = {}
        for name, _, text in (word.partition("=") for word in description.split()):
            if isinstance(getattr(cls, name), str):
                fields[name] = text
            elif isinstance(getattr(cls, name), tuple):
                fields[name] = tuple(map(int, text.split(",")))
            else:
                fields[name] = float(text) if "." in text else int(text or 1)
        case = cls(**fields)
        case.lengths *= case.repeats
        case.batches = len(case.lengths) or case.batches
        return case

    @property
    def sequence_count(self):
        return len(self.q_offsets) - 1 if self.q_offsets else self.batches


def split_into_pages(case, arrays, random):
    count = case.keys // case.page
    table = random.permutation(case.batches * count).reshape(case.batches, count)
    for name in "kv":
        page_shape = case.page, arrays[name].shape[3]
        pages = arrays[name].reshape(case.batches, case.key_heads, count, *page_shape)
        arrays[name] = np.empty((table.size, case.key_heads, *page_shape))
        arrays[name][table] = pages.swapaxes(1, 2)
    lengths, starts = np.array(case.lengths)[:, None], np.arange(count) * case.page
    queries = np.diff(case.q_offsets)[:, None] if case.q_offsets else case.queries
    unused = (starts >= lengths) | (queries == 0)
    if case.window:
        unused |= starts + case.page <= lengths - queries + 1 - case.window
    for name in "kv":
        arrays[name][table[unused]] = np.nan
    # An unused entry is out of range, or names a page of NaN.
    unused &= random.random(table.shape) < 0.5
    table[unused] = random.choice([-(2**31), -1, table.size, 2**31 - 1], unused.sum())
    arrays["page_table"] = table


def add_block_lists(case, arrays, random):
    shape = (1, 1) if case.shared_block_list else (case.sequence_count, case.heads)
    shape += (-(-case.queries // case.blocks[0]),)
    block_count = -(-case.keys // case.blocks[1])
    counts = np.resize([block_count - 1, block_count, 0, min(2, block_count), 1], shape)
    indices = random.permuted(np.tile(np.arange(block_count), (*shape, 1)), axis=-1)
    unused = np.arange(block_count) >= counts[..., None]
    indices[unused] = random.choice([-1, 0, block_count, 2**31 - 1], unused.sum())
    arrays.update(block_counts=counts, block_indices=indices)


def make_arrays(case):
    """Returns the function's arguments, starting with the op's operands in order."""
    random = np.random.default_rng(0)
    shape = (1 if case.q_offsets else case.batches, case.heads, case.queries, case.head_dim)
    arrays = {"q": random.uniform(-case.q_magnitude, case.q_magnitude, shape)}
    for name, head_dim in [("k", case.head_dim), ("v", case.value_head_dim)]:
        key_shape = (case.batches, case.key_heads, case.keys, head_dim)
        array = arrays[name] = random.uniform(-1, 1, key_shape)
        for batch, length in enumerate(case.lengths):
            array[batch, :, max(length, 0) :] = np.nan
        if case.kv_offsets:
            array[:, :, : case.kv_offsets[0]] = array[:, :, case.kv_offsets[-1] :] = np.nan
    if case.nan_sequence is not None:
        arrays["v"][:, :, slice(*case.kv_offsets[case.nan_sequence :][:2])] = np.nan
    if case.sinks:
        arrays["sinks"] = np.resize([3, -np.inf, 9, -2], case.heads)
    if case.lengths:
        arrays["kv_lengths"] = np.array(case.lengths)
    if case.page:
        split_into_pages(case, arrays, random)
    for name in ["q_offsets", "kv_offsets"]:
        if getattr(case, name):
            arrays[name] = np.array(getattr(case, name))
    if case.blocks:
        add_block_lists(case, arrays, random)
    scale_shapes = {
        "q": (1, 1),
        "k": (case.sequence_count, case.key_heads),
        "v": (1, case.key_heads),
    }
    for name in case.scales:
        arrays[f"{name}_scale"] = random.uniform(0.3, 1.5, scale_shapes[name])
    if case.score_mod or case.mask_mod:
        arrays["bias"] = random.uniform(-2, 2, (case.heads, case.queries, case.keys))
        starts = random.random((case.sequence_count, max(case.keys, case.queries))) < 0.02
        arrays["documents"] = starts.cumsum(axis=1)
        arrays["slope"] = np.array(0.03)
    return arrays


def get_element_type(case, name, array):
    if name in case.fp8:
        return case.fp8_type
    return case.type if name in "qkv" else "f32" if array.dtype.kind == "f" else "i32"


def get_type(case, name, shape, element):
    sizes = [str(size) for size in shape]
    if case.dynamic or name in ["bias", "documents"]:
        static = {"q": 1, "k": 1 + bool(case.page), "v": 1 + bool(case.page)}.get(name, 0)
        sizes = ["?"] * (len(sizes) - static) + sizes[len(sizes) - static :]
    return f"tensor<{'x'.join(sizes)}x{element}>" if sizes else element


def format_region(kind, name):
    sections = dict(part.split("\n", 1) for part in MODIFIERS.read_text().split("\n# ")[1:])
    score, result = ("%score: f32, ", "f32") if kind == "score_mod" else ("", "i1")
    return f"""{kind} {{
  ^bb0({score}%batch: i32, %head: i32, %query: i32, %key: i32):
    %b = arith.index_cast %batch : i32 to index
    %h = arith.index_cast %head : i32 to index
    %i = arith.index_cast %query : i32 to index
    %j = arith.index_cast %key : i32 to index
{sections[name]}
    tile.yield %result : {result}
  }}"""


def format_function(case, arrays):
    types = {n: get_type(case, n, a.shape, get_element_type(case, n, a)) for n, a in arrays.items()}
    operands = [name for name in arrays if name not in ["bias", "documents", "slope"]]
    if case.shares_kv:
        operands[2] = "k"
    results = {
        "%out": get_type(case, "q", (*arrays["q"].shape[:3], case.value_head_dim), case.type)
    }
    if case.lse:
        results["%lse"] = get_type(case, "lse", arrays["q"].shape[:3], "f32")
    attributes = ["causal"] * case.causal
    if case.window:
        attributes.append(f"window = {case.window}")
    for name in ["scale", "softcap"]:
        if getattr(case, name) is not None:
            attributes.append(f"{name} = {getattr(case, name):e} : f32")
    if case.blocks:
        attributes.append("block_size = array<i64: {}, {}>".format(*case.blocks))
    regions = [
        format_region(k, getattr(case, k)) for k in ["score_mod", "mask_mod"] if getattr(case, k)
    ]
    heads, result_types, returned = types["q"], ", ".join(results.values()), ", ".join(results)
    epilogue = f"%sum = linalg.add ins(%out, %q : {heads}, {heads}) outs(%q : {heads}) -> {heads}"
    return f"""func.func @f({", ".join(f"%{n}: {t}" for n, t in types.items())}) -> ({result_types}) {{
  {returned} = tile.attention %q, %k, %{operands[2]} {" ".join(f"{n} %{n}" for n in operands[3:])}
      {{{", ".join(attributes)}}}
      : ({", ".join(types[n] for n in operands)}) -> ({result_types}) {" ".join(regions)}
  {epilogue if case.adds_q else ""}
  return {returned.replace("%out", "%sum") if case.adds_q else returned} : {result_types}
}}
"""


def write_command(target, case, arrays, directory):
    """Writes the function and its arguments, and returns the arguments of kernel-run."""
    source = Path(directory, "attention.mlir")
    source.write_text(format_function(case, arrays))
    command = [source, "--target", target, "--device=sim", "--check", f"--offset={case.offset}"]
    if case.options:
        command += ["--options", case.options.replace("+", " ")]
    for name, array in arrays.items():
        file = Path(directory, f"{name}.npy")
        np.save(file, array.astype(DTYPES[get_element_type(case, name, array)]))
        command += ["--input", file]
    return command


def run_case(target, description):
    case = Case.parse(description)
    with tempfile.TemporaryDirectory() as directory:
        command = ["kernel-run", *write_command(target, case, make_arrays(case), directory)]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
    # Undefined elements match anything, so there must be none.
    if process.returncode or process.stderr or "undefined" in process.stdout:
        print(f"FAILED: {target} {description}\n{process.stdout}{process.stderr}", file=sys.stderr)
        return False
    return True


if __name__ == "__main__":
    if sys.argv[1] == "--print":
        case = Case.parse(" ".join(sys.argv[2:]))
        print(format_function(case, make_arrays(case)))
        sys.exit()
    runs = itertools.product(expand_braces(sys.argv[1]), expand_braces(" ".join(sys.argv[2:])))
    sys.exit(any([not run_case(*run) for run in runs]))  # noqa: C419 (must not short-circuit)
