/* Barrier, broadcast and allreduce against stock MPI's. Every word is written before a call and
 * read after it, and the broadcast's root alternates, so that each call depends on the one before.
 */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>

typedef enum { BARRIER, BROADCAST, ALLREDUCE } operation;
enum { STOCK, SHARED, MALLOCED, WAYS };

typedef struct {
    operation operation;
    int rank;
    size_t words;
    double *in, *out;
    offp_queue *queue;
    offp_request *requests[2]; /* for each root; NULL for stock MPI */
} player;

static void call(const player *self, int root)
{
    if (self->requests[0]) {
        offp_request *const *request = &self->requests[self->operation == BROADCAST ? root : 0];
        bench_require(offp_enqueue_start(self->queue, 1, request));
        bench_require(offp_enqueue_wait(self->queue, 1, request));
    } else if (self->operation == BARRIER) {
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (self->operation == BROADCAST) {
        MPI_Bcast(self->rank == root ? self->in : self->out, (int)self->words, MPI_DOUBLE, root,
                  MPI_COMM_WORLD);
    } else {
        MPI_Allreduce(self->in, self->out, (int)self->words, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}

static double play(void *context, long times)
{
    const player *self = context;
    size_t words = self->words;
    double *restrict in = self->in, began = MPI_Wtime();
    const double *restrict out = self->out;
    long wrong = 0;
    for (long turn = 0; turn < times; turn++) {
        int root = (int)(turn % 2);
        bool reduces = self->operation == ALLREDUCE;
        double value = (double)turn, expected = reduces ? 2 * value : value;
        if (reduces || self->rank == root)
            for (size_t i = 0; i < words; i++)
                in[i] = value;
        call(self, root);
        if (reduces || self->rank != root)
            for (size_t i = 0; i < words; i++)
                wrong += out[i] != expected;
    }
    bench_expect(wrong == 0, "a result is wrong");
    return MPI_Wtime() - began;
}

static void set_up(player *self, offp_comm *comm)
{
    MPI_Count count = (MPI_Count)self->words;
    if (self->operation == BARRIER)
        bench_require(offp_barrier_init(comm, self->requests));
    if (self->operation == ALLREDUCE)
        bench_require(offp_allreduce_init(self->in, self->out, count, MPI_DOUBLE, MPI_SUM, comm,
                                          self->requests));
    for (int root = 0; root < 2 && self->operation == BROADCAST; root++)
        bench_require(offp_bcast_init(self->rank == root ? self->in : self->out, count, MPI_DOUBLE,
                                      root, comm, &self->requests[root]));
}

static void compare(player first, operation which, size_t bytes, offp_comm *comm)
{
    static const char *const names[] = {"barrier", "broadcast", "allreduce"};
    first.operation = which;
    first.words = bytes / sizeof(double);
    first.in = bench_malloc(bytes + 1);
    first.out = bench_malloc(bytes + 1);
    player players[WAYS] = {first, first, first};
    bench_way ways[WAYS];
    bench_require(offp_alloc(first.queue, bytes + 1, (void **)&players[SHARED].in));
    bench_require(offp_alloc(first.queue, bytes + 1, (void **)&players[SHARED].out));
    for (int way = 0; way < WAYS; way++) {
        ways[way] = (bench_way){.run = play, .context = &players[way]};
        if (way != STOCK)
            set_up(&players[way], comm);
    }
    bench_measure(WAYS, ways);
    if (first.rank == 0)
        printf("%-10s %8zu %10.3f %11.2f %8.2f\n", names[which], bytes,
               1e6 * bench_median_seconds(&ways[STOCK]), bench_ratio(&ways[SHARED], &ways[STOCK]),
               bench_ratio(&ways[MALLOCED], &ways[STOCK]));
    for (int i = 0; i < 2 * WAYS; i++)
        bench_require(offp_request_free(players[i / 2].requests[i % 2]));
    bench_require(offp_free(players[SHARED].in));
    bench_require(offp_free(players[SHARED].out));
    free(first.in);
    free(first.out);
}

int main(int argc, char **argv)
{
    player first = {.rank = bench_start(&argc, &argv)};
    offp_comm *comm;
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm));
    bench_require(offp_queue_create("inline", NULL, &first.queue));
    if (first.rank == 0)
        printf("Microseconds a call, and ratios to that\n%-10s %8s %10s %11s %8s\n", "", "bytes",
               "stock MPI", "offp_alloc", "malloc");
    compare(first, BARRIER, 0, comm);
    for (operation which = BROADCAST; which <= ALLREDUCE; which++)
        for (size_t bytes = 8; bytes <= 512 << 10; bytes *= 4)
            compare(first, which, bytes, comm);
    bench_require(offp_queue_free(first.queue));
    bench_require(offp_comm_free(comm));
    return MPI_Finalize();
}
