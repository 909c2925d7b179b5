# RUN: %host-python %s %t %examples/matmul.mlir %build/lib/libtilecore_runtime.so
import ctypes as c
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from c_api import Handle, Operand, load_api
from ml_dtypes import bfloat16
from runner import enter_scratch_directory

enter_scratch_directory()
os.environ["TILECORE_MOCK_GPUS"] = "gfx1100"
options = ["--target=gfx1100", "--emit=binary", "-o=binary", "--manifest=manifest"]
subprocess.run(["kernel-compile", sys.argv[2], *options], check=True)
manifest, code = Path("manifest").read_bytes(), Path("binary").read_bytes()


api, hip = load_api(sys.argv[3]), c.CDLL("libamdhip64.so.7")


def expect_error(failed, text):
    assert failed and text in api.tilecoreGetError().decode(), api.tilecoreGetError()


def load_function(manifest, code):
    return api.tilecoreLoadFunction(gpu, manifest, code, c.c_size_t(len(code)))


def upload(array):
    address = Handle()
    assert hip.hipMalloc(c.byref(address), c.c_size_t(array.nbytes)) == 0
    assert hip.hipMemcpyHtoD(address, array.tobytes(), c.c_size_t(array.nbytes)) == 0
    return address.value


expect_error(not api.tilecoreOpenGpu(b"gfx1201", 0), "cannot run code for gfx1201")
expect_error(not api.tilecoreOpenGpu(b"gfx1100", 1), "hipGetDevicePropertiesR0600 failed")
expect_error(not api.tilecoreOpenGpu(None, 0), "null")
gpu = api.tilecoreOpenGpu(b"gfx1100", -1)
expect_error(not load_function(b"{}", code), "invalid manifest: version is missing")
expect_error(not load_function(manifest, code[:-9]), "not a complete ELF file")
function = load_function(manifest, code)
assert function, api.tilecoreGetError()
api.tilecoreCloseDevice(gpu)

random = np.random.default_rng(0)
a, b = (random.integers(-3, 4, shape).astype(bfloat16) for shape in [(5, 7), (7, 3)])
operands = (Operand * 3)(*(Operand(2, 2, upload(x), x.shape, (x.shape[1], 1)) for x in (a, b)))
count = c.c_size_t(3)
assert api.tilecoreInferResults(function, operands, count) == 0
assert (operands[2].type, operands[2].sizes[:2], operands[2].strides[:2]) == (2, [5, 3], [3, 1])
expect_error(api.tilecoreCall(function, operands, count, None), "result 0 of 'matmul' has a null")

result = np.zeros((5, 3), bfloat16)
operands[2].data = upload(result)
assert api.tilecoreCall(function, operands, count, None) == 0, api.tilecoreGetError()
hip.hipMemcpyDtoH(Handle(result.ctypes.data), Handle(operands[2].data), c.c_size_t(result.nbytes))
assert np.array_equal(result, a.astype("f4") @ b.astype("f4"))

operands[0].type = 99
expect_error(api.tilecoreCall(function, operands, count, None), "unknown type 99")
api.tilecoreUnloadFunction(function)
for operand in operands:
    assert hip.hipFree(Handle(operand.data)) == 0
