# REQUIRES: reference
# RUN: %python %s %t %reference/reference-kernels
"""Triton's kernels give the right answer, with no report, for each completion policy and several seeds.

The AMD kernels run as LLVM IR, and as code objects.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from runner import enter_scratch_directory, run_kernel


def compile_to_code_object(case):
    """Returns the path of a copy of the launch case `case` whose code is a code object."""
    launch = json.loads(case.read_text())
    directory = Path(shutil.copytree(case.parent, case.parent.name, copy_function=shutil.copyfile))
    for command in [
        ["llc", f"-mcpu={launch['target']}", "-filetype=obj", launch["code"], "-o", "kernel.o"],
        ["ld.lld", "-shared", "kernel.o", "-o", "kernel.hsaco"],
    ]:
        subprocess.run(command, cwd=directory, check=True)
    (directory / case.name).write_text(json.dumps(launch | {"code": "kernel.hsaco"}))
    return directory / case.name


enter_scratch_directory()
cases = sorted(Path(sys.argv[2]).glob("*/launch.json"))
code_objects = [
    compile_to_code_object(case) for case in cases if case.with_name("kernel.ll").exists()
]
assert cases and code_objects
for case in cases + code_objects:
    for seed in range(6):
        run_kernel(case, "--device", "sim", "--seed", seed, expected_message="check passed")
