# RUN: env PYTHONPATH=%S/Inputs %python %s %t
"""The compiler's waits before AMD barriers, and the scan that `./dev test` applies to all kernels."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from amd_barriers import compile_to_assembly, find_races

# LLVM 22.1.8 drops the LDS wait before a barrier of this kernel, on gfx1100.
ATTENTION = """
func.func @f(%q: tensor<?x?x?x64xf16>, %k: tensor<?x?x?x64xf16>, %v: tensor<?x?x?x64xf16>)
    -> (tensor<?x?x?x64xf16>, tensor<?x?x?xf32>) {
  %out, %lse = tile.attention %q, %k, %v
      : (tensor<?x?x?x64xf16>, tensor<?x?x?x64xf16>, tensor<?x?x?x64xf16>)
      -> (tensor<?x?x?x64xf16>, tensor<?x?x?xf32>)
  return %out, %lse : tensor<?x?x?x64xf16>, tensor<?x?x?xf32>
}"""


def list_instructions(assembly):
    return re.findall(r"^\t[a-z][^;\n]*", assembly, re.M)


dump_directory = Path(sys.argv[1])
shutil.rmtree(dump_directory, ignore_errors=True)
dump_directory.mkdir()
races_without_waits = []
for target in ["gfx1100", "gfx1201", "gfx942"]:
    assembly = subprocess.check_output(
        ["kernel-compile", "-", f"--target={target}", "--emit=asm"],
        input=ATTENTION,
        text=True,
        env={**os.environ, "TILECORE_DUMP_DIR": str(dump_directory)},
    )
    assert "s_barrier" in assembly and not find_races(assembly, target)

    (path,) = dump_directory.glob(f"{target}-*.ll")
    ir = path.read_text()
    assert list_instructions(compile_to_assembly(ir, target)) == list_instructions(assembly)
    without_waits = re.sub(r'.*asm sideeffect "s_wait.*\n', "", ir)
    races_without_waits += find_races(compile_to_assembly(without_waits, target), target)
assert races_without_waits, "LLVM keeps its waits now, so lowerSync needs no workaround"

LOOP = ".LBB0_1:\n\t{wait}\n\t{barrier}\n\t{access}\n\ts_cbranch_scc1 .LBB0_1\n\ts_endpgm\n"
for target, access, sufficient_wait, insufficient_wait in [
    ("gfx942", "ds_write_b32 v0, v1", "s_waitcnt vmcnt(1) lgkmcnt(0)", "s_waitcnt lgkmcnt(1)"),
    ("gfx1100", "ds_load_b32 v0, v1", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)"),
    ("gfx1100", "global_store_b32 v0", "s_waitcnt_vscnt null, 0x0", "s_waitcnt vmcnt(0)"),
    ("gfx1100", "ds_load_b32 v0, v1", "s_waitcnt lgkmcnt(0)", "s_waitcnt lgkmcnt(1) ; LDS only"),
    ("gfx1100", "buffer_load_b32 v0", "s_waitcnt lgkmcnt(0) ; LDS only", "s_waitcnt lgkmcnt(0)"),
    ("gfx1201", "ds_store_b32 v0, v1", "s_wait_loadcnt_dscnt 0x100", "s_wait_dscnt 0x10"),
    ("gfx1201", "buffer_load_b32 v0", "s_wait_loadcnt_dscnt 0x1", "s_wait_loadcnt_dscnt 0x100"),
]:
    barrier = "s_barrier_signal -1" if target == "gfx1201" else "s_barrier"
    for wait, race_count in [(sufficient_wait, 0), (insufficient_wait, 1)]:
        races = find_races(LOOP.format(wait=wait, barrier=barrier, access=access), target)
        assert len(races) == race_count, (target, access, wait, races)
