# REQUIRES: cuda-mock, ptxas
# RUN: %python %s %t %build %examples %S/Inputs
"""Runs one exported object on GPUs of both vendors, through the mock drivers."""

import os
import sys
from pathlib import Path

from embedding import get_mock_environment, run_command
from runner import enter_scratch_directory

enter_scratch_directory()
build, examples, inputs = map(Path, sys.argv[2:])
source = inputs / "scale.mlir"
SUCCESS_MESSAGE = "160 values are correct"

outputs = "--emit", "object", "-o", "scale.o", "--header", "scale.h"
run_command("kernel-compile", source, "--target", "sm_80,gfx1100,sm_90a", *outputs)
flags = ["-I.", f"-I{examples}/embedding", f"-I{examples}/../include", "-c", "-o", "main.o"]
flags += ["-Wall", "-Wextra", "-pedantic", "-Werror"]
run_command(os.environ["CXX"], *flags, "-xc++", "-std=c++11", inputs / "call_scale.c")
run_command(os.environ["CC"], *flags, "-std=c99", inputs / "call_scale.c")


def link_program(object_file):
    runtime = build / "lib/libtilecore_runtime.so", f"-Wl,-rpath,{build}/lib"
    run_command(
        os.environ["CC"], "main.o", object_file, *runtime, "-Wl,--fatal-warnings", "-o", "main"
    )


link_program("scale.o")
# A machine with AMD's driver alone.
Path("amd").mkdir()
Path("amd/libamdhip64.so.7").symlink_to(build / "test/mock-drivers/libamdhip64.so.7")
run_command(
    "./main",
    expected_message=SUCCESS_MESSAGE,
    LD_LIBRARY_PATH="amd",
    **get_mock_environment(source, "gfx1100"),
)
# The mock driver would reject this PTX together with the sm_80 cubin.
hopper = get_mock_environment(source, "sm_90a", gpus="sm_90")
run_command("./main", expected_message=SUCCESS_MESSAGE, **hopper)
# No cubin loads on a later chip, so its driver gets the PTX of sm_80.
run_command("./main", expected_message=SUCCESS_MESSAGE, TILECORE_MOCK_GPUS="sm_120")
run_command(
    "./main",
    expected_status=1,
    expected_message="no GPU runs this code; sm_90a: ",
    TILECORE_MOCK_GPUS="sm_75",
)
run_command(
    "./main", "-1", expected_message="operand 0 is invalid: tilecoreMakeArray rejected", **hopper
)

exported = Path("scale.o").read_bytes()
assert exported.index(b'"target": "sm_90a"') < exported.index(b'"target": "sm_80"')
for old, new, message in [
    (b'"version": 2,', b'"version": 9,', "manifest: it has version 9, and this runtime reads"),
    (b"TILECORE\x02", b"TILECORE\x07", "the exported code has version 7, and this runtime reads"),
    (b"TILECORE\x02", b"tilecore\x02", "invalid bundle: it does not start with 'TILECORE'"),
]:
    assert old in exported
    Path("other.o").write_bytes(exported.replace(old, new))
    link_program("other.o")
    run_command("./main", expected_status=1, expected_message=message, **hopper)
