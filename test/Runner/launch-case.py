# RUN: %python %s %t
import os
from pathlib import Path

import numpy as np
from runner import enter_scratch_directory, expect_failure, run_kernel, write_case

enter_scratch_directory()
SIM = ("--device", "sim")

output = run_kernel(
    write_case(), *SIM, "--output", "y.npy", expected_message="check passed: y (4x8xf32)"
)
assert "device: simulator (sm_80)" in output
assert np.array_equal(np.load("y.npy"), np.load("expected.npy"))
assert "check" not in run_kernel(write_case(lambda c: c.pop("check")), *SIM)
expect_failure("launch.json", "--check", expected_message="has no check")
run_kernel(
    write_case(lambda c: c.update(block=[32.0, 1, 1])), *SIM, expected_message="check passed"
)

# A failed run neither modifies an existing output nor leaves temporary files.
before = Path("y.npy").read_bytes(), sorted(os.listdir())
wrong_case = write_case(lambda c: c["params"][2].update(value=2))
output = expect_failure(
    wrong_case, *SIM, "--output", "y.npy", expected_message="31 of 32 elements wrong"
)
assert "[0, 1]: got 2, expected 3" in output
assert before == (Path("y.npy").read_bytes(), sorted(os.listdir()))
expect_failure(
    write_case(),
    *SIM,
    "--output",
    "no/y.npy",
    expected_message="cannot write no/y.npy: No such file",
)
expect_failure(
    write_case(), "--output", "a", "--output", "b", expected_message="has 1 output buffers"
)

# A store that never happens leaves NaN.
expect_failure(
    write_case(lambda c: c.update(block=[31, 1, 1])), *SIM, expected_message="[3, 7]: got -nan"
)


def scale_in_place(case):
    """Makes three blocks read and write the same elements."""
    case["grid"][0] = 3
    case["params"][1]["buffer"] = "x"


output = expect_failure(write_case(scale_in_place), *SIM, expected_message="race: ")
assert output.count("race: ") == 1 and "count: " not in output, output
output = expect_failure("launch.json", "--all-reports", expected_message="count: ")
assert output.count("race: ") == output.count("count: 2") == 2, output

for edit, message in [
    (lambda c: c.update(schema=2), "schema: expected 1, found 2"),
    (lambda c: c.pop("entry"), "entry is missing"),
    (lambda c: c.update(grid=[1, 1]), "grid: expected a list of 3, found a list of 2"),
    (lambda c: c.update(block=[0, 1, 1]), "block[0]: expected an integer from 1"),
    (lambda c: c.update(warp_size=64), "warp_size: expected 32 on sm_80, found 64"),
    (lambda c: c.update(code="gone.ptx"), "cannot read gone.ptx: No such file"),
    (lambda c: c["params"][0].update(buffer="z"), 'params[0].buffer: expected one of x, y, found "z"'),
    (lambda c: c["params"][0].update(offset=129), "params[0].offset: expected an integer from 0 to 128"),
    (lambda c: c["params"][2].update(type="i32", value=2**32), "params[2].value: expected an integer"),
    (lambda c: c["buffers"][1].update(name="x"), "buffers[1].name: expected a name that no other"),
    (lambda c: c["buffers"][0].update(shape=[8, 4]), "x.npy holds 4x8xf32, but the buffer is 8x4xf32"),
    (lambda c: c["buffers"][1].update(shape=[2**40, 2**40]), "the shape 1099511627776x1099511627776 is too large"),
    (lambda c: c["buffers"][1].update(shape=[2**20, 2**20]), "the buffer 'y' takes 4398046511104 bytes, and there is memory for only"),
]:  # fmt: skip
    expect_failure(write_case(edit), *SIM, expected_message="launch.json: " + message)

Path("launch.json").write_text('{"schema": 1,\n  oops}')
expect_failure("launch.json", expected_message="launch.json: parse error at line 2")

# A misspelt key must not drop a check or an offset.
for edit, message in [
    (lambda c: c.update(checks=c.pop("check")), 'unknown key "checks"; expected one of schema,'),
    (lambda c: c["check"].update(tol=1), 'check: unknown key "tol"'),
    (lambda c: c["buffers"][1].update(path="x.npy"), 'buffers[1]: unknown key "path"'),
    (lambda c: c["params"][0].update(ofset=4), 'params[0]: unknown key "ofset"'),
    (lambda c: c["params"][2].update(offset=4), 'params[2]: unknown key "offset"'),
]:
    expect_failure(write_case(edit), *SIM, expected_message=message)
