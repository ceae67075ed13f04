/* bench-scaling [LIFE-SIDE HEAT-SIDE]: weak scaling of the Game of Life and of 3D heat, on any
 * number of ranks. Each rank has a block with that side, whose ghosts come by Offpath's standard
 * sends, by its ready sends, or by persistent MPI requests on subarrays. The three must end with
 * the same cells. */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STANDARD, READY, STOCK, WAYS }; /* the first sets the length of a turn */
enum { DIRECTIONS = 27, CHECKED_STEPS = 6, LONGEST_SIDE = 1 << 14 };

typedef struct {
    const char *name;
    int ndims;
    offp_shape shape;
    MPI_Datatype type;
    size_t cell_bytes;
    void (*step)(const offp_block *from, const offp_block *to);
} problem;

/* Two fields that take turns, and each way's requests for them. */
typedef struct {
    const problem *problem;
    int side, rank, current;
    MPI_Comm cart;
    offp_queue *queue;
    offp_field *fields[2];
    offp_block blocks[2];
    offp_request *halos[WAYS][2];
    MPI_Request stock[2][2 * DIRECTIONS];
    int stock_count;
} job;

typedef struct {
    job *job;
    int way;
} runner;

static void step_life(const offp_block *from, const offp_block *to)
{
    int64_t row = from->stride[0], cells = from->count[1];
    for (int64_t i = 0; i < from->count[0]; i++) {
        const uint8_t *restrict u = (const uint8_t *)from->origin + i * row;
        uint8_t *restrict v = (uint8_t *)to->origin + i * row;
        for (int64_t j = 0; j < cells; j++) {
            int around = u[j - row - 1] + u[j - row] + u[j - row + 1] + u[j - 1] + u[j + 1] +
                         u[j + row - 1] + u[j + row] + u[j + row + 1];
            v[j] = (around | u[j]) == 3;
        }
    }
}

static void step_heat(const offp_block *from, const offp_block *to)
{
    int64_t plane = from->stride[0], row = from->stride[1], cells = from->count[2];
    for (int64_t i = 0; i < from->count[0]; i++) {
        for (int64_t j = 0; j < from->count[1]; j++) {
            const double *restrict u = (const double *)from->origin + i * plane + j * row;
            double *restrict v = (double *)to->origin + i * plane + j * row;
            for (int64_t k = 0; k < cells; k++)
                v[k] = 0.25 * u[k] + 0.125 * (u[k - plane] + u[k + plane] + u[k - row] +
                                              u[k + row] + u[k - 1] + u[k + 1]);
        }
    }
}

static char *first_ghost(const job *self, int field)
{
    const offp_block *block = &self->blocks[field];
    int64_t before = 0;
    for (int axis = 0; axis < self->problem->ndims; axis++)
        before += block->stride[axis];
    return (char *)block->origin - before * (int64_t)self->problem->cell_bytes;
}

static size_t cells_with_ghosts(const job *self)
{
    return (size_t)(self->side + 2) * (size_t)self->blocks[0].stride[0];
}

/* `towards` is -1, 0 or 1 on each axis. What goes that way arrives from the opposite one. */
static void add_stock_pair(job *self, const int towards[3], int tag)
{
    int ndims = self->problem->ndims, side = self->side, own[3];
    MPI_Cart_coords(self->cart, self->rank, ndims, own);
    for (int sends = 0; sends < 2; sends++, self->stock_count++) {
        int sizes[3], counts[3], starts[3], place[3], peer;
        for (int axis = 0; axis < ndims; axis++) {
            int way = sends ? towards[axis] : -towards[axis];
            sizes[axis] = side + 2;
            counts[axis] = way ? 1 : side;
            starts[axis] = way > 0 ? side + !sends : way == 0 || sends;
            place[axis] = own[axis] + way;
        }
        MPI_Datatype part;
        MPI_Cart_rank(self->cart, place, &peer);
        MPI_Type_create_subarray(ndims, sizes, counts, starts, MPI_ORDER_C, self->problem->type,
                                 &part);
        MPI_Type_commit(&part);
        for (int f = 0; f < 2; f++) {
            MPI_Request *request = &self->stock[f][self->stock_count];
            if (sends)
                MPI_Send_init(first_ghost(self, f), 1, part, peer, tag, self->cart, request);
            else
                MPI_Recv_init(first_ghost(self, f), 1, part, peer, tag, self->cart, request);
        }
        MPI_Type_free(&part);
    }
}

static void set_up_stock(job *self)
{
    for (int tag = 0; tag < DIRECTIONS; tag++) {
        const int towards[] = {tag % 3 - 1, tag / 3 % 3 - 1, tag / 9 - 1};
        int axes = abs(towards[0]) + abs(towards[1]) + abs(towards[2]);
        if ((self->problem->ndims == 3 || towards[2] == 0) &&
            (axes == 1 || (axes > 1 && self->problem->shape == OFFP_BOX)))
            add_stock_pair(self, towards, tag);
    }
}

static double run(void *context, long times)
{
    const runner *chosen = context;
    job *self = chosen->job;
    double began = MPI_Wtime();
    for (long step = 0; step < times; step++, self->current = !self->current) {
        int f = self->current;
        if (chosen->way == STOCK) {
            MPI_Startall(self->stock_count, self->stock[f]);
            MPI_Waitall(self->stock_count, self->stock[f], (MPI_Status[2 * DIRECTIONS]){0});
        } else {
            bench_require(offp_enqueue_start(self->queue, 1, &self->halos[chosen->way][f]));
            bench_require(offp_enqueue_wait(self->queue, 1, &self->halos[chosen->way][f]));
        }
        self->problem->step(&self->blocks[f], &self->blocks[!f]);
    }
    return MPI_Wtime() - began;
}

static void seed(job *self)
{
    char *cells = first_ghost(self, self->current = 0);
    uint64_t state = (uint64_t)self->rank + 1;
    for (size_t i = 0; i < cells_with_ghosts(self); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        if (self->problem->ndims == 2)
            cells[i] = (char)(state >> 63);
        else
            ((double *)cells)[i] = (double)(state >> 40);
    }
    MPI_Barrier(self->cart); /* or a ready send could come first */
}

static void check(job *self)
{
    size_t bytes = cells_with_ghosts(self) * self->problem->cell_bytes;
    char *expected = bench_malloc(bytes);
    for (int way = 0; way < WAYS; way++) {
        seed(self);
        run(&(runner){self, way}, CHECKED_STEPS);
        if (way == 0)
            memcpy(expected, first_ghost(self, self->current), bytes);
        bench_expect(memcmp(expected, first_ghost(self, self->current), bytes) == 0,
                     "the ways end with different cells");
    }
    free(expected);
}

/* Returns the seconds that the grid, the fields and two ways' halos took. */
static double set_up(job *self, offp_comm *comm, offp_grid **grid)
{
    int ranks, ndims = self->problem->ndims;
    offp_grid_desc shape = {sizeof shape, .ndims = ndims};
    offp_field_desc cells = {sizeof cells, .type = self->problem->type};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, ndims, shape.ranks);
    MPI_Cart_create(MPI_COMM_WORLD, ndims, shape.ranks, (int[]){true, true, true}, false,
                    &self->cart);
    for (int axis = 0; axis < ndims; axis++) {
        shape.extent[axis] = (int64_t)shape.ranks[axis] * self->side;
        shape.periodic[axis] = true;
        cells.ghost[axis] = 1;
    }
    MPI_Info ready;
    MPI_Info_create(&ready);
    MPI_Info_set(ready, "ready_send", "true");
    double began = MPI_Wtime();
    bench_require(offp_grid_create(comm, &shape, grid));
    for (int f = 0; f < 2; f++) {
        bench_require(offp_field_create(*grid, self->queue, &cells, &self->fields[f]));
        bench_require(offp_field_block(self->fields[f], &self->blocks[f]));
        for (int way = STANDARD; way < STOCK; way++)
            bench_require(offp_halo_gather_init(1, &self->fields[f], self->problem->shape,
                                                way == READY ? ready : MPI_INFO_NULL,
                                                &self->halos[way][f]));
    }
    double seconds = MPI_Wtime() - began;
    MPI_Info_free(&ready);
    set_up_stock(self);
    return seconds;
}

static void measure(job *self, offp_comm *comm, int ranks)
{
    offp_grid *grid;
    double setting_up = set_up(self, comm, &grid);
    check(self);
    runner runners[WAYS];
    bench_way ways[WAYS];
    for (int way = 0; way < WAYS; way++) {
        runners[way] = (runner){self, way};
        ways[way] = (bench_way){.run = run, .context = &runners[way]};
    }
    bench_measure(WAYS, ways);
    if (self->rank == 0)
        printf("%-7s %7d %5d %10.2f %10.1f %9.2f %6.2f\n", self->problem->name, ranks, self->side,
               1e3 * setting_up, 1e6 * bench_median_seconds(&ways[STOCK]),
               bench_ratio(&ways[STANDARD], &ways[STOCK]), bench_ratio(&ways[READY], &ways[STOCK]));
    for (int f = 0; f < 2; f++) {
        for (int i = 0; i < self->stock_count; i++)
            MPI_Request_free(&self->stock[f][i]);
        for (int way = STANDARD; way < STOCK; way++)
            bench_require(offp_request_free(self->halos[way][f]));
        bench_require(offp_field_free(self->fields[f]));
    }
    bench_require(offp_grid_free(grid));
    MPI_Comm_free(&self->cart);
}

int main(int argc, char **argv)
{
    const problem problems[] = {{"life", 2, OFFP_BOX, MPI_UINT8_T, 1, step_life},
                                {"heat", 3, OFFP_STAR, MPI_DOUBLE, sizeof(double), step_heat}};
    long sides[] = {256, 32};
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 0; i < 2 && argc > 1; i++) {
        char *end = "";
        sides[i] = argc == 3 ? strtol(argv[i + 1], &end, 10) : 0;
        bench_expect(!*end && sides[i] > 0 && sides[i] <= LONGEST_SIDE,
                     "usage: bench-scaling [LIFE-SIDE HEAT-SIDE], each from 1 to 16384");
    }
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");
    bench_expect(ranks > 1 || !tasks || strtol(tasks, NULL, 10) == 1,
                 "srun has started separate jobs of one rank; set SLURM_MPI_TYPE");
    offp_comm *comm;
    offp_queue *queue;
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm));
    bench_require(offp_queue_create("inline", NULL, &queue));
    if (rank == 0)
        printf("A step's microseconds with stock MPI, and Offpath's ratios to that\n"
               "%-7s %7s %5s %10s %10s %9s %6s\n",
               "problem", "ranks", "side", "set-up ms", "stock MPI", "standard", "ready");
    for (int i = 0; i < 2; i++)
        measure(&(job){&problems[i], (int)sides[i], rank, .queue = queue}, comm, ranks);
    bench_require(offp_queue_free(queue));
    bench_require(offp_comm_free(comm));
    return MPI_Finalize();
}
