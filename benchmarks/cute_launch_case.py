"""Helpers that write a kernel of CUTLASS's CuTe DSL as a launch case, with no GPU."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

MULTIPROCESSORS = {"sm_90a": 132, "sm_100a": 148}
MAX_SHARED_BYTES = 232_448
Parameter = dict[str, Any]


def compile_kernel(
    script: str, arguments: Sequence[str], target: str, environment: Mapping[str, str]
) -> tuple[str, str]:
    """Returns the PTX and the MLIR that `script` compiles.

    It runs in a new process, because the DSL reads the target when it is imported.
    """
    with tempfile.TemporaryDirectory() as directory:
        process = subprocess.run(
            [sys.executable, str(Path(script).resolve()), *arguments],
            cwd=directory,
            env={**os.environ, **environment, "CUTE_DSL_ARCH": target, "CUTE_DSL_KEEP": "ptx,ir"},
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            raise RuntimeError(f"{script} did not compile its kernel:\n{process.stderr}")
        # The main kernel is the largest.
        ptx, mlir = (
            max((path.read_text() for path in Path(directory).glob(f"*.{x}")), key=len)
            for x in ("ptx", "mlir")
        )
    return ptx.rstrip("\0"), mlir


def make_scalar(value: float, type_name: str = "i32") -> Parameter:
    return {"kind": "scalar", "type": type_name, "value": value}


def make_struct(size: int, fields: Sequence[Parameter], offsets: Sequence[int]) -> Parameter:
    located = [field | {"field_offset": x} for field, x in zip(fields, offsets, strict=True)]
    return {"kind": "struct", "bytes": size, "fields": located}


def make_tensor_map(
    buffer: str,
    data_type: str,
    extents: Sequence[int],
    byte_strides: Sequence[int],
    box: Sequence[int],
    swizzle: str,
) -> Parameter:
    return {
        "kind": "tensor_map",
        "buffer": buffer,
        "data_type": data_type,
        "rank": len(extents),
        "global_dim": extents,
        "global_strides": byte_strides,
        "box_dim": box,
        "element_strides": [1] * len(extents),
        "interleave": "NONE",
        "swizzle": swizzle,
        "l2_promotion": "L2_128B",
        "oob_fill": "NONE",
    }


def describe_kernel(ptx: str, target: str) -> dict[str, Any]:
    """Returns the fields of `launch.json` that do not depend on the problem."""
    return {
        "schema": 1,
        "target": target,
        "code": "kernel.ptx",
        "entry": re.findall(r"\.entry (\w+)", ptx)[0],
        "block": [int(re.findall(r"\.reqntid (\d+)", ptx)[0]), 1, 1],
        "dynamic_shared_bytes": MAX_SHARED_BYTES,
    }


def write_case(directory: Path, ptx: str, launch: Mapping[str, Any]) -> Path:
    """Returns the path of the `launch.json`."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "kernel.ptx").write_text(ptx)
    path = directory / "launch.json"
    path.write_text(json.dumps(launch, indent=1))
    return path
