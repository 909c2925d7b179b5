# For each documented limit, a program just within it runs, and one past it gets a diagnostic.
# RUN: %python %s %t

import numpy as np
from programs import DOUBLE_IN_PLACE, make_function, write_program
from runner import enter_scratch_directory, expect_failure, run_kernel

enter_scratch_directory()


def write_nested_loops(depth):
    loops = "".join(f"scf.for %i{i} = %c0 to %m step %m : i32 {{\n" for i in range(depth))
    return write_program(make_function(loops + DOUBLE_IN_PLACE + "}" * depth))


run_kernel(*write_nested_loops(60), "--check", expected_message="check passed")
expect_failure(
    *write_nested_loops(70), expected_message="error: 'scf.for' op is nested more than 64 deep"
)
expect_failure(
    *write_nested_loops(100_000), expected_message="error: brackets are nested more than 256 deep"
)
expect_failure(
    *write_program("module attributes {a = " + "[" * 10**6),
    expected_message=":1:279: error: brackets are nested",
)
# Brackets in comments and strings do not count.
quoted = '"' + '(\\"' * 300 + '"'
run_kernel(
    *write_program(make_function(name=quoted) + "// " + "{" * 300),
    "--check",
    expected_message="check passed",
)


def write_dependency_chain(length):
    """The chains reach the recursive code for epilogue subtiles, roles and tile origins."""
    steps = "".join(
        f"%i{i + 1} = arith.subi %m, %i{i} : i32\n%v{i + 1} = arith.subf %zeros, %v{i} : !tile\n"
        for i in range(length)
    )
    body = f"""
      %i0 = tile.id block
      %zeros = arith.constant dense<0.0> : !tile
      %a = tile.load %y[%c0, %c0] : !tile.view<?x?xf16> -> tensor<64x16xf16>
      %b = tile.load %y[%c0, %c0] : !tile.view<?x?xf16> -> tensor<16x8xf16>
      %v0 = tile.mma %a, %b, %zeros : tensor<64x16xf16>, tensor<16x8xf16>, !tile
      {steps}
      tile.store %v{length}, %x[%i{length}, %c0] : !tile, !view"""
    return write_program(make_function(body, tile="64x8", arguments=", %y: !tile.view<?x?xf16>"))


run_kernel(*write_dependency_chain(4090), "--check", expected_message="check passed")
expect_failure(
    *write_dependency_chain(4100),
    expected_message="ends a chain of more than 4096 dependent ops; use a loop",
)

# Each value is used twice, so there are 2^60 paths through these.
doubling = "".join(f"%v{i + 1} = arith.addi %v{i}, %v{i} : i32\n" for i in range(60))
bound = f"%v0 = arith.subi %m, %n : i32\n{doubling} %bound = arith.maxsi %v60, %c1 : i32\n"
loop = f"tile.for_tiles (%i) to (%bound) step [8] {{ {DOUBLE_IN_PLACE} }}"
run_kernel(
    *write_program(make_function(bound + loop)),
    "--check",
    "--shape=8x8",
    expected_message="check passed",
)

many_loops = f"scf.for %i = %c0 to %m step %c1 : i32 {{ {DOUBLE_IN_PLACE} }}" * 5000
expect_failure(
    *write_program(make_function(many_loops, tile="128x128")),
    expected_message="'tile.launch' op is too long",
)
expect_failure(*write_program(make_function(tile="1024x1024")), expected_message="must be tile")
expect_failure(
    *write_program(make_function(tile="512x512")),
    expected_message="requires 512 registers per thread",
)

tiles = f"tile.for_tiles (%i, %j) to (%big, %big) step [1, 1] {{ {DOUBLE_IN_PLACE} }}"
constant = make_function(tiles, host="%big = arith.constant 65536 : i32")
expect_failure(*write_program(constant), expected_message="has more than 1073741824 tiles")
expect_failure(
    *write_program(make_function(tiles.replace("%big", "%m"))),
    "--shape=65536x1",
    expected_message="4294967296 blocks",
)

persistent = make_function(tiles.replace("%big", "%m")).replace(
    "launch", "launch schedule <persistent = true>"
)
expect_failure(*write_program(persistent), "--shape=50000x1", expected_message="2500000000 blocks")

workspace = make_function(
    DOUBLE_IN_PLACE.replace("%x[", "%w[", 1),
    host="%size = arith.muli %m, %m : i32\n%w = tile.alloc(%size, %size) : !view",
)
expect_failure(
    *write_program(workspace), "--shape=1000x1", expected_message="the simulator cannot allocate"
)

# A step of 0 must not hang.
dynamic_step_loop = f"scf.for %i = %c0 to %m step %step : i32 {{ {DOUBLE_IN_PLACE} }}"
on_host = write_program(make_function(dynamic_step_loop, host="%step = arith.subi %m, %n : i32"))
expect_failure(*on_host, "--shape=8x8", expected_message="the step of a loop must be positive")
run_kernel(*on_host, "--shape=8x5", "--check", expected_message="check passed")
run_kernel(*on_host, "--shape=0x5")
on_device = write_program(make_function("%step = tile.id block\n" + dynamic_step_loop))
np.save("x.npy", np.ones((8, 8), np.float32))
run_kernel(*on_device, "--input=x.npy", "--output=y.npy")
assert (np.load("y.npy") == 1).all()
expect_failure(*on_device, "--check", expected_message="the loop's step is 0")
