"""Helpers for the tests of the installed package and of exported code."""

import os
import shutil
import subprocess
from pathlib import Path

CMAKE = os.environ["CMAKE"]


def run_command(*command, expected_status=0, expected_message="", **environment):
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env={**os.environ, **environment}
    )
    output = result.stdout + result.stderr
    assert result.returncode == expected_status and expected_message in output, (
        command,
        result.returncode,
        output,
    )
    assert expected_status != 0 or "leaked" not in output, output
    return output


def get_mock_environment(source, target, *options, gpus=None):
    """Returns the environment variables with which a mock driver runs the code of `source`."""
    if target.startswith("gfx"):
        return {"TILECORE_MOCK_GPUS": gpus or target}
    text = f"{target}.txt"
    run_command(
        "kernel-compile", source, "--target", target, "--emit", "code", "-o", text, *options
    )
    return {"TILECORE_MOCK_GPUS": gpus or target, "TILECORE_MOCK_TEXT": text}


def install_and_move(build, examples):
    """Returns the prefix, and a copy of the example outside the source tree."""
    run_command(CMAKE, "--install", build, "--prefix", Path("first").absolute())
    prefix = Path("first").rename("moved prefix").absolute()
    return prefix, shutil.copytree(Path(examples, "embedding"), Path("example").absolute())


def build_project(source, build_directory, prefix, *options):
    run_command(
        CMAKE,
        "-S",
        source,
        "-B",
        build_directory,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        *options,
    )
    run_command(CMAKE, "--build", build_directory)


def get_libraries(program):
    return run_command("llvm-readelf", "--needed-libs", program)
