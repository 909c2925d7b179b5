"""Checks that no barrier in AMD machine code is reachable with a memory access in flight.

DIRECTORY holds the files that TILECORE_DUMP_DIR collects. The check is a dataflow analysis over
each kernel's control-flow graph, with the wait counters of the ISA manuals.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# For each kind of access: the instructions that start one, and those that wait for all of them.
# ds_bpermute, ds_permute and ds_swizzle only exchange registers.
LDS = {
    "LDS access": (
        r"ds_(?!b?permute|swizzle)",
        r"s_waitcnt .*lgkmcnt\(0\)|s_wait_dscnt 0x0\b|s_wait_\w+_dscnt 0x(0|[0-9a-f]+00)\b",
    )
}
# A workgroup on RDNA spans two L0 caches, so its barriers must wait for global memory too,
# unless the compiler marks the barrier's wait with this comment.
LDS_ONLY = "; LDS only"
GLOBAL = {
    "global load": (
        r"(global|buffer|flat)_load",
        r"s_waitcnt .*vmcnt\(0\)|s_wait_loadcnt 0x0\b|s_wait_loadcnt_dscnt 0x[0-9a-f]{1,2}\b",
    ),
    "global store": (
        r"(global|buffer|flat)_store",
        r"s_waitcnt_vscnt null, 0x0\b|s_wait_storecnt 0x0\b|s_wait_storecnt_dscnt 0x[0-9a-f]{1,2}\b",
    ),
}
RELEVANT_LINE = re.compile(
    r"^(?:[.\w$]+:|[ \t]+(?:ds_|global_|buffer_|flat_|s_wait|s_barrier|s_c?branch|s_endpgm|s_setpc"
    r"|s_add_(?:co_)?u32 .*\.LBB))[^;\n]*(?:" + LDS_ONLY + ")?",
    re.M,
)


def find_races(assembly, target):
    """Returns a message for each barrier and kind of access that can be in flight there."""
    kinds = LDS if target.startswith("gfx9") else LDS | GLOBAL
    lines = [line.strip() for line in RELEVANT_LINE.findall(assembly)]
    labels = {line[:-1]: index for index, line in enumerate(lines) if line.endswith(":")}

    def get_successors(index):
        line = lines[index]
        if line.startswith("s_endpgm") or index + 1 == len(lines):
            return []
        if line.startswith("s_setpc"):  # A long branch, whose s_add_u32 names the label.
            add = next(text for text in reversed(lines[:index]) if text.startswith("s_add_"))
            return [labels[re.search(r"\.LBB\w+", add)[0]]]
        if line.startswith("s_branch"):
            return [labels[line.split()[1]]]
        return [index + 1, *([labels[line.split()[1]]] if line.startswith("s_cbranch") else [])]

    def is_lds_only(index):
        """The barrier's wait is in its basic block, after any earlier barrier."""
        for line in reversed(lines[:index]):
            if line.endswith((LDS_ONLY, ":")) or line.startswith("s_barrier"):
                return line.endswith(LDS_ONLY)
        return False

    races = []
    for kind, (start, wait) in kinds.items():
        starts, waits = re.compile(start), re.compile(wait)
        worklist = [index for index, line in enumerate(lines) if starts.match(line)]
        reached = set(worklist)
        while worklist:
            for index in get_successors(worklist.pop()):
                if index not in reached and not waits.match(lines[index]):
                    reached.add(index)
                    worklist.append(index)
        for index in sorted(reached):
            if re.match(r"s_barrier(_signal\b|$)", lines[index]) and (
                kind in LDS or not is_lds_only(index)
            ):
                label = next(line for line in reversed(lines[:index]) if line.endswith(":"))
                races.append(f"{kind} in flight at the barrier after {label[:-1]}")
    return races


def compile_to_assembly(ir, target, llc="llc"):
    """Uses the settings of TileCore's own target machine."""
    command = [llc, "-O2", "-relocation-model=pic", f"-mcpu={target}", "-o", "-"]
    return subprocess.run(command, input=ir, stdout=subprocess.PIPE, text=True, check=True).stdout


def check_file(path, llc):
    """Returns the number of kernels that have a barrier, and the messages."""
    ir, target = path.read_text(), path.name.partition("-")[0]
    kernel_count = sum(
        "s.barrier" in body.partition("\n}")[0] for body in ir.split("\ndefine ")[1:]
    )
    races = find_races(compile_to_assembly(ir, target, llc), target) if kernel_count else []
    return kernel_count, [f"{path}: {race}" for race in races]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--llc", default="llc")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        paths = sorted(arguments.directory.glob("gfx*.ll"))
        results = list(pool.map(lambda path: check_file(path, arguments.llc), paths))
    races = [race for _, messages in results for race in messages]
    kernel_count = sum(count for count, _ in results)
    summary = f"AMD machine code: {len(races)} races in {kernel_count} kernels with barriers"
    print(*races, summary, sep="\n")
    sys.exit(bool(races))


if __name__ == "__main__":
    main()
