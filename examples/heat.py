"""heat.py [SIZE [STEPS [EVERY]]]: heat spreads through a periodic cube of SIZE^3 cells, with halo
requests, a region for the report, and a checkpoint at every EVERY-th step. Run again, on any number
of ranks, it goes on from there to the same bits; offpath ckpt prune heat --all resets it.

    offpath run -n 2 -- python3 heat.py
"""

import sys

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import offpath

Cells = NDArray[np.float64]
world = MPI.COMM_WORLD


def arguments() -> tuple[int, int, int]:
    try:
        given = [int(word) for word in sys.argv[1:]]
        size, steps, every = given + [48, 5000, 250][len(given) :]
        if size >= 4 and every >= 1:
            return size, steps, every
    except ValueError:
        pass
    if world.rank == 0:
        print(f"usage: {sys.argv[0]} [SIZE [STEPS [EVERY]]], with a size from 4", file=sys.stderr)
    sys.exit(2)


def indices(grid: offpath.Grid) -> tuple[NDArray[np.int64], ...]:
    """Of this rank's cells in the whole grid, an array for each axis."""
    return np.ix_(*(grid.start[axis] + np.arange(grid.count[axis]) for axis in range(3)))


def heat_a_corner(grid: offpath.Grid, u: Cells) -> None:
    size = grid.extent[0]
    i, j, k = indices(grid)
    u[(i < size // 2) & (j < size // 3) & (k < size // 4)] = 100


def update(u: Cells, following: Cells) -> None:
    """`u` has ghosts, and `following` has none."""
    low, own, high = slice(0, -2), slice(1, -1), slice(2, None)
    around = u[low, own, own] + u[high, own, own]
    for neighbour in (u[own, low, own], u[own, high, own], u[own, own, low], u[own, own, high]):
        around += neighbour
    following[...] = 0.25 * u[own, own, own] + 0.125 * around


def print_result(grid: offpath.Grid, u: Cells, step: int) -> None:
    """The checksum has every bit of every cell, and does not depend on the split."""
    size = grid.extent[0]
    i, j, k = indices(grid)
    weights = (2 * ((i * size + j) * size + k) + 1).astype(np.uint64)
    checksum = world.allreduce(int((u.view(np.uint64) * weights).sum())) % 2**64
    if world.rank == 0:
        print(f"step {step}: corner {u[0, 0, 0]:.6f}, checksum {checksum:016x}")


def main() -> None:
    size, steps, every = arguments()
    with offpath.Comm(world) as comm, offpath.Queue() as queue:
        grid = offpath.Grid(comm, (size, size, size), periodic=True)
        fields = [offpath.Field(grid, queue, ghost=1) for _ in range(2)]
        gathers = [offpath.halo_gather_init(field) for field in fields]

        ckpt = offpath.Checkpoint(comm, "heat")
        ckpt.protect_field("u", fields[0])
        step = ckpt.restore()
        if step is None:
            heat_a_corner(grid, fields[0].owned)
            step = 0
        elif world.rank == 0:
            print(f"going on from step {step}")

        now = 0
        while step < steps:
            with offpath.region("step"):
                queue.enqueue_start(gathers[now])
                queue.enqueue_wait(gathers[now])
                update(fields[now].array, fields[1 - now].owned)
            now, step = 1 - now, step + 1
            if step % every == 0:
                ckpt.protect_field("u", fields[now])
                ckpt.save(step)
        print_result(grid, fields[now].owned, step)


if __name__ == "__main__":
    main()
