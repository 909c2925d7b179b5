# RUN: %python %s %t
"""The timing model predicts PTX kernels that have a known bound at that bound."""

import json
from pathlib import Path

import numpy as np
from runner import enter_scratch_directory, expect_failure, run_kernel

enter_scratch_directory()

PROLOGUE = """.version 8.8
.target {target}
.file 1 "source.py"
.extern .shared .align 1024 .b8 smem[];
.visible .entry k(.param .u64 data{parameters}) {{
.reg .pred %p, %t0; .reg .b32 %t, %block, %smem, %i, %r<140>; .reg .b64 %data, %d<8>;
ld.param.u64 %data, [data]; mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %smem, smem;
setp.eq.u32 %t0, %t, 0;
"""
H100_MULTIPROCESSORS = 132


def write_kernel(
    body,
    blocks=1,
    threads=128,
    target="sm_90a",
    shared_bytes=200_000,
    data=1 << 10,
    tensor_map=None,
    code="k.ptx",
):
    """`data` is an array of i32, or the size of one. The default shared memory allows one block.

    `tensor_map` has the fields of a tensor map of `data`, which becomes the parameter `map`.
    `code` can name another file to launch instead of `body`.
    """
    parameters = ", .param .align 64 .b8 map[128]" if tensor_map else ""
    Path("k.ptx").write_text(PROLOGUE.format(target=target, parameters=parameters) + body + "\n}\n")
    buffer = {"name": "data", "role": "output", "dtype": "i32", "shape": [data]}
    if isinstance(data, np.ndarray):
        np.save("data.npy", data)
        buffer |= {"shape": data.shape, "file": "data.npy"}
    case = {"schema": 1, "target": target, "code": code, "entry": "k", "grid": [blocks, 1, 1]}
    case |= {"block": [threads, 1, 1], "dynamic_shared_bytes": shared_bytes, "buffers": [buffer]}
    case["params"] = [{"kind": "buffer", "buffer": "data"}]
    if tensor_map:
        case["params"].append({"kind": "tensor_map", "buffer": "data", **tensor_map})
    Path("launch.json").write_text(json.dumps(case))


def predict_launch(body, *options, **keywords):
    """Returns the metadata of the launch, whose `cycles` exclude the launch overhead."""
    write_kernel(body, **keywords)
    run_kernel("launch.json", "--timeline", "t.json", *options, expected_message="not measured")
    (launch,) = json.loads(Path("t.json").read_text())["metadata"]["launches"]
    launch["cycles"] -= 1000 * launch["launch_overhead_us"] * launch["clock_ghz"]
    return launch


def make_loop(count, body):
    return f"""mov.u32 %i, 0; loop: {body}
    add.u32 %i, %i, 1; setp.lt.u32 %p, %i, {count}; @%p bra loop;"""


def repeat_instruction(count, pattern):
    return "".join(pattern.format(index) for index in range(count))


def check_bound(launch, cycles, unit=None, tolerance=0.06):
    # A warp exits without waiting for its last instructions.
    assert cycles - 64 <= launch["cycles"] <= cycles * (1 + tolerance), (cycles, launch)
    assert unit in (None, launch["limiting_unit"]), launch


def read_chip_figure(chip, name):
    rows = (line.split() for line in run_kernel("--show-chip", chip).splitlines())
    return next(float(row[1]) for row in rows if row[0] == name)


# A partition computes 4 exponentials per cycle, and 8 on a B300.
EXPONENTIALS = repeat_instruction(16, "ex2.approx.ftz.f32 %r{0}, %r{0};")
check_bound(predict_launch(make_loop(200, EXPONENTIALS), threads=256), 200 * 16 * 2 * 8)
check_bound(
    predict_launch(make_loop(200, EXPONENTIALS), threads=256, target="sm_103a"), 200 * 16 * 2 * 4
)

# Independent FMAs are bound by issue slots, and dependent ones by their latency.
FMA = "fma.rn.f32 %r{0}, %r{0}, %r99, %r99;"
check_bound(predict_launch(make_loop(50, repeat_instruction(96, FMA)), threads=256), 50 * 96 * 2)
latency = read_chip_figure("H100", "aluLatency")
check_bound(predict_launch(make_loop(50, 96 * FMA.format(0))), 50 * 96 * latency, "latency")

# As with ptxas, moves are free, and the FMAs that follow exponentials fill the gaps between them.
mixed = EXPONENTIALS + "".join(map(FMA.format, range(20, 84))) + 50 * "mov.b32 %r90, %r91;"
check_bound(predict_launch(make_loop(200, mixed)), 200 * 16 * 8, tolerance=0.15)

# Shared memory serves one transaction per cycle, and a stride of 2 words needs 2 of them.
for stride in (1, 2, 8):
    loads = repeat_instruction(32, "ld.shared.b32 %r{0}, [%r100];")
    body = f"mad.lo.u32 %r100, %t, {4 * stride}, %smem;" + make_loop(50, loads)
    check_bound(
        predict_launch(body, blocks=H100_MULTIPROCESSORS, threads=256),
        50 * 32 * 8 * stride,
        "shared memory",
    )


def make_wgmma_loop(columns, suffix=""):
    accumulator = ", ".join(f"%r{index}" for index in range(columns // 2))
    mma = f"""wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16 {{{accumulator}}},
        %d0, %d0, 1, 1, 1, 0, 0;"""
    group = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;"
    return "mov.b64 %d0, 64; wgmma.fence.sync.aligned;" + make_loop(100, 8 * mma + group + suffix)


# A 64xNx16 wgmma takes N/2 cycles, unless reading its (64 + N) x 32 bytes takes longer.
check_bound(predict_launch(make_wgmma_loop(256)), 800 * 128)
check_bound(predict_launch(make_wgmma_loop(32)), 800 * 24)
# A warp issues a whole group ahead, which hides its other work for nearly the group's duration.
check_bound(predict_launch(make_wgmma_loop(128, 70 * FMA.format(99))), 800 * 64)
launch = predict_launch(make_wgmma_loop(256), blocks=H100_MULTIPROCESSORS)
assert launch["tensor_core_utilization"] > 0.95 and launch["limiting_unit"] == "tensor core", launch
# One more block needs a second wave.
check_bound(predict_launch(make_wgmma_loop(256), blocks=H100_MULTIPROCESSORS + 1), 2 * 800 * 128)

# A 128x256x16 tcgen05.mma takes 128 cycles, and the kernel waits for its commit.
DESCRIPTOR = 1 << 4 | 256 // 8 << 17 | 128 // 16 << 24
tcgen05 = f"""mov.b64 %d0, 64; @!%t0 exit; mbarrier.init.shared.b64 [%smem], 1;
    {make_loop(300, f"tcgen05.mma.cta_group::1.kind::f16 [0], %d0, %d0, {DESCRIPTOR}, 1;")}
    tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%smem];
    wait: mbarrier.try_wait.parity.shared.b64 %p, [%smem], 0; @!%p bra wait;"""
check_bound(predict_launch(tcgen05, target="sm_100a", threads=32), 300 * 128)

# Blocks that read different data are bound by DRAM, and blocks that read the same are not.
BLOCK_BYTES = 1 << 20


def make_streaming_reads(block_stride, count=BLOCK_BYTES // 65536):
    loads = "".join(
        f"ld.global.v4.b32 {{%r{i}, %r{i + 1}, %r{i + 2}, %r{i + 3}}}, [%d0 + {i * 2048}];"
        for i in range(0, 32, 4)
    )
    sums = repeat_instruction(32, "xor.b32 %r100, %r100, %r{0};")
    return f"""mad.wide.u32 %d0, %block, {block_stride}, %data; mad.wide.u32 %d0, %t, 16, %d0;
        {make_loop(count, loads + sums + "add.u64 %d0, %d0, 65536;")}"""


total_bytes = H100_MULTIPROCESSORS * BLOCK_BYTES
sizes = {"blocks": H100_MULTIPROCESSORS, "threads": 512, "data": total_bytes // 4}
for chip in ("H100", "H200"):
    distinct = predict_launch(make_streaming_reads(BLOCK_BYTES), "--chip", chip, **sizes)
    cycles = total_bytes / read_chip_figure(chip, "dramGbPerSecond") * distinct["clock_ghz"]
    check_bound(distinct, cycles, "DRAM")
identical = predict_launch(make_streaming_reads(0), **sizes)
assert identical["utilization"]["DRAM"] < 0.05 and identical["cycles"] < cycles, identical
# DRAM traffic takes power, which lowers the clock.
assert distinct["clock_ghz"] < identical["clock_ghz"] - 0.05, (distinct, identical)

# Every second block reads half as much, and then leaves its share of DRAM to the others.
uneven = "and.b32 %r101, %block, 1; mad.lo.u32 %r101, %r101, 8, 8;"
uneven += make_streaming_reads(BLOCK_BYTES, "%r101")
launch = predict_launch(uneven, **sizes)
cycles = 0.75 * total_bytes / read_chip_figure("H100", "dramGbPerSecond") * launch["clock_ghz"]
check_bound(launch, cycles, "DRAM")

# Tensor loads of 16 rows take their setup time. The whole chip shares the rate at which
# out-of-bounds rows are filled, so that limits only a large grid.
TENSOR_LOAD = """cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
    [%r100], [%d0, {%r101, %r101}], [%smem]; add.u32 %r100, %r100, 2048;"""
tensor_loads = f"""@!%t0 exit; mov.u64 %d0, map; cvta.param.u64 %d0, %d0;
    add.u32 %r100, %smem, 1024; mov.u32 %r101, 0; mbarrier.init.shared.b64 [%smem], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [%smem], {90 * 2048};
    {make_loop(90, TENSOR_LOAD)}
    wait: mbarrier.try_wait.parity.shared.b64 %p, [%smem], 0; @!%p bra wait;"""
tensor_map = {"data_type": "FLOAT32", "rank": 2, "global_strides": [128], "box_dim": [32, 16]}
tensor_map |= {"element_strides": [1, 1], "interleave": "NONE", "swizzle": "NONE"}
tensor_map |= {"l2_promotion": "NONE", "oob_fill": "NONE"}
setup, fill_rate = (read_chip_figure("H100", name) for name in ("bulkCopyCycles", "fillRate"))
l2_rate = read_chip_figure("H100", "l2GbPerSecond") / 2
for row_count, blocks in [(16, 1), (1, 1), (14, H100_MULTIPROCESSORS), (1, H100_MULTIPROCESSORS)]:
    rows_map = tensor_map | {"global_dim": [32, row_count]}
    launch = predict_launch(tensor_loads, "--chip", "H100@2", blocks=blocks, tensor_map=rows_map)
    fill = (16 - row_count) * blocks / fill_rate
    l2_cycles = row_count * 128 * blocks / l2_rate
    if fill > setup:
        cycles = 90 * fill + read_chip_figure("H100", "dramLatency")
        check_bound(launch, cycles, "out-of-bounds fill")
    elif fill + l2_cycles > setup:
        check_bound(launch, 90 * (fill + l2_cycles))
    else:
        # The latency of the last load is up to a third of the total.
        check_bound(launch, 90 * setup, None, tolerance=0.35)

# Out-of-bounds rows add to L2's time, also if only every eighth block has them.
edge_loads = f"""@!%t0 exit; mov.u64 %d0, map; cvta.param.u64 %d0, %d0;
    and.b32 %r101, %block, 7; setp.eq.u32 %p, %r101, 5; selp.b32 %r101, 48, 0, %p;
    mbarrier.init.shared.b64 [%smem], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [%smem], {{bytes}};
    {make_loop(100, TENSOR_LOAD.split("[")[0] + "[%smem + 1024], [%d0, {{0, %r101}}], [%smem];")}
    wait: mbarrier.try_wait.parity.shared.b64 %p, [%smem], 0; @!%p bra wait;"""
sizes = {"blocks": H100_MULTIPROCESSORS, "data": 1 << 12}
edge_map = tensor_map | {"global_dim": [32, 64], "box_dim": [32, 64]}
body = edge_loads.format(bytes=100 * 64 * 128)
launch = predict_launch(body, "--chip", "H100@2", tensor_map=edge_map, **sizes)
edge_rows = 16 * 48
check_bound(launch, 100 * (H100_MULTIPROCESSORS * 64 * 128 / l2_rate + edge_rows / fill_rate))

# Rows that straddle cache lines pass the same unit, and rows of half a line do not.
aligned_loads = edge_loads.replace("48, 0, %p", "0, 0, %p").format(bytes=100 * 64 * 64)
for stride, is_straddling in [(128, False), (144, True)]:
    narrow_map = edge_map | {"global_strides": [stride], "box_dim": [16, 64]}
    launch = predict_launch(aligned_loads, tensor_map=narrow_map, **sizes)
    assert ("out-of-bounds fill" in launch["utilization"]) == is_straddling, launch

# Stores take more of L2's time than loads.
stores = "mad.wide.u32 %d0, %t, 16, %data;"
stores += make_loop(100, "st.global.v4.b32 [%d0], {%t, %t, %t, %t};")
launch = predict_launch(stores, "--chip", "H100@2", threads=512, **sizes)
stored_bytes = H100_MULTIPROCESSORS * 100 * 512 * 16
check_bound(launch, stored_bytes * read_chip_figure("H100", "l2StoreCost") / l2_rate, "L2")

# Gathers of 4 rows are bound by the issue rate of one warp, and by the copy engine with four warps,
# whether one lane issues them or each lane does.
GATHER = """cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes
    [%r100], [%d0, {0, %r101, %r102, %r103, %r104}], [%smem];"""
gather_map = tensor_map | {"global_dim": [8, 128], "global_strides": [32], "box_dim": [8, 1]}
GATHER_COUNT = 4096
issue_cycles = read_chip_figure("B200", "bulkCopyCycles") / 2
engine_cycles = read_chip_figure("B200", "gatherCopyCycles")
for warps, lanes, cycles in [(1, 32, issue_cycles), (4, 1, engine_cycles), (4, 32, engine_cycles)]:
    gathers = f"""mov.u64 %d0, map; cvta.param.u64 %d0, %d0; mad.lo.u32 %r100, %t, 128, %smem;
        add.u32 %r100, %r100, 128; and.b32 %r101, %t, 31;
        add.u32 %r102, %r101, 32; add.u32 %r103, %r101, 64; add.u32 %r104, %r101, 96;
        @%t0 mbarrier.init.shared.b64 [%smem], 1;
        @%t0 mbarrier.arrive.expect_tx.shared.b64 _, [%smem], {GATHER_COUNT * 128}; bar.sync 0;
        setp.ge.u32 %p, %r101, {lanes}; @%p exit;
        {make_loop(GATHER_COUNT // (8 * warps * lanes), 8 * GATHER)}
        wait: mbarrier.try_wait.parity.shared.b64 %p, [%smem], 0; @!%p bra wait;"""
    launch = predict_launch(gathers, threads=32 * warps, target="sm_100a", tensor_map=gather_map)
    check_bound(launch, GATHER_COUNT * cycles)

# With room for several blocks, one's latency hides another's.
chain = make_loop(10, 96 * FMA.format(0))
alone = predict_launch(chain, blocks=8 * H100_MULTIPROCESSORS)
paired = predict_launch(chain, blocks=8 * H100_MULTIPROCESSORS, shared_bytes=100_000)
assert (alone["blocks_per_multiprocessor"], paired["blocks_per_multiprocessor"]) == (1, 2)
assert 1.9 < alone["cycles"] / paired["cycles"] < 2.1, (alone, paired)

# On RDNA, WMMAs and FMAs share the vector ALU, and the oldest wave has priority. The blocks of
# later waves are therefore slower than the first, and all together take the sum of their work.
fmas = "".join(
    f"%x{index + 1} = call <8 x float> @llvm.fma(<8 x float> %x{index}, <8 x float> %x{index}, "
    f"<8 x float> %x{index})\n"
    for index in range(8)
)
Path("k.ll").write_text(f"""target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k(ptr addrspace(1) %data) "amdgpu-flat-work-group-size"="128,128" {{
entry:
  %a = load <16 x half>, ptr addrspace(1) %data
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %c = phi <8 x float> [zeroinitializer, %entry], [%x8, %loop]
  %x0 = call <8 x float> @llvm.amdgcn.wmma.f32.16x16x16.f16(<16 x half> %a, <16 x half> %a,
                                                            <8 x float> %c)
  {fmas}
  %next = add i32 %i, 1
  %continue = icmp ult i32 %next, 400
  br i1 %continue, label %loop, label %exit
exit:
  store <8 x float> %x8, ptr addrspace(1) %data
  ret void
}}""")
for wave_count in (4, 4 + 2 / 3):
    blocks = round(wave_count * 6 * read_chip_figure("RX 7900 XTX", "multiprocessors"))
    launch = predict_launch("", blocks=blocks, target="gfx1100", shared_bytes=20_000, code="k.ll")
    assert launch["blocks_per_multiprocessor"] == 6, launch
    busy_fraction = launch["utilization"]["tensor core"] + launch["utilization"]["vector ALU"]
    assert 0.95 < busy_fraction <= 1, (wave_count, launch)

# Work that falls with the block index is extrapolated from a sample.
count = 8 * H100_MULTIPROCESSORS
triangle = f"sub.u32 %r100, {count}, %block;" + make_loop("%r100", EXPONENTIALS)
launch = predict_launch(triangle, blocks=count, threads=256)
assert launch["sampled_clusters"] < count // 10, launch
check_bound(launch, count * (count + 1) // 2 * 256 / H100_MULTIPROCESSORS)

# Blocks share a queue of work: a sampled block must not take it all.
queue = f"""next: mov.u32 %r101, 0; @%t0 atom.global.add.u32 %r101, [%data], 1;
    shfl.sync.idx.b32 %r101, %r101, 0, 31, -1; setp.ge.u32 %p, %r101, 64; @%p exit;
    {make_loop(1000, EXPONENTIALS)} bra next;"""
launch = predict_launch(queue, blocks=16, threads=32, data=np.zeros(1, np.int32))
check_bound(launch, 4 * 1000 * 128, tolerance=0.5)

# Warp 1 waits at a barrier for warp 0, and the trace says so, with the source line.
predict_launch(
    f"""setp.ge.u32 %p, %t, 32; @%p bra join; {make_loop(20, EXPONENTIALS)}
    join:
    .loc 1 7 3
    bar.sync 0;""",
    threads=64,
)
trace = json.loads(Path("t.json").read_text())
assert trace["metadata"]["modelled"] is True and trace["metadata"]["chip"] == "H100"
events = trace["traceEvents"]
tracks = {event["args"]["name"]: event["tid"] for event in events if event["name"] == "thread_name"}
assert {"warp 0", "warp 1", "special function unit"} <= tracks.keys(), tracks
(stall,) = (e for e in events if e["tid"] == tracks["warp 1"] and e["name"] == "stall: barrier")
assert stall["args"]["source"] == "source.py:7:3", stall
assert stall["dur"] > 20 * 128 / 1000 / read_chip_figure("H100", "clockGhz"), stall

# A fixed clock changes the time of arithmetic, and not its cycles.
fast, slow = (predict_launch(chain, "--chip", f"H200@{ghz}") for ghz in (2, 1))
assert (fast["clock_ghz"], slow["clock_ghz"]) == (2, 1), (fast, slow)
assert abs(fast["cycles"] - slow["cycles"]) < 1 and slow["time_us"] > fast["time_us"], (fast, slow)

# For a compiled function, the tensor cores' busy cycles are its arithmetic at the peak rate.
SIZE = 1024
MATMUL = Path(__file__).parents[2] / "examples" / "matmul.mlir"
for target in ("sm_90a", "sm_100a", "gfx1100", "gfx1201", "gfx942"):
    shapes = ["--shape", f"{SIZE}x{SIZE}"] * 2
    run_kernel(MATMUL, "--target", target, *shapes, "--timeline", "t.json")
    metadata = json.loads(Path("t.json").read_text())["metadata"]
    chip = metadata["chip"]
    rate = read_chip_figure(chip, "mmaRate") * read_chip_figure(chip, "multiprocessors")
    busy_cycles = metadata["tensor_core_utilization"] * metadata["cycles"]
    assert abs(busy_cycles * rate / SIZE**3 - 1) < 0.01, (target, metadata)
    assert 0 < metadata["tensor_core_utilization"] < 1, (target, metadata)

# Bad input.
options = "launch.json", "--timeline", "bad.json"
expect_failure(*options, "--chip", "H9", expected_message="has no chip 'H9'; it has A100, ")
expect_failure(*options, "--chip", "H100@0", expected_message="a number from 0.1 to 10 GHz")
expect_failure(*options, "--chip", "mi300x", expected_message="MI300X cannot run code for")
expect_failure(*options, "--device", "gpu", expected_message="--timeline uses a model")
expect_failure("launch.json", "--chip", "H100", expected_message="--timeline, which is missing")
write_kernel("@%t0 mbarrier.init.shared.b64 [%smem], 1; bar.sync 0;" + tcgen05.splitlines()[-1])
expect_failure(*options, expected_message="deadlock: ")
assert not Path("bad.json").exists()
