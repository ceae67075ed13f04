/* bench-device-heat [DEVICE]: offpath-heat's steps on a device, against the same two kernels driven
 * by the host, which overlaps MPI with the interior kernel. The ranks split axis 0. */
#include "measure.h"
#include "solver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    heat_solver solver;
    int neighbors[2];
    size_t plane_bytes;
    double *staged[2][2]; /* planes to receive and to send, on each side; NULL if MPI needs none */
} problem;

static double *plane_at(const offp_block *block, int64_t i)
{
    return (double *)block->origin + i * block->stride[0] - block->stride[1] - 1;
}

static void require(problem *self, bool succeeded)
{
    bench_expect(succeeded, self->solver.device.launcher.failure);
}

/* Around the two axes on which a rank is its own neighbour. */
static void wrap_around(const offp_block *block)
{
    int64_t rows = block->count[1], cells = block->count[2], row = block->stride[1];
    for (int64_t i = 0; i < block->count[0]; i++) {
        double *u = (double *)block->origin + i * block->stride[0];
        memcpy(u - row, u + (rows - 1) * row, (size_t)cells * sizeof *u);
        memcpy(u + rows * row, u, (size_t)cells * sizeof *u);
        for (int64_t j = 0; j < rows; j++) {
            u[j * row - 1] = u[j * row + cells - 1];
            u[j * row + cells] = u[j * row];
        }
    }
}

static void step_by_host(problem *self, int from)
{
    heat_device *device = &self->solver.device;
    launcher *on = &device->launcher;
    const offp_block *next = &device->blocks[!from];
    double *ghosts[] = {plane_at(next, -1), plane_at(next, next->count[0])};
    double *faces[] = {plane_at(next, 0), plane_at(next, next->count[0] - 1)};
    bench_require(heat_device_launch(device, HEAT_BOUNDARY, from));
    for (int side = 0; side < 2; side++)
        if (self->staged[1][side])
            require(self,
                    on->table->read(on, self->staged[1][side], faces[side], self->plane_bytes));
    require(self, on->table->finish(on));

    MPI_Request requests[4];
    for (int side = 0; side < 2; side++) {
        int bytes = self->neighbors[side] == MPI_PROC_NULL ? 0 : (int)self->plane_bytes;
        MPI_Irecv(on->shares_memory ? ghosts[side] : self->staged[0][side], bytes, MPI_BYTE,
                  self->neighbors[side], !side, MPI_COMM_WORLD, &requests[side]);
        MPI_Isend(on->shares_memory ? faces[side] : self->staged[1][side], bytes, MPI_BYTE,
                  self->neighbors[side], side, MPI_COMM_WORLD, &requests[2 + side]);
    }
    bench_require(heat_device_launch(device, HEAT_INTERIOR, from));
    MPI_Waitall(4, requests, (MPI_Status[4]){0});
    if (self->solver.problem.periodic)
        wrap_around(next);
    for (int side = 0; side < 2; side++)
        if (self->staged[0][side])
            require(self,
                    on->table->write(on, ghosts[side], self->staged[0][side], self->plane_bytes));
}

static double run_by_host(void *context, long times)
{
    problem *self = context;
    double began = MPI_Wtime();
    for (long i = 0; i < times; i++)
        step_by_host(self, (int)(self->solver.step++ % 2));
    bench_require(offp_queue_wait(self->solver.queue));
    return MPI_Wtime() - began;
}

static double run_triggered(void *context, long times)
{
    double began = MPI_Wtime();
    bench_require(heat_solver_advance(&((problem *)context)->solver, times));
    return MPI_Wtime() - began;
}

static void stage_planes(problem *self, bool pinned)
{
    launcher *on = &self->solver.device.launcher;
    for (int i = 0; i < 4 && !on->shares_memory; i++) {
        double **plane = &self->staged[i / 2][i % 2];
        if (self->neighbors[i % 2] == MPI_PROC_NULL)
            continue;
        *plane = pinned ? bench_malloc(self->plane_bytes) : *plane;
        require(self, on->table->pin(on, *plane, self->plane_bytes, pinned));
        if (!pinned)
            free(*plane);
    }
}

/* The two ways take turns on one solution, which is then held to the analytic one. A small alpha
 * keeps it from dying away. */
static void measure(problem *self, int rank, int64_t cells)
{
    heat_solver *solver = &self->solver;
    offp_block block;
    bench_require(offp_field_block(heat_solver_field(solver), &block));
    bench_expect(block.count[0] == cells, "the grid is not split along axis 0");
    heat_waves waves = {&solver->problem, 0, 0};
    bench_require(heat_solver_visit(solver, HEAT_WRITE, heat_waves_write, &waves));
    bench_require(heat_solver_advance(solver, 2));
    self->plane_bytes = (size_t)block.stride[0] * sizeof(double);
    stage_planes(self, true);

    bench_way ways[] = {{run_by_host, self, {0}}, {run_triggered, self, {0}}};
    bench_measure(2, ways);
    waves.step = solver->step;
    bench_require(heat_solver_visit(solver, HEAT_READ, heat_waves_compare, &waves));
    bench_expect(waves.error <= heat_waves_allowance(solver->step), "the result is wrong");
    if (rank == 0)
        printf("%5d^3 %9s %12.1f %10.1f %9.2f\n", (int)cells,
               solver->problem.periodic ? "periodic" : "zero", 1e6 * bench_median_seconds(&ways[0]),
               1e6 * bench_median_seconds(&ways[1]), bench_ratio(&ways[0], &ways[1]));
    stage_planes(self, false);
}

int main(int argc, char **argv)
{
    static const int64_t sizes[] = {16, 32, 64, 128};
    int rank = bench_start(&argc, &argv);
    offp_comm *comm;
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm));
    for (size_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; i++) {
        int64_t cells = sizes[i / 2];
        heat_options options = {.size = {2 * cells, cells, cells},
                                .alpha = 1e-3,
                                .periodic = i % 2,
                                .device = argc > 1 ? argv[1] : "opencl",
                                .kernel = heat_kernel_find("auto")};
        problem self = {.neighbors = {options.periodic || rank == 1 ? !rank : MPI_PROC_NULL,
                                      options.periodic || rank == 0 ? !rank : MPI_PROC_NULL}};
        bench_require(heat_solver_open(&self.solver, comm, &options));
        const launcher *on = &self.solver.device.launcher;
        bench_expect(on->table, "usage: bench-device-heat [opencl|cuda]");
        if (i == 0 && rank == 0)
            printf("Microseconds a step, on %s\n%7s %9s %12s %10s %9s\n", on->name, "a rank",
                   "boundary", "by the host", "triggered", "speed-up");
        /* The host cannot wrap a block around in a device's memory. */
        if (on->shares_memory || !options.periodic)
            measure(&self, rank, cells);
        heat_solver_close(&self.solver);
    }
    bench_require(offp_comm_free(comm));
    return MPI_Finalize();
}
