/* plain [SIZE [STEPS [EVERY]]]: heat spreads through a periodic cube of SIZE^3 cells, in plain MPI.
 * It writes a restart file at every EVERY-th step, and goes on from that file if there is one. */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank;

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

/* A box in an array with ghosts. */
static MPI_Datatype box(const part *p, const int first[3], const int count[3])
{
    MPI_Datatype type;
    int padded[3] = {p->count[0] + 2, p->count[1] + 2, p->count[2] + 2};
    MPI_Type_create_subarray(3, padded, count, first, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* For each axis, at its low and its high side. */
typedef struct {
    MPI_Comm cart;
    int neighbour[3][2];
    MPI_Datatype face[3][2], ghosts[3][2];
} halo;

static void split(part *p, halo *h)
{
    int ranks, dims[3] = {0}, place[3];
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 3, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims, (int[]){1, 1, 1}, 0, &h->cart);
    MPI_Cart_coords(h->cart, rank, 3, place);
    for (int axis = 0; axis < 3; axis++) {
        p->start[axis] = p->size * place[axis] / dims[axis];
        p->count[axis] = p->size * (place[axis] + 1) / dims[axis] - p->start[axis];
        MPI_Cart_shift(h->cart, axis, 1, &h->neighbour[axis][0], &h->neighbour[axis][1]);
    }
    for (int axis = 0; axis < 3; axis++)
        for (int side = 0; side < 2; side++) {
            int first[3] = {1, 1, 1}, count[3] = {p->count[0], p->count[1], p->count[2]};
            count[axis] = 1;
            first[axis] = side ? p->count[axis] : 1;
            h->face[axis][side] = box(p, first, count);
            first[axis] += side ? 1 : -1;
            h->ghosts[axis][side] = box(p, first, count);
        }
}

static void exchange(const halo *h, double *u)
{
    MPI_Request requests[12], *next = requests;
    for (int axis = 0; axis < 3; axis++)
        for (int side = 0; side < 2; side++) {
            int peer = h->neighbour[axis][side];
            MPI_Irecv(u, 1, h->ghosts[axis][side], peer, 2 * axis + !side, h->cart, next++);
            MPI_Isend(u, 1, h->face[axis][side], peer, 2 * axis + side, h->cart, next++);
        }
    MPI_Waitall(12, requests, (MPI_Status[12]){0});
}

/* The file has the step, and then the whole cube. Returns the type of the rank's cells in memory.
 */
static MPI_Datatype view_cells(const part *p, MPI_File file)
{
    MPI_Datatype in_file;
    MPI_Type_create_subarray(3, (int[]){p->size, p->size, p->size}, p->count, p->start, MPI_ORDER_C,
                             MPI_DOUBLE, &in_file);
    MPI_Type_commit(&in_file);
    MPI_File_set_view(file, sizeof(int64_t), MPI_DOUBLE, in_file, "native", MPI_INFO_NULL);
    MPI_Type_free(&in_file);
    return box(p, (int[]){1, 1, 1}, p->count);
}

/* The old file stays until the new one is safe. */
static void write_restart(const part *p, const double *u, int64_t step)
{
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "restart.new", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                  &file);
    if (rank == 0)
        MPI_File_write(file, &step, 1, MPI_INT64_T, MPI_STATUS_IGNORE);
    MPI_Datatype cells = view_cells(p, file);
    MPI_File_write_all(file, u, 1, cells, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_close(&file);
    MPI_Type_free(&cells);
    if (rank == 0 && rename("restart.new", "restart.dat") != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Returns the file's step, or -1 without a file. */
static int64_t read_restart(const part *p, double *u)
{
    MPI_File file;
    int64_t step;
    if (MPI_File_open(MPI_COMM_WORLD, "restart.dat", MPI_MODE_RDONLY, MPI_INFO_NULL, &file))
        return -1;
    MPI_File_read_all(file, &step, 1, MPI_INT64_T, MPI_STATUS_IGNORE);
    MPI_Datatype cells = view_cells(p, file);
    MPI_File_read_all(file, u, 1, cells, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&cells);
    return step;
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
    split(&p, &h);
    size_t cells = (size_t)at(&p, p.count[0], p.count[1], p.count[2]) + 1;
    double *u[2] = {calloc(cells, sizeof(double)), calloc(cells, sizeof(double))};
    if (!u[0] || !u[1])
        abort();

    int64_t step = read_restart(&p, u[0]);
    if (step < 0) {
        heat_a_corner(&p, u[0]);
        step = 0;
    } else if (rank == 0) {
        printf("going on from step %" PRId64 "\n", step);
    }
    int now = 0;
    while (step < steps) {
        exchange(&h, u[now]);
        update(&p, u[now], u[!now]);
        now = !now;
        if (++step % every == 0)
            write_restart(&p, u[now], step);
    }
    print_result(&p, u[now], step);

    for (int axis = 0; axis < 3; axis++)
        for (int side = 0; side < 2; side++) {
            MPI_Type_free(&h.face[axis][side]);
            MPI_Type_free(&h.ghosts[axis][side]);
        }
    MPI_Comm_free(&h.cart);
    free(u[0]);
    free(u[1]);
    return MPI_Finalize();
}
