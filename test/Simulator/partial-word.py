# RUN: %python %s %t
"""Only a compare-and-swap loop may access the 32-bit word in which a buffer ends."""

import json
from pathlib import Path

import numpy as np
from runner import enter_scratch_directory, expect_failure, run_kernel

enter_scratch_directory()

LOAD = "ld.global.b32 %old, [%data + 4];"
# Each thread adds 1 to the last of three 16-bit elements.
LOOP = """retry: mov.b32 %guess, %old; add.u32 %new, %guess, 1;
    atom.global.cas.b32 %old, [%data + 4], %guess, %new;
    setp.ne.u32 %p, %old, %guess; @%p bra retry;"""


def write_kernel(body):
    Path("k.ptx").write_text(f""".version 8.8
.target sm_80
.visible .entry k(.param .u64 data) {{
.reg .pred %p; .reg .b32 %old, %guess, %new; .reg .b64 %data; ld.param.u64 %data, [data];
{body}
}}
""")
    buffer = {"name": "data", "role": "output", "dtype": "i16", "shape": [3], "file": "data.npy"}
    case = {"schema": 1, "target": "sm_80", "code": "k.ptx", "entry": "k", "buffers": [buffer]}
    case |= {"grid": [2, 1, 1], "block": [32, 1, 1], "dynamic_shared_bytes": 0}
    case["params"] = [{"kind": "buffer", "buffer": "data"}]
    Path("launch.json").write_text(json.dumps(case))


np.save("data.npy", np.array([1, 2, 3], np.int16))
write_kernel(LOAD + LOOP)
run_kernel("launch.json", "--device", "sim", "--strict", "--output", "out.npy")
np.testing.assert_array_equal(np.load("out.npy"), [1, 2, 3 + 64])

for body, access in [
    (LOAD, "read at offset 4"),
    (LOAD + "mov.b32 %old, 0;" + LOOP, "read at offset 4"),
    ("atom.global.add.u32 %old, [%data + 4], 1;", "read at offset 4"),
    ((LOAD + LOOP).replace("+ 4]", "+ 8]"), "read at offset 8"),
    (LOAD + LOOP.replace("%guess, 1", "%guess, 65536"), "written at offset 4"),
]:
    write_kernel(body)
    message = f"out-of-bounds: 4 bytes are {access} of a global buffer of 6 bytes"
    expect_failure("launch.json", "--device", "sim", expected_message=message)
