"""Checks scaled and quantized matmuls for every combination of some arguments, as sweep.py does.

    scaled.py A,B MxNxK [FLAG]...

A format is mxfp8, mxfp4 or nvfp4, optionally followed by `/atoms`; or an element type, optionally
followed by `/LxB` for f32 scales of LxB blocks, and then by `/TYPE` for another scale type. B can be
int4, uint4, int8 or uint8, with `/zeros` for zero points. `/packed` packs its 4-bit codes, and
`/batch` gives an operand 3 batches.
"""

from pathlib import Path

import sweep

TYPES = {"e4m3": "f8E4M3FN", "fnuz": "f8E4M3FNUZ", "e5m2": "f8E5M2", "e8m0": "f8E8M0FNU"}
CODE_BITS = {"fp4": 4, "int4": 4, "uint4": 4, "int8": 8, "uint8": 8}
FLAGS = {"atoms", "zeros", "packed", "batch"}
NAMED_FORMATS = {"mxfp8": "e4m3/1x32/e8m0", "mxfp4": "fp4/1x32/e8m0", "nvfp4": "fp4/1x16/e4m3"}


def count_blocks(size, block):
    return -(-size // block) if block else 1


def describe_operand(name, spec, mn_extent, k_extent):
    """Returns the (name, type, shape) of the operand's arguments, and its clauses of the op."""
    first, slash, rest = spec.partition("/")
    fields = (NAMED_FORMATS.get(first, first) + slash + rest).split("/")
    element, *scales = (field for field in fields if field not in FLAGS)
    arguments, encoding = [], ""

    def add_argument(suffix, dtype, shape):
        shape = [3] * ("batch" in fields) + shape
        last_size = "512" if suffix == "s" and "atoms" in fields else "?"
        type_ = f"tensor<{'?x' * (len(shape) - 1)}{last_size}x{TYPES.get(dtype, dtype)}>"
        arguments.append((name + suffix, type_, "x".join(map(str, shape))))
        return f"(%{name}{suffix} : {type_})"

    if "packed" in fields:
        add_argument("", "i32", [mn_extent, 4 * count_blocks(k_extent, 32)])
        encoding = f'encoding "{element.replace("fp4", "e2m1")}" packing 1'
    elif element in CODE_BITS:
        add_argument("", "i8", [mn_extent, count_blocks(k_extent * CODE_BITS[element], 8)])
        encoding = "" if element == "fp4" else f'encoding "{element}"'
    else:
        add_argument("", element, [mn_extent, k_extent])
    if not scales:
        return arguments, encoding, ""
    block = [int(size) for size in scales[0].split("x")]
    shape = [count_blocks(mn_extent, block[0]), count_blocks(k_extent, block[1])]
    if "atoms" in fields:
        shape = [count_blocks(shape[0], 128), count_blocks(shape[1], 4), 512]
    clause = f"{name}_scale{add_argument('s', [*scales, 'f32'][1], shape)} block {block}"
    if "zeros" in fields:
        clause += f" {name}_zero_point{add_argument('z', 'i8', shape)}"
    return arguments, encoding, clause


def generate_module(formats, sizes):
    m, n, k = map(int, sizes.split("x"))
    (a, _, a_clause), (b, encoding, b_clause) = map(
        describe_operand, "ab", formats.split(","), (m, n), (k, k)
    )
    op, dims = "quantized" if encoding else "scaled", "?x?x?x" if "batch" in formats else "?x?x"
    text = f"""func.func @scaled({", ".join(f"%{name}: {type_}" for name, type_, _ in a + b)})
    -> tensor<{dims}bf16> {{
  %acc = tile.{op}_matmul %a, %b {encoding} {a_clause} {b_clause}
      : {a[0][1]}, {b[0][1]} -> tensor<{dims}f32>
  %c = arith.truncf %acc : tensor<{dims}f32> to tensor<{dims}bf16>
  return %c : tensor<{dims}bf16>
}}
"""
    return text, " ".join(shape for _, _, shape in a + b)


def run_formats(tool, formats, arguments, directory):
    text, shapes = generate_module(formats, arguments[0])
    file = Path(directory, formats.replace("/", "-") + ".mlir")
    file.write_text(text)
    if tool == "kernel-run":
        arguments = [*arguments, "--shapes", shapes]
    return sweep.run_entries(tool, file, arguments[1:], directory)


if __name__ == "__main__":
    sweep.main(run_formats)
