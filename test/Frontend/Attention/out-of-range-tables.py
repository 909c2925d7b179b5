# Lengths, page tables, offsets and block-sparse masks are in device memory, which the launch checks
# cannot read. For any contents, attention stays in bounds, has no race, and either completes or
# fails an assertion that names the table.
# RUN: %python %s %t %all %if full %{ 8 %} %else %{ 1 %}

import re
import subprocess
import sys

import numpy as np
from runner import enter_scratch_directory
from sweep import expand_braces

from attention import Case, make_arrays, write_command

ASSERTION = r"assertion: (kv_lengths|page_table|q_offsets|kv_offsets|block_counts|block_indices) "
CASES = [
    "keys=96 lengths=1,1,1,1,1,1 page=48 causal window=20 queries=9 lse",
    "keys=256 lengths=1,1,1,1,1,1 page=16 queries=1",
    "keys=256 lengths=1,1,1 page=16 queries=9 q_offsets=0,1,2,9 heads=2",
    "keys=130 queries=70 q_offsets=0,9,20,70 kv_offsets=0,9,20,130 blocks=64,32 causal",
]


def make_out_of_range_arrays(case, seed):
    """Returns the arrays of `case`, with each table holding boundary and out-of-range values."""
    random = np.random.default_rng(seed)
    arrays = make_arrays(case)
    values = [-(2**31), -(2**30), -1, 0, 1, 17, case.keys, case.keys + 1, 2**30, 2**31 - 1]
    for array in arrays.values():
        if array.dtype.kind == "i":
            array[...] = random.choice(values, array.shape)
    return arrays


enter_scratch_directory()
for target_index, target in enumerate(expand_braces(sys.argv[2])):
    for description in CASES:
        for seed in range(int(sys.argv[3])):
            case = Case.parse(description)
            arrays = make_out_of_range_arrays(case, [target_index, seed])
            command = write_command(target, case, arrays, ".")
            command.remove("--check")
            result = subprocess.run(["kernel-run", *command], capture_output=True, text=True)
            output = result.stdout + result.stderr
            assert result.returncode == 0 or re.search(ASSERTION, output), (command, output)
