"""Runs the package's tools in child processes, so that an abort in LLVM does not end Python."""

import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from tilecore._errors import CompileError

TOOL_DIRECTORY = Path(__file__).parent / "bin"

# Huge pages and a larger cache of free blocks save the compiler and ptxas a sixth of their time.
_MALLOC_TUNABLES = ":".join(
    f"glibc.malloc.{name}" for name in ("hugetlb=1", f"top_pad={2**26}", "tcache_count=4096")
)
# The first CUDA version whose ptxas accepts PTX 8.8.
_MIN_PTXAS_VERSION = (12, 9)


@functools.cache
def _get_ptxas_version(path: str, identity: object) -> tuple[int, int]:
    """Returns (0, 0) for a program that does not report one. `identity` keys the cache."""
    try:
        output = subprocess.run([path, "--version"], capture_output=True).stdout
    except OSError:
        return 0, 0
    release = re.search(rb"release (\d+)\.(\d+)", output)
    return (int(release[1]), int(release[2])) if release else (0, 0)


def _list_ptxas_candidates() -> Iterator[str]:
    if (path := os.environ.get("TILECORE_PTXAS")) is not None:
        if path and not (path := shutil.which(path)):
            raise CompileError(
                f"TILECORE_PTXAS is {os.environ['TILECORE_PTXAS']!r}, which is not an executable"
            )
        yield from filter(None, [path])
        return
    wheels = [os.path.join(entry, "nvidia") for entry in sys.path if entry]
    roots = [os.path.join(wheel, name) for name in ("cu13", "cuda_nvcc") for wheel in wheels]
    roots += filter(None, [os.environ.get("CUDA_HOME"), "/usr/local/cuda"])
    for directory in [*(os.path.join(root, "bin") for root in roots), *os.get_exec_path()]:
        if path := shutil.which("ptxas", path=directory):
            yield path


def find_ptxas(driver_version: int | None = None) -> str | None:
    """Returns the first ptxas that accepts our PTX and whose cubins the driver loads.

    `driver_version` is as CUDA encodes it, such as 12090. A driver loads the cubins of its own
    major version and of earlier ones. Without a ptxas, the driver compiles the PTX.
    """
    for path in _list_ptxas_candidates():
        version = _get_ptxas_version(path, get_file_identity(path))
        is_loadable = driver_version is None or version[0] <= driver_version // 1000
        if version >= _MIN_PTXAS_VERSION and is_loadable:
            return path
    return None


@functools.cache
def prefetch_ptxas_version() -> None:
    """Runs `ptxas --version` while the first function's dispatch manifest is being compiled."""

    def find() -> None:
        with contextlib.suppress(CompileError, OSError):  # The caller of `find_ptxas` reports it.
            find_ptxas()

    threading.Thread(target=find).start()


def get_file_identity(program: str | Path | None) -> object:
    """Returns the real path, size and modification time of `program`, as a cache key."""
    if program is None:
        return None
    status = os.stat(program)
    return os.path.realpath(program), status.st_size, status.st_mtime_ns


def run_tool(
    name: str,
    arguments: Sequence[str],
    input_text: str = "",
    ptxas: str | None = None,
    directory: Path | None = None,
) -> tuple[bytes, str]:
    """Runs the tool `name` in `directory` with `input_text` on stdin. Returns (stdout, stderr)."""
    environment = {"GLIBC_TUNABLES": _MALLOC_TUNABLES, **os.environ}
    if ptxas:
        environment["TILECORE_PTXAS"] = os.path.abspath(ptxas)
    process = subprocess.run(
        [TOOL_DIRECTORY.absolute() / name, *arguments],
        input=input_text.encode(),
        capture_output=True,
        env=environment,
        cwd=directory,
    )
    stderr = process.stderr.decode(errors="replace").strip()
    if process.returncode < 0:
        raise CompileError(f"{name} crashed ({signal.strsignal(-process.returncode)})\n{stderr}")
    if process.returncode != 0:
        raise CompileError(stderr)
    return process.stdout, stderr
