"""A kernel faults, and the program goes on with its weights."""

import outlive as ol

gpu = ol.Device("auto")
w = gpu.upload([[1.0, 2.0], [3.0, 4.0]], sealed=True)
bad = gpu.compile("__global__ void bad(int* p) { *p = 1; }", "bad")
try:
    bad(None).result()
except ol.FaultError as error:
    print(error)
print((gpu.upload([1.0, 1.0]) @ w).numpy())  # [4. 6.]
