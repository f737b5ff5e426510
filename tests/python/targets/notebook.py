"""Runs cells as Jupyter does, as `python notebook.py BACKEND FOLDER`.

Their `__main__` has no file, and their source is only in `linecache`.
"""

import linecache
import sys
import types

CELLS = [
    """
import os, pickle, signal, sys, traceback
import torch, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
import outlive as ol

DEVICE, FOLDER = sys.argv[1:]
FACTOR, WIDTH = tl.constexpr(12345), tl.constexpr(8)

@triton.jit
def times_factor(x):
    return x * FACTOR
""",
    """
@triton.jit(do_not_specialize=["n"])
def multiply(x, out, n):
    at = tl.arange(0, WIDTH)
    tl.store(out + at, times_factor(tl.load(x + at, at < n)), at < n)

class Net(torch.nn.Linear):
    def forward(self, x):
        x = super().forward(x)
        if not x.is_cuda:
            return x * FACTOR.value
        out = torch.empty_like(x)
        multiply[(1,)](x, out, x.numel())
        return out

    def describe_kernel(self):
        source = triton.compiler.ASTSource(multiply, {"x": "*fp32", "out": "*fp32", "n": "i32"})
        code = triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ttir"]
        return "1.234500e+04" in code, multiply.do_not_specialize, multiply.cache_key

    def fail(self):
        raise KeyError("from " + "a cell")

    def process(self):
        return os.getpid()
""",
    """
torch.manual_seed(0)
net, x = Net(4, 4), torch.randn(2, 4)
with ol.supervise(net, device=DEVICE, spares=0) as safe:
    results = {"worker": safe(x).tolist(), "kernel": safe.describe_kernel()}
    try:
        safe.fail()
    except KeyError:
        results["traceback"] = traceback.format_exc()
    os.kill(safe.process(), signal.SIGKILL)
    results["replacement"] = safe(x).tolist()
results["here"] = net.to(DEVICE)(x.to(DEVICE)).tolist()
results["key"] = multiply.cache_key
with open(FOLDER + "/results.pickle", "wb") as file:
    pickle.dump(results, file)
""",
]

runner = sys.modules["__main__"]
main = sys.modules["__main__"] = types.ModuleType("__main__")
for number, cell in enumerate(CELLS):
    file = f"/tmp/ipykernel_0/{number}.py"
    linecache.cache[file] = len(cell), None, cell.splitlines(keepends=True), file
    exec(compile(cell, file, "exec"), vars(main))
