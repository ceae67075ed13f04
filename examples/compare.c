#include "compare.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 5, DEFAULT_STEPS = 48 };

typedef struct {
    offp_field *fields[2];
    offp_block blocks[2];
} pair;

static void require(offp_status status)
{
    if (status != OFFP_OK) {
        fprintf(stderr, "%s\n", offp_last_error());
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static char *cell_of(const offp_block *block, int64_t n, int bytes, uint64_t *global)
{
    int64_t offset = 0;
    *global = 0;
    for (int axis = 2; axis >= 0; n /= block->count[axis--]) {
        int64_t index = n % block->count[axis];
        offset += index * block->stride[axis];
        *global = (*global + (uint64_t)(block->start[axis] + index)) * 0x9e3779b97f4a7c15U;
        *global ^= *global >> 29;
    }
    return (char *)block->origin + offset * bytes;
}

static int64_t cells_in(const offp_block *block)
{
    return block->count[0] * block->count[1] * block->count[2];
}

static pair create_pair(const example *stencil, offp_grid *grid, offp_queue *queue,
                        const offp_field_desc *desc, int bytes)
{
    pair made;
    for (int i = 0; i < 2; i++) {
        require(offp_field_create(grid, queue, desc, &made.fields[i]));
        require(offp_field_block(made.fields[i], &made.blocks[i]));
    }
    for (int64_t n = 0; n < cells_in(made.blocks); n++) {
        uint64_t bits;
        char *cell = cell_of(made.blocks, n, bytes, &bits);
        stencil->start(cell, bits);
    }
    return made;
}

/* The plain loop: exchange one layer of ghosts, update the whole block, swap. */
static void run_plain(const example *stencil, const pair *plain, offp_queue *queue,
                      offp_request *halos[2], int64_t first, int64_t steps)
{
    for (int64_t step = first; step < first + steps; step++) {
        offp_tile all = {&plain->blocks[step % 2], &plain->blocks[1 - step % 2], .step = step};
        memcpy(all.upper, all.in->count, sizeof all.upper);
        require(offp_enqueue_start(queue, 1, &halos[step % 2]));
        require(offp_enqueue_wait(queue, 1, &halos[step % 2]));
        stencil->kernel(&all, NULL);
    }
}

static bool are_equal(const offp_block *a, const offp_block *b, int bytes)
{
    int equal = 1;
    uint64_t unused;
    for (int64_t n = 0; n < cells_in(a) && equal; n++)
        equal =
            !memcmp(cell_of(a, n, bytes, &unused), cell_of(b, n, bytes, &unused), (size_t)bytes);
    MPI_Allreduce(MPI_IN_PLACE, &equal, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return equal;
}

static double now_on_all_ranks(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

/* Adds up the seconds of the plain loop and of the sweep; true if their results are the same. */
static bool race(const example *stencil, offp_grid *grid, offp_queue *queue, int64_t steps,
                 double seconds[2])
{
    int bytes;
    MPI_Type_size(stencil->type, &bytes);
    /* One thread, as the plain loop has; leave `threads` out to use the rank's share of cores. */
    offp_sweep_desc how = {sizeof how, stencil->kernel, .radius = {1, 1, 1}, .threads = 1};
    offp_field_desc shape = {sizeof shape, stencil->type, .ghost = {1, 1, 1}, .alignment = 64};

    pair plain = create_pair(stencil, grid, queue, &shape, bytes);
    offp_request *halos[2];
    for (int i = 0; i < 2; i++)
        require(offp_halo_gather_init(1, &plain.fields[i], OFFP_BOX, MPI_INFO_NULL, &halos[i]));

    offp_sweep *sweep;
    require(offp_sweep_shape_field(grid, &how, &shape));
    pair swept = create_pair(stencil, grid, queue, &shape, bytes);
    require(offp_sweep_create(swept.fields, &how, &sweep));

    for (int round = 0; round < ROUNDS; round++) {
        double began = now_on_all_ranks();
        run_plain(stencil, &plain, queue, halos, round * steps, steps);
        double halfway = now_on_all_ranks();
        require(offp_sweep_run(sweep, steps, NULL));
        seconds[0] += halfway - began;
        seconds[1] += now_on_all_ranks() - halfway;
    }
    int newest = (int)(ROUNDS * steps % 2);
    bool equal = are_equal(&plain.blocks[newest], &swept.blocks[newest], bytes);

    require(offp_sweep_free(sweep));
    for (int i = 0; i < 2; i++) {
        require(offp_request_free(halos[i]));
        require(offp_field_free(plain.fields[i]));
        require(offp_field_free(swept.fields[i]));
    }
    return equal;
}

int example_compare(const example *stencil, int argc, char **argv)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int64_t size = argc > 1 ? strtoll(argv[1], NULL, 10) : stencil->default_size;
    int64_t steps = argc > 2 ? strtoll(argv[2], NULL, 10) : DEFAULT_STEPS;
    if (argc > 3 || size < 1 || steps < 1) {
        if (rank == 0)
            fprintf(stderr, "usage: %s [SIZE [STEPS]]\n", argv[0]);
        return EXIT_FAILURE;
    }
    offp_grid_desc cube = {
        sizeof cube, stencil->ndims, {size, size, size}, .periodic = {true, true, true}};
    offp_comm *comm;
    offp_queue *queue;
    offp_grid *grid;
    require(offp_comm_create(MPI_COMM_WORLD, &comm));
    require(offp_queue_create("inline", NULL, &queue));
    require(offp_grid_create(comm, &cube, &grid));

    double seconds[2] = {0}, updates = 1e-6 * ROUNDS * (double)steps;
    bool equal = race(stencil, grid, queue, steps, seconds);
    for (int axis = 0; axis < stencil->ndims; axis++)
        updates *= (double)size;
    if (rank == 0)
        printf("million cell updates/s: plain loop %.0f, sweep %.0f, ratio %.2f; the results %s\n",
               updates / seconds[0], updates / seconds[1], seconds[0] / seconds[1],
               equal ? "are the same" : "DIFFER");

    require(offp_grid_free(grid));
    require(offp_queue_free(queue));
    require(offp_comm_free(comm));
    return equal ? EXIT_SUCCESS : EXIT_FAILURE;
}
