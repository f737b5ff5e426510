"""Solves a x = b for a positive definite matrix from a Matrix Market file, such as 1138_bus.mtx.

One iteration is recorded as a graph, and the device repeats it until the residual is small, so
Python waits only once.
"""

import argparse
import sys

import numpy as np
import scipy.io

import outlive as ol


def solve(
    a: ol.sparse.Matrix, diagonal: ol.Array, b: ol.Array, tolerance: float
) -> tuple[ol.Array, int]:
    """Conjugate gradients, preconditioned by the diagonal."""
    x, r, p = ol.zeros_like(b), b.copy(), b / diagonal
    rz = ol.vdot(r, p)
    goal = tolerance * ol.linalg.norm(b)
    unfinished = ol.linalg.norm(r) > goal
    iterations = b.device.alloc((), int)
    with b.device.record() as iteration:
        ap = a @ p
        step = rz / ol.vdot(p, ap)
        x += step * p
        r -= step * ap
        z = r / diagonal
        next_rz = ol.vdot(r, z)
        p[...] = z + next_rz / rz * p
        rz[...] = next_rz
        unfinished[...] = ol.linalg.norm(r) > goal
        iterations += 1
    iteration.launch_while(unfinished, max_turns=20 * len(b)).result()
    return x, int(iterations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tolerance", type=float, default=1e-8, help="of |b - a x| / |b|")
    options = parser.parse_args()
    try:
        matrix = scipy.io.mmread(options.file, spmatrix=False)
        if matrix.shape[0] != matrix.shape[1] or abs(matrix - matrix.T).max() != 0:
            raise ValueError("the matrix is not symmetric")
        b = matrix @ np.ones(matrix.shape[0])
        gpu = ol.Device(options.device)
        a = ol.sparse.csr(gpu, matrix, sealed=True)
        # The recurrence drifts from the true residual, so it aims lower.
        x, iterations = solve(
            a, gpu.upload(matrix.diagonal()), gpu.upload(b), options.tolerance / 2
        )
    except (OSError, ValueError, ol.Error) as error:
        sys.exit(f"{options.file}: {error}")
    residual = np.linalg.norm(b - matrix @ x.numpy()) / np.linalg.norm(b)
    print(f"{iterations} iterations on {gpu.name}, relative residual {residual:.3g}")
    if not residual <= options.tolerance:
        sys.exit(f"{options.file}: no solution was found; is the matrix positive definite?")


if __name__ == "__main__":
    main()
