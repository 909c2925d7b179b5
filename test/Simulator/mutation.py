# REQUIRES: full
# RUN: %python %s %t %examples
"""Deletes each wait, commit, fence, arrive and barrier of TileCore's kernels, one at a time.

The simulator must report every deletion, except at the sites that Inputs/mutation-survivors.toml
lists. Further arguments select configurations by name.
"""

import json
import re
import subprocess
import sys
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from itertools import product
from math import ceil
from pathlib import Path

from runner import enter_scratch_directory, run_kernel

EXAMPLES, INPUTS = Path(sys.argv[2]), Path(__file__).parent / "Inputs"
MATMUL, MXFP8 = EXAMPLES / "matmul.mlir", INPUTS / "mxfp8.mlir"
# Written by `write_attention_sources`.
ATTENTION, ATTENTION_128 = Path("attention.mlir"), Path("attention-128.mlir")
SURVIVORS = INPUTS / "mutation-survivors.toml"
SEEDS = range(3)


def get_matmul_shapes(m, n, k):
    return [f"{m}x{k}", f"{k}x{n}"]


def get_mxfp8_shapes(m, n, k):
    scales = [f"{ceil(rows / 128)}x{ceil(k / 128)}x512" for rows in (m, n)]
    return [f"{m}x{k}", f"{n}x{k}", *scales]


def get_nvfp4_shapes(m, n, k):
    return [f"{rows}x{k // divisor}" for divisor in (2, 16) for rows in (m, n)]


def get_attention_shapes(heads, queries, key_heads, keys, head_dim=32):
    return [f"1x{heads}x{queries}x{head_dim}", *[f"1x{key_heads}x{keys}x{head_dim}"] * 2]


# The argument shapes of each call, cheapest first. In the small calls the rings wrap, and in the
# large ones each persistent block processes several tiles. TMA cannot address the unaligned ones.
ALIGNED_CALLS = {
    "aligned": get_matmul_shapes(136, 72, 456),
    "aligned-empty": get_matmul_shapes(136, 72, 0),
    "aligned-large": get_matmul_shapes(520, 776, 456),
}
MATMUL_CALLS = ALIGNED_CALLS | {
    "unaligned": get_matmul_shapes(136, 71, 451),
    "unaligned-empty": get_matmul_shapes(136, 71, 0),
    "unaligned-large": get_matmul_shapes(520, 775, 451),
}
# Each replica of a block gets several tiles.
PING_PONG_CALLS = {"aligned": get_matmul_shapes(328, 328, 136)}
MXFP8_CALLS = {
    "aligned": get_mxfp8_shapes(136, 72, 384),
    "aligned-empty": get_mxfp8_shapes(136, 72, 0),
    "aligned-large": get_mxfp8_shapes(776, 648, 128),
    "unaligned": get_mxfp8_shapes(136, 71, 384),
    "unaligned-empty": get_mxfp8_shapes(136, 71, 0),
    "unaligned-large": get_mxfp8_shapes(776, 647, 128),
}
ATTENTION_CALLS = {
    "prefill": get_attention_shapes(13, 5, 13, 130),
    "prefill-empty": get_attention_shapes(13, 5, 1, 0),
    "decode-split-kv": get_attention_shapes(2, 1, 1, 70),
    "decode": get_attention_shapes(160, 1, 160, 33),
    # With one block of keys, only its own wait keeps the load role from running further ahead.
    "decode-short": get_attention_shapes(160, 1, 160, 9),
}

AMD_TARGETS = ["gfx1100", "gfx1201", "gfx942"]
TMA_TILE = "tile=128,128,64 stages=3"
# By name: the source, the target, the compiler options and the calls. All tiles are fixed, so
# that the kernels do not depend on the tile selection heuristics.
CONFIGURATIONS = {
    "matmul-sm_100a": (MATMUL, "sm_100a", TMA_TILE, MATMUL_CALLS),
    "matmul-pair-sm_100a": (MATMUL, "sm_100a", f"{TMA_TILE} cluster=2 pair=true", MATMUL_CALLS),
    "matmul-sm_90a": (MATMUL, "sm_90a", TMA_TILE, MATMUL_CALLS),
    "matmul-cluster-sm_90a": (MATMUL, "sm_90a", f"{TMA_TILE} cluster=2", MATMUL_CALLS),
    "matmul-ping-pong-sm_90a": (
        MATMUL,
        "sm_90a",
        "tile=64,64,64 stages=2 replicas=2",
        PING_PONG_CALLS,
    ),
    "matmul-split-k-sm_90a": (MATMUL, "sm_90a", "tile=64,64,64 stages=2 split=2", ALIGNED_CALLS),
    "matmul-sm_80": (MATMUL, "sm_80", "tile=128,128,32 stages=3", MATMUL_CALLS),
    **{
        f"matmul-{stages}-stage-{target}": (
            MATMUL,
            target,
            f"tile=128,128,32 stages={stages}",
            MATMUL_CALLS,
        )
        for target, stages in product(AMD_TARGETS, [1, 2])
    },
    "mxfp8-pair-sm_100a": (
        MXFP8,
        "sm_100a",
        "tile=128,128,128 stages=2 cluster=2 pair=true",
        MXFP8_CALLS,
    ),
    "mxfp8-overlap-sm_100a": (
        MXFP8,
        "sm_100a",
        "tile=128,256,128 stages=3 cluster=2 pair=true",
        {
            "aligned": get_mxfp8_shapes(776, 1032, 512),
            "aligned-empty": get_mxfp8_shapes(776, 1032, 0),
        },
    ),
    # Threads rearrange the scales. Each tile has two and a half chunks of them.
    # With fewer stages, the waits for operands would imply those for scales.
    "nvfp4-plain-scales-sm_100a": (
        INPUTS / "nvfp4.mlir",
        "sm_100a",
        "tile=128,32,256 stages=8 cluster=2 pair=true",
        {
            "aligned": get_nvfp4_shapes(136, 136, 1280),
            "aligned-empty": get_nvfp4_shapes(520, 392, 0),
        },
    ),
    "matmul_tcgen05": (EXAMPLES / "matmul_tcgen05.mlir", "sm_100a", "", ALIGNED_CALLS),
    "matmul_wgmma": (EXAMPLES / "matmul_wgmma.mlir", "sm_90a", "", ALIGNED_CALLS),
    "matmul_wmma": (
        EXAMPLES / "matmul_wmma.mlir",
        "gfx1100",
        "",
        {"aligned": ["136x456", "72x456"]},
    ),
    "attention_tcgen05": (
        EXAMPLES / "attention_tcgen05.mlir",
        "sm_100a",
        "",
        {"prefill": ["5x128", "520x128", "520x128"]},
    ),
    "attention-slices-sm_100a": (
        ATTENTION,
        "sm_100a",
        "attention-tile=256,32 stages=2",
        {
            "prefill": get_attention_shapes(9, 136, 1, 136),
            "prefill-empty": get_attention_shapes(9, 136, 1, 0),
        },
    ),
    # The slices share one slot of scores.
    "attention-shared-slot-sm_100a": (
        ATTENTION_128,
        "sm_100a",
        "attention-tile=256,128 stages=2",
        {
            "prefill": get_attention_shapes(5, 250, 1, 260, head_dim=128),
            "prefill-empty": get_attention_shapes(9, 130, 1, 0, head_dim=128),
            # The ring of V wraps within the main loop.
            "prefill-long": get_attention_shapes(1, 130, 1, 520, head_dim=128),
        },
    ),
    **{
        f"attention-{target}": (
            ATTENTION,
            target,
            "attention-tile=128,32 stages=2",
            ATTENTION_CALLS,
        )
        for target in ["sm_100a", "sm_90a", "sm_80", *AMD_TARGETS]
    },
}

# The opcode of a line of PTX, or the callee, assembly or fence ordering of a line of LLVM IR.
OPCODE = re.compile(
    r'\s*(?:@!?%?\w+\s+)?(?:tail )?(?:call void (?:@llvm\.amdgcn\.|asm sideeffect "))?'
    r"([a-z][\w.:]*)(?: syncscope\S+( \w+))?"
)
# The opcodes that are deleted.
SYNCHRONIZATION = re.compile(
    r"(bar|barrier|fence|membar|s[._]barrier|s[._]wait\w*|mbarrier\.(?!init|inval)\w+)\b"
    r"|(wgmma|tcgen05|cp\.async\S*)\.(fence|wait|commit|mbarrier\.arrive)"
)
# Other opcodes that can appear as context in the name of a site.
ASYNCHRONOUS_OPERATION = re.compile(r"wgmma|tcgen05|cp\.async|clusterlaunchcontrol|mbarrier")
# The qualifiers that a name omits start with one of these.
QUALIFIERS = re.compile(
    r"\.(sync\.aligned|aligned|shared|global|parity|cta_group|sync_restrict|(release|acquire)\.cl"
    r"|async\.shared::cta\.mbarrier|is_canceled|get_first|tensor|c[ag]\b).*"
)
REPORT = re.compile(r"error: (?!check)[a-z-]+: .*\n  ")


@dataclass
class Kernel:
    # For each site name, its line indices relative to the start of the kernel.
    sites: dict[str, list[int]]
    # For each launch of the kernel: launch.json, its code file, and the kernel's first line index.
    launches: list[tuple[Path, Path, int]] = field(default_factory=list)


def find_kernel_lines(lines, entry):
    """Returns the range of indices of `lines` that define the kernel `entry`."""
    starts = [i for i, line in enumerate(lines) if re.search(r"\.entry |^define ", line)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        if re.search(rf"[ @]{entry}\(", lines[start]):
            return range(start, end)
    raise AssertionError(f"the code does not define {entry}")


def find_sites(lines):
    """Maps the name of each synchronization site in `lines` to its line indices.

    The name is "previous [opcode] next", where the context is the adjacent synchronizing or
    asynchronous instructions. Repeated names get the suffixes " #2", " #3" and so on.
    """
    instructions = [("entry", [])]
    for index, line in enumerate(lines):
        if match := OPCODE.match(line):
            opcode = QUALIFIERS.sub("", match[1]) + (match[2] or "").replace(" ", ".")
            previous_opcode, previous_indices = instructions[-1]
            # On AMD, a barrier's release fence and its explicit counter wait each imply the other
            # for LDS. They form one site, so that the test still requires the release.
            if opcode == "fence.release" and previous_opcode.startswith("s_wait"):
                previous_indices.append(index)
            elif SYNCHRONIZATION.match(opcode):
                instructions.append((opcode, [index]))
            elif ASYNCHRONOUS_OPERATION.match(opcode):
                instructions.append((opcode, []))
    instructions.append(("exit", []))
    sites, counts = {}, Counter()
    for position, (opcode, indices) in enumerate(instructions):
        if indices:
            name = f"{instructions[position - 1][0]} [{opcode}] {instructions[position + 1][0]}"
            counts[name] += 1
            sites[name if counts[name] == 1 else f"{name} #{counts[name]}"] = indices
    return sites


def is_reported(case, seed):
    command = ["kernel-run", case, "--device", "sim", "--strict", "--seed", str(seed)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode in (0, 1), (case, result.stderr)
    return bool(REPORT.search(result.stderr))


def collect_kernels(configuration):
    """Returns the kernels that have sites, each named after the first call that launches it."""
    source, target, options, calls = CONFIGURATIONS[configuration]
    kernels, kernels_by_sites = {}, {}
    for call, shapes in calls.items():
        directory = Path(configuration, call)
        arguments = ["--options", options, *(f"--shape={shape}" for shape in shapes)]
        run_kernel(
            source, "--target", target, "--device", "sim", *arguments, "--dump-launch", directory
        )
        # The last launch of a call is at the top level, and the earlier ones in subdirectories.
        for case in [*sorted(directory.glob("*/launch.json")), directory / "launch.json"]:
            launch = json.loads(case.read_text())
            if target in AMD_TARGETS:
                # The sites are lines of the LLVM IR, which is written beside the code object.
                launch["code"] = "kernel.ll"
                case.write_text(json.dumps(launch))
            code_path = case.parent / launch["code"]
            lines = code_path.read_text().split("\n")
            indices = find_kernel_lines(lines, launch["entry"])
            sites = find_sites(lines[indices.start : indices.stop])
            if not sites:
                continue
            # Entry names and labels depend on the module, so the sites identify a kernel.
            kernel = kernels_by_sites.setdefault(repr(sites), Kernel(sites))
            assert not is_reported(case, SEEDS[0]), f"{case} is reported without a mutation"
            if not kernel.launches:
                count = sum(name.split("-kernel")[0] == call for name in kernels)
                kernels[f"{call}-kernel{count + 1}" if count else call] = kernel
            kernel.launches.append((case, code_path, indices.start))
    assert kernels, f"{configuration} has no synchronization"
    return kernels


def delete_instruction(line):
    """Returns the replacement for `line`. A deleted mbarrier wait succeeds immediately."""
    poll = re.match(r"(.*)mbarrier\.(?:try|test)_wait\S*\s+(%?\w+)", line)
    return f"{poll[1]}setp.eq.u32 {poll[2]}, 0, 0;" if poll else ""


def is_deletion_reported(kernel, site, is_listed):
    """Tries every seed and launch. A listed survivor is run only once, which saves most time."""
    trials = list(product(SEEDS, kernel.launches))
    for seed, (case, code_path, start) in trials[:1] if is_listed else trials:
        original = code_path.read_text()
        lines = original.split("\n")
        for index in kernel.sites[site]:
            lines[start + index] = delete_instruction(lines[start + index])
        code_path.write_text("\n".join(lines))
        try:
            if is_reported(case, seed):
                return True
        finally:
            code_path.write_text(original)
    return False


def check_configuration(configuration, listed):
    """Returns the differences between the survivors and `listed`, their table in `SURVIVORS`."""
    kernels = collect_kernels(configuration)
    errors = [f"[{configuration}.{name}]: no such kernel" for name in listed.keys() - kernels]
    for name, kernel in kernels.items():
        reasons = listed.get(name, {})
        survivors = [
            site for site in kernel.sites if not is_deletion_reported(kernel, site, site in reasons)
        ]
        _, code_path, start = kernel.launches[0]
        # The output is this kernel's table for `SURVIVORS`, with empty reasons for new sites.
        print(f"\n[{configuration}.{name}] # {len(survivors)} of {len(kernel.sites)} sites survive")
        for site in survivors:
            print(f'"{site}" = "{reasons.get(site, "")}"', flush=True)
            if site not in reasons:
                location = f"{code_path}:{start + kernel.sites[site][0] + 1}"
                errors.append(f"{location}: the deletion of '{site}' is not reported")
        errors += [
            f"[{configuration}.{name}]: '{site}' is listed, but is absent or reported"
            for site in reasons
            if site not in survivors
        ]
    return errors


def write_attention_sources():
    """Writes the example with a scale that forces rescaling, and a copy with head dimension 32."""
    text = (EXAMPLES / ATTENTION).read_text().replace("{causal}", "{causal, scale = 16.0 : f32}")
    ATTENTION_128.write_text(text)
    ATTENTION.write_text(text.replace("x128xbf16", "x32xbf16"))


def main():
    tables = tomllib.loads(SURVIVORS.read_text())
    reasons = tables.pop("reasons")
    assert tables.keys() <= CONFIGURATIONS.keys(), tables.keys() - CONFIGURATIONS.keys()
    used = {key for table in tables.values() for sites in table.values() for key in sites.values()}
    assert used == reasons.keys(), f"undefined or unused reasons: {used ^ reasons.keys()}"

    enter_scratch_directory()
    write_attention_sources()
    errors = []
    for configuration in sys.argv[3:] or CONFIGURATIONS:
        errors += check_configuration(configuration, tables.get(configuration, {}))
    assert not errors, "\n".join(errors)


if __name__ == "__main__":
    main()
