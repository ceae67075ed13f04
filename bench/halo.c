/* A periodic box halo of width 1 on two ranks, against MPI tuned by hand: one packed message to the
 * peer, and direct copies on the axes where a rank is its own neighbour. */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct block {
    int rank;
    int64_t n, row, plane; /* cells on each axis; strides with the ghosts */
    double *u;             /* the first owned cell */
    double turn;
    void (*exchange)(struct block *);
    double *packed[2]; /* out and in */
    MPI_Request persistent[2];
    offp_queue *queue;
    offp_request *halo;
} block;

static void copy_face(const block *self, double *to, int64_t to_row, const double *from,
                      int64_t from_row)
{
    for (int64_t j = 0; j < self->n; j++)
        memcpy(to + j * to_row, from + j * from_row, (size_t)self->n * sizeof(double));
}

/* Fills a plane's ghosts from its own cells, in one pass over its rows. */
static void wrap_plane(const block *self, double *u)
{
    int64_t n = self->n, row = self->row;
    for (int64_t j = 0; j < n; j++) {
        u[j * row - 1] = u[j * row + n - 1];
        u[j * row + n] = u[j * row];
    }
    memcpy(u - row - 1, u + (n - 1) * row - 1, (size_t)row * sizeof(double));
    memcpy(u + n * row - 1, u - 1, (size_t)row * sizeof(double));
}

static void exchange_by_hand(block *self)
{
    int64_t n = self->n, row = self->row, plane = self->plane;
    copy_face(self, self->packed[0], n, self->u, row);
    copy_face(self, self->packed[0] + n * n, n, self->u + (n - 1) * plane, row);
    MPI_Startall(2, self->persistent);
    for (int64_t i = 0; i < n; i++)
        wrap_plane(self, self->u + i * plane);
    MPI_Status statuses[2];
    MPI_Waitall(2, self->persistent, statuses);
    copy_face(self, self->u + n * plane, row, self->packed[1], n);
    copy_face(self, self->u - plane, row, self->packed[1] + n * n, n);
    wrap_plane(self, self->u - plane);
    wrap_plane(self, self->u + n * plane);
}

static void exchange_by_offpath(block *self)
{
    bench_require(offp_enqueue_start(self->queue, 1, &self->halo));
    bench_require(offp_enqueue_wait(self->queue, 1, &self->halo));
}

static double back_to_back(void *context, long times)
{
    block *self = context;
    double began = MPI_Wtime();
    for (long i = 0; i < times; i++)
        self->exchange(self);
    return MPI_Wtime() - began;
}

/* Visits the cells from -margin up to n + margin; checks them, or writes them. */
static void visit(block *self, int64_t margin)
{
    int64_t n = self->n, wrong = 0;
    for (int64_t i = -margin; i < n + margin; i++) {
        for (int64_t j = -margin; j < n + margin; j++) {
            double *u = self->u + i * self->plane + j * self->row;
            int64_t global_row = (self->rank * n + i + 2 * n) % (2 * n) * n + (j + n) % n;
            double value = self->turn + (double)global_row;
            for (int64_t k = -margin; k < n + margin && margin; k++)
                wrong |= u[k] != value;
            for (int64_t k = 0; k < n && !margin; k++)
                u[k] = value;
        }
    }
    bench_expect(!wrong, "a ghost is wrong");
}

/* As in a simulation, the block is rewritten before each exchange and read after it. */
static double between_steps(void *context, long times)
{
    block *self = context;
    double seconds = 0;
    for (long i = 0; i < times; i++) {
        self->turn++;
        visit(self, 0);
        MPI_Barrier(MPI_COMM_WORLD);
        seconds += back_to_back(self, 1);
        visit(self, 1);
    }
    return seconds;
}

static void compare(block ours, offp_comm *comm)
{
    int64_t n = ours.n;
    ours.row = n + 2;
    ours.plane = ours.row * ours.row;
    block theirs = ours;
    double *array = bench_malloc((size_t)(ours.plane * ours.row) * sizeof(double));
    theirs.u = array + ours.plane + ours.row + 1;
    theirs.exchange = exchange_by_hand;
    for (int i = 0; i < 2; i++)
        theirs.packed[i] = bench_malloc((size_t)(2 * n * n) * sizeof(double));
    MPI_Recv_init(theirs.packed[1], (int)(2 * n * n), MPI_DOUBLE, !ours.rank, 0, MPI_COMM_WORLD,
                  &theirs.persistent[0]);
    MPI_Send_init(theirs.packed[0], (int)(2 * n * n), MPI_DOUBLE, !ours.rank, 0, MPI_COMM_WORLD,
                  &theirs.persistent[1]);

    offp_grid_desc grid_desc = {
        sizeof grid_desc, 3, {2 * n, n, n}, {true, true, true}, .ranks = {2}};
    offp_field_desc field_desc = {sizeof field_desc, MPI_DOUBLE, .ghost = {1, 1, 1}};
    offp_grid *grid;
    offp_field *field;
    offp_block where;
    bench_require(offp_grid_create(comm, &grid_desc, &grid));
    bench_require(offp_field_create(grid, ours.queue, &field_desc, &field));
    bench_require(offp_halo_gather_init(1, &field, OFFP_BOX, MPI_INFO_NULL, &ours.halo));
    bench_require(offp_field_block(field, &where));
    ours.u = where.origin;
    ours.exchange = exchange_by_offpath;

    if (ours.rank == 0)
        printf("%4d^3", (int)n);
    for (int stepping = 0; stepping < 2; stepping++) {
        bench_way ways[2] = {{stepping ? between_steps : back_to_back, .context = &theirs},
                             {stepping ? between_steps : back_to_back, .context = &ours}};
        bench_measure(2, ways);
        if (ours.rank == 0)
            printf(" %12.1f %9.1f %6.2f%s", 1e6 * bench_median_seconds(&ways[0]),
                   1e6 * bench_median_seconds(&ways[1]), bench_ratio(&ways[1], &ways[0]),
                   stepping ? "\n" : "");
    }

    bench_require(offp_request_free(ours.halo));
    bench_require(offp_field_free(field));
    bench_require(offp_grid_free(grid));
    for (int i = 0; i < 2; i++) {
        MPI_Request_free(&theirs.persistent[i]);
        free(theirs.packed[i]);
    }
    free(array);
}

int main(int argc, char **argv)
{
    block ours = {.rank = bench_start(&argc, &argv)};
    offp_comm *comm;
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm));
    bench_require(offp_queue_create("inline", NULL, &ours.queue));
    if (ours.rank == 0)
        printf("One exchange in microseconds\n%6s %29s %29s\n%6s %12s %9s %6s %12s %9s %6s\n", "",
               "back to back", "between steps", "block", "tuned MPI", "Offpath", "ratio",
               "tuned MPI", "Offpath", "ratio");
    for (ours.n = 16; ours.n <= 128; ours.n *= 2)
        compare(ours, comm);
    bench_require(offp_queue_free(ours.queue));
    bench_require(offp_comm_free(comm));
    return MPI_Finalize();
}
