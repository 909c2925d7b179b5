"""Runs a function at the tensor level on NumPy arrays, in the simulator."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

TARGETS = ["sm_100a", "gfx1201", "sm_90a", "gfx1100", "sm_80", "gfx942"]


class RunError(Exception):
    """kernel-run has rejected the function or the call."""


def _run_kernel(text, inputs, target, output_count, flags):
    """Returns the outputs of the MLIR function `text`, and the standard output of kernel-run."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "f.mlir").write_text(text)
        command = ["kernel-run", "f.mlir", f"--target={target}", "--device=sim", *flags]
        for index, array in enumerate(inputs):
            np.save(Path(directory, f"x{index}.npy"), np.atleast_1d(array))
            command.append(f"--input=x{index}.npy")
        command += [f"--output=y{index}.npy" for index in range(output_count)]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert process.returncode in (0, 1), (text, process.stderr)
        assert "internal error" not in process.stderr, (text, process.stderr)
        if process.returncode:
            raise RunError(process.stderr)
        outputs = [np.load(Path(directory, f"y{index}.npy")) for index in range(output_count)]
        return outputs, process.stdout


def run_function(text, *inputs, target="sm_80", output_count=1, flags=()):
    """Returns the list of the outputs of the MLIR function `text`."""
    return _run_kernel(text, inputs, target, output_count, flags)[0]


def run_and_count_launches(text, *inputs, target="sm_80", output_count=1, flags=()):
    """Like `run_function`, and also returns the launch count."""
    outputs, stdout = _run_kernel(text, inputs, target, output_count, [*flags, "--stats"])
    return outputs, int(re.search(r"^launches: (\d+)", stdout, re.M)[1])


def format_map(body, element, size, parameters="", prologue=""):
    """A function that replaces each `%element` of `%x`, at index `%i`, with `%y` from `body`."""
    tensor = f"tensor<{size}x{element}>"
    return f"""func.func @f(%x: {tensor}{parameters}) -> {tensor} {{
  {prologue}
  %result = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
      outs(%x : {tensor}) {{
  ^bb0(%element: {element}):
    %i = linalg.index 0 : index
    {body}
    linalg.yield %y : {element}
  }} -> {tensor}
  return %result : {tensor}
}}"""


def format_element(array):
    """Returns the MLIR type of the elements of `array`."""
    return f"{'f' if array.dtype.kind == 'f' else 'i'}{8 * array.itemsize}"


def format_type(array, dynamic=()):
    """Returns the tensor type of `array`, in which the dimensions `dynamic` are dynamic."""
    sizes = ["?" if dim in dynamic else str(size) for dim, size in enumerate(array.shape)]
    return f"tensor<{'x'.join([*sizes, format_element(array)])}>"
