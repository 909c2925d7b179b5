# RUN: %pytest
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support import load_example, make_random

import tilecore as tc
from tilecore import scheduled as ts

matmul = load_example("matmul")["matmul"]


@pytest.mark.parametrize(
    ("target", "op", "instruction"),
    [
        ("sm_100a", "tile.umma", "tcgen05.mma"),
        ("gfx1100", "tile.tiled_mma", "v_wmma_f32_16x16x16_f16"),
    ],
)
def test_attributes(target, op, instruction):
    program = matmul.compile(make_random(8, 8), make_random(8, 8), target=target)
    stages = program.stages
    assert "tile.mma" in stages["input"] and op not in stages["input"]
    assert op in stages["tile-select-mma"]
    assert "llvm.func" in list(stages.values())[-1]
    assert "define" in program.llvm and instruction in program.assembly
    assert program.binary.startswith(b"\x7fELF")
    assert json.loads(program.manifest)["target"] == target
    largest = max(program.resources, key=lambda kernel: kernel.shared_bytes)
    assert largest.kernel in program.assembly
    assert largest.shared_bytes >= 2 * 128 * 32 * 2 and 16 < largest.registers <= 256
    assert largest.spilled_bytes == 0
    assert (largest.tmem_columns >= 128) == (target == "sm_100a")
    assert all(layout.svg(rows=1).startswith("<svg") for layout in program.layouts)
    assert any("shared" in layout.text for layout in program.layouts)
    assert any("@lane" in layout.text for layout in program.layouts)


def test_remarks():
    @tc.kernel
    def transpose(x, y):
        for i, j in tc.tiles(x.shape, (64, 64)):
            tile = x.load((i, j), (64, 64))
            y.store((i, j), tile + tile.T)

    assert "shared memory" in transpose.compile(make_random(8, 8), make_random(8, 8)).remarks


def test_spill_says_what_to_change():
    @tc.kernel
    def accumulate(x, y):
        with tc.launch(blocks=1, warps=4):
            totals = [tc.zeros((128, 128)) for _ in range(3)]
            for i in tc.range(0, x.shape[0], 128):
                for index in range(3):
                    totals[index] += x.load((i, 128 * index), (128, 128))
            y.store((0, 0), totals[0] * totals[1] * totals[2])

    x = make_random(8, 8)
    remarks = accumulate.compile(x, x.copy(), target="gfx1201").remarks
    assert re.search(r"spills \d+ bytes in each thread; use smaller tiles or more warps", remarks)


def test_idle_gpu_remark_uses_the_sizes_of_the_call():
    @tc.kernel
    def sum_rows(x, scale, column_count):
        y = tc.empty((x.shape[0], 1), x.dtype)
        for i in tc.tiles(y.shape[0], 1):
            total = tc.zeros((1, 128))
            for j in tc.range(0, column_count, 128):
                total += x.load((i, j), (1, 128))
            y.store((i, 0), total.sum(1) * scale)
        return y

    def get_remarks(row_count, column_count):
        x = make_random(row_count, 4096)
        return sum_rows.compile(x, 0.5, column_count, target="sm_90a").remarks

    assert re.search(r"work for 4 of the 132 .* runs 32 loop iterations", get_remarks(4, 4096))
    assert "idle" not in get_remarks(4, 256)
    assert "idle" not in get_remarks(100, 4096)


def read_cells(svg):
    titles = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}title")
    return dict(title.text.split(": ") for title in titles)


def test_svg_of_registers():
    # PTX ISA 9.7.14.5.8: row = lane / 4 + 8 * (i / 2), and column = 2 * (lane % 4) + i % 2.
    assert read_cells(tc.Layout("mma.16x8x16:c")._repr_svg_()) == {
        f"[{lane // 4 + 8 * (i // 2)}, {2 * (lane % 4) + i % 2}]": f"thread {lane}, register {i}"
        for lane in range(32)
        for i in range(4)
    }
    assert read_cells(tc.Layout("wmma.gfx11:a").svg())["[3, 5]"] == "thread 3, 19, register 5"


def test_svg_of_banks():
    cells = read_cells(tc.Layout(ts.shared((16, 64), tc.bf16)).svg(rows=8))
    assert len(cells) == 8 * 64
    # The 128-byte swizzle shifts row r by 16 * r bytes.
    assert [cells[f"[{r}, 0]"] for r in range(8)] == [
        f"bank {4 * r}, byte {144 * r}" for r in range(8)
    ]
    padded = tc.Layout("#tile.layout<(8:9@offset), (8:1@offset)>")
    assert read_cells(padded.svg(element_bytes=4))["[4, 1]"] == "bank 5, byte 148"


def test_svg_of_tensor_memory():
    cells = read_cells(tc.Layout(ts.tmem((128, 16), tc.f16)).svg())
    assert cells["[100, 7]"] == "lane 100, column 3, byte 2"


@pytest.mark.parametrize(
    "text", ["--help", "wmma.gfx11:d", "#tile.layout<(", "tensor<4x4xf32>", ""]
)
def test_rejects_invalid_layout(text):
    with pytest.raises(ValueError, match="cannot render"):
        tc.Layout(text).svg()


def test_command_line(tmp_path):
    svg_path = tmp_path / "a.svg"
    subprocess.run([sys.executable, "-m", "tilecore", "wmma.gfx12:c", "-o", svg_path], check=True)
    assert len(read_cells(svg_path.read_text())) == 256


def test_import_loads_no_array_library():
    script = "import sys, tilecore; assert not {'numpy', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
