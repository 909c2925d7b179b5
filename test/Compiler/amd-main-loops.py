# RUN: %python %s %t gfx1100
# RUN: %python %s %t gfx1201
# RUN: %python %s %t gfx942
"""Properties of the machine code of large matmuls and of attention, with the default schedules."""

import re
import subprocess
import sys
from itertools import product

from runner import enter_scratch_directory

enter_scratch_directory()
TARGET = sys.argv[2]
IS_WMMA = TARGET != "gfx942"
MMA, LDS_LOAD, LDS_STORE = "v_wmma|v_mfma", "ds_load|ds_read", "ds_store|ds_write"

MATMUL = """
!matrix = tensor<8192x8192xbf16>
!acc = tensor<8192x8192xf32>
func.func @f(%a: !matrix, %b: !matrix) -> !matrix {{
  %zeros = arith.constant dense<0.0> : !acc
  %acc = linalg.contract
      indexing_maps = [affine_map<(m, n, k) -> ({a})>, affine_map<(m, n, k) -> ({b})>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : !matrix, !matrix) outs(%zeros : !acc) -> !acc
  %c = arith.truncf %acc : !acc to !matrix
  return %c : !matrix
}}"""
ATTENTION = """
!heads = tensor<2x16x4096x{head_dim}xbf16>
func.func @f(%q: !heads, %k: !heads, %v: !heads) -> !heads {{
  %out = tile.attention %q, %k, %v {{causal}} : (!heads, !heads, !heads) -> !heads
  return %out : !heads
}}"""


def compile_first_kernel(source, options):
    """Returns the instructions of the first kernel with an MMA, each with whether it is in a loop."""
    command = ["kernel-compile", "-", f"--target={TARGET}", f"--options={options}"]
    assembly = subprocess.check_output(command, input=source, text=True)
    assert set(re.findall(r"; ScratchSize: (\d+)", assembly)) == {"0"}, "a kernel spills"
    kernel = next(text for text in assembly.split("; -- Begin function") if re.search(MMA, text))
    return [
        (instruction, "Loop" in block.partition("\n\t")[0])
        for block in re.split(r"^(?=\.LBB|; %bb)", kernel, flags=re.M)
        for instruction in re.findall(r"^\t([a-z][^;\n]*)", block, re.M)
    ]


def find_indices(pattern, instructions):
    return [index for index, text in enumerate(instructions) if re.match(pattern, text)]


def check_kernel(source, options):
    """Checks what matmul and attention have in common. Returns the main loop's instructions."""
    kernel = compile_first_kernel(source, options)
    loop = [text for text, is_in_loop in kernel if is_in_loop]
    epilogue = [text for text, is_in_loop in kernel if not is_in_loop]

    stores = find_indices("buffer_store", epilogue)
    assert {epilogue[index].split()[0] for index in stores} == {
        "buffer_store_b128" if IS_WMMA else "buffer_store_dwordx2"
    }
    assert not find_indices("s_c?branch", epilogue[stores[0] : stores[-1]])

    # A barrier must not wait for the global loads, which are for the next iteration.
    for index in find_indices("s_barrier($|_signal)", loop):
        assert not find_indices(r".*(vmcnt|loadcnt)", loop[max(index - 3, 0) : index])
    return loop


for a_order, b_order in product(["m, k", "k, m"], ["k, n", "n, k"]):
    main_loop = check_kernel(MATMUL.format(a=a_order, b=b_order), "aligned=0,1,2")
    lds_loads = find_indices(LDS_LOAD, main_loop)
    assert all("_b128" in main_loop[index] for index in lds_loads)
    # RDNA3 replicates its operands, so it loads twice as much.
    loads_per_mma = {"gfx1100": 1, "gfx1201": 1 / 2, "gfx942": 3 / 16}[TARGET]
    assert 0 < len(lds_loads) <= loads_per_mma * len(find_indices(MMA, main_loop))
    # MMAs cover the stores of the next tiles.
    lds_stores = find_indices(LDS_STORE, main_loop)
    assert find_indices(MMA, main_loop[lds_stores[0] : lds_stores[-1]])

for head_dim in (64, 128):
    check_kernel(ATTENTION.format(head_dim=head_dim), "aligned=0,1,2,3")
