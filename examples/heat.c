/* heat [SIZE [STEPS [EVERY]]]: heat spreads through a periodic cube of SIZE^3 cells, with halo
 * requests, a region for the report, and a checkpoint at every EVERY-th step. Run again, on any
 * number of ranks, it goes on from there to the same bits; offpath ckpt prune heat --all resets it.
 *
 *     cc -O3 -g heat.c $(pkg-config --cflags --libs offpath) -o heat
 *     offpath run -n 2 -- ./heat
 */
#include <inttypes.h>
#include <offpath.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank;

static void check(offp_status status)
{
    if (status == OFFP_OK)
        return;
    fprintf(stderr, "%s\n", offp_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int argument(int argc, char **argv, int index, int otherwise)
{
    return index < argc ? (int)strtol(argv[index], NULL, 10) : otherwise;
}

/* This rank's cells. The arrays have one more on each side, the ghosts. */
typedef struct {
    int size, start[3], count[3];
} part;

static long at(const part *p, int i, int j, int k)
{
    return ((i + 1L) * (p->count[1] + 2) + j + 1) * (p->count[2] + 2) + k + 1;
}

static void heat_a_corner(const part *p, double *u)
{
    for (int i = 0; i < p->count[0] && p->start[0] + i < p->size / 2; i++)
        for (int j = 0; j < p->count[1] && p->start[1] + j < p->size / 3; j++)
            for (int k = 0; k < p->count[2] && p->start[2] + k < p->size / 4; k++)
                u[at(p, i, j, k)] = 100;
}

static void update(const part *p, const double *restrict u, double *restrict next)
{
    long row = p->count[2] + 2, plane = row * (p->count[1] + 2);
    for (int i = 0; i < p->count[0]; i++)
        for (int j = 0; j < p->count[1]; j++)
            for (long c = at(p, i, j, 0), end = c + p->count[2]; c < end; c++)
                next[c] = 0.25 * u[c] + 0.125 * (u[c - plane] + u[c + plane] + u[c - row] +
                                                 u[c + row] + u[c - 1] + u[c + 1]);
}

/* The checksum has every bit of every cell, and does not depend on the split. */
static void print_result(const part *p, const double *u, int64_t step)
{
    uint64_t sum = 0, bits;
    for (int i = 0; i < p->count[0]; i++)
        for (int j = 0; j < p->count[1]; j++)
            for (int k = 0; k < p->count[2]; k++) {
                long row = (long)(p->start[0] + i) * p->size + p->start[1] + j;
                memcpy(&bits, &u[at(p, i, j, k)], sizeof bits);
                sum += bits * (uint64_t)(2 * (row * p->size + p->start[2] + k) + 1);
            }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("step %" PRId64 ": corner %.6f, checksum %016" PRIx64 "\n", step, u[at(p, 0, 0, 0)],
               sum);
}

typedef struct {
    offp_comm *comm;
    offp_queue *queue;
    offp_grid *grid;
    offp_field *field[2];
    offp_request *gather[2];
} halo;

static void split(part *p, halo *h, double *u[2])
{
    offp_grid_desc cube = {sizeof cube, .ndims = 3, .extent = {p->size, p->size, p->size},
                           .periodic = {true, true, true}};
    offp_field_desc doubles = {sizeof doubles, .type = MPI_DOUBLE, .ghost = {1, 1, 1}};
    offp_block block;
    check(offp_comm_create(MPI_COMM_WORLD, &h->comm));
    check(offp_queue_create("inline", NULL, &h->queue));
    check(offp_grid_create(h->comm, &cube, &h->grid));
    for (int f = 0; f < 2; f++) {
        check(offp_field_create(h->grid, h->queue, &doubles, &h->field[f]));
        check(offp_halo_gather_init(1, &h->field[f], OFFP_STAR, MPI_INFO_NULL, &h->gather[f]));
        check(offp_field_block(h->field[f], &block));
        u[f] = (double *)block.origin - block.stride[0] - block.stride[1] - 1; /* the first ghost */
    }
    for (int axis = 0; axis < 3; axis++) {
        p->start[axis] = (int)block.start[axis];
        p->count[axis] = (int)block.count[axis];
    }
}

static void exchange(const halo *h, int f)
{
    check(offp_enqueue_start(h->queue, 1, &h->gather[f]));
    check(offp_enqueue_wait(h->queue, 1, &h->gather[f]));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    part p = {.size = argument(argc, argv, 1, 48)};
    int steps = argument(argc, argv, 2, 5000), every = argument(argc, argv, 3, 250);
    if (p.size < 4 || every < 1) {
        fprintf(stderr, "usage: %s [SIZE [STEPS [EVERY]]], with a size from 4\n", argv[0]);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    halo h;
    double *u[2];
    split(&p, &h, u);

    offp_ckpt *ckpt;
    int64_t step;
    check(offp_ckpt_open(h.comm, "heat", MPI_INFO_NULL, &ckpt));
    check(offp_ckpt_protect_field(ckpt, "u", h.field[0]));
    check(offp_ckpt_restore(ckpt, &step));
    if (step < 0) {
        heat_a_corner(&p, u[0]);
        step = 0;
    } else if (rank == 0) {
        printf("going on from step %" PRId64 "\n", step);
    }
    int now = 0;
    while (step < steps) {
        check(offp_region_begin("step"));
        exchange(&h, now);
        update(&p, u[now], u[!now]);
        check(offp_region_end("step"));
        now = !now;
        if (++step % every == 0) {
            check(offp_ckpt_protect_field(ckpt, "u", h.field[now]));
            check(offp_ckpt_save(ckpt, step));
        }
    }
    print_result(&p, u[now], step);

    check(offp_ckpt_close(ckpt));
    for (int f = 0; f < 2; f++) {
        check(offp_request_free(h.gather[f]));
        check(offp_field_free(h.field[f]));
    }
    check(offp_grid_free(h.grid));
    check(offp_queue_free(h.queue));
    check(offp_comm_free(h.comm));
    return MPI_Finalize();
}
