/* Half the round trip of a message whose every word is written before and read after. */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RECEIVE, SEND };

typedef struct {
    int rank;
    bool posts_early; /* starts its receive together with the send before it */
    size_t words;
    uint64_t *out, *in;
    uint64_t turn;
    MPI_Request persistent[2];
    offp_queue *queue;
    offp_request *requests[2];
} player;

static void write_words(player *self)
{
    uint64_t *out = self->out, value = ++self->turn;
    for (size_t i = 0, words = self->words; i < words; i++)
        out[i] = value;
}

static void read_words(player *self)
{
    uint64_t expected = ++self->turn, differences = 0;
    for (size_t i = 0; i < self->words; i++)
        differences |= self->in[i] ^ expected;
    if (differences)
        bench_expect(false, "a message arrived with wrong data");
}

static double play_send_recv(void *context, long times)
{
    player *self = context;
    int words = (int)self->words;
    double began = MPI_Wtime();
    for (long hop = 0; hop < 2 * times; hop++) {
        if (hop % 2 == self->rank) {
            write_words(self);
            MPI_Send(self->out, words, MPI_UINT64_T, !self->rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(self->in, words, MPI_UINT64_T, !self->rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            read_words(self);
        }
    }
    return (MPI_Wtime() - began) / 2;
}

/* Inlined, so that neither side pays for the indirection. */
static inline __attribute__((always_inline)) double
play(player *self, long times, void (*start)(player *, int, int), void (*wait)(player *, int))
{
    bool posted = false;
    double began = MPI_Wtime();
    for (long hop = 0; hop < 2 * times; hop++) {
        if (hop % 2 == self->rank) {
            write_words(self);
            posted = self->posts_early && hop + 1 < 2 * times;
            start(self, posted ? RECEIVE : SEND, posted ? 2 : 1);
            wait(self, SEND);
        } else {
            if (!posted)
                start(self, RECEIVE, 1);
            wait(self, RECEIVE);
            read_words(self);
        }
    }
    return (MPI_Wtime() - began) / 2;
}

static void start_mpi(player *self, int first, int count)
{
    MPI_Startall(count, &self->persistent[first]);
}

static void wait_mpi(player *self, int which)
{
    MPI_Wait(&self->persistent[which], MPI_STATUS_IGNORE);
}

static double play_persistent(void *context, long times)
{
    return play(context, times, start_mpi, wait_mpi);
}

static void start_offpath(player *self, int first, int count)
{
    bench_require(offp_enqueue_start(self->queue, count, &self->requests[first]));
}

static void wait_offpath(player *self, int which)
{
    bench_require(offp_enqueue_wait(self->queue, 1, &self->requests[which]));
}

static double play_offpath(void *context, long times)
{
    return play(context, times, start_offpath, wait_offpath);
}

static void match(player *self, offp_comm *comm)
{
    MPI_Count words = (MPI_Count)self->words;
    offp_request **requests = self->requests;
    bench_require(
        offp_recv_init(self->in, words, MPI_UINT64_T, !self->rank, 0, comm, &requests[RECEIVE]));
    bench_require(
        offp_send_init(self->out, words, MPI_UINT64_T, !self->rank, 0, comm, &requests[SEND]));
    bench_require(offp_match(2, requests));
}

enum { SEND_RECV, PERSISTENT, PERSISTENT_LATE, SHARED, MALLOCED, OVER_MPI, WAYS };

static void compare(player first, size_t bytes, offp_comm *comm, offp_comm *comm_over_mpi)
{
    first.words = bytes / sizeof(uint64_t);
    first.out = bench_malloc(bytes);
    first.in = bench_malloc(bytes);
    MPI_Recv_init(first.in, (int)first.words, MPI_UINT64_T, !first.rank, 0, MPI_COMM_WORLD,
                  &first.persistent[RECEIVE]);
    MPI_Send_init(first.out, (int)first.words, MPI_UINT64_T, !first.rank, 0, MPI_COMM_WORLD,
                  &first.persistent[SEND]);
    player players[WAYS];
    bench_way ways[WAYS];
    for (int way = 0; way < WAYS; way++) {
        players[way] = first;
        ways[way] = (bench_way){.run = way >= SHARED       ? play_offpath
                                       : way >= PERSISTENT ? play_persistent
                                                           : play_send_recv,
                                .context = &players[way]};
    }
    players[PERSISTENT].posts_early = true;
    players[PERSISTENT_LATE].posts_early = false;
    bench_require(offp_alloc(first.queue, bytes, (void **)&players[SHARED].out));
    bench_require(offp_alloc(first.queue, bytes, (void **)&players[SHARED].in));
    for (int way = SHARED; way < WAYS; way++)
        match(&players[way], way == OVER_MPI ? comm_over_mpi : comm);

    bench_measure(WAYS, ways);
    const bench_way *stock = bench_fastest(SHARED, ways);
    if (first.rank == 0)
        printf("%9zu %10.3f %10.3f %11.2f %8.2f %14.2f\n", bytes, 1e6 * bench_median_seconds(stock),
               1e6 * bench_median_seconds(&ways[SHARED]), bench_ratio(&ways[SHARED], stock),
               bench_ratio(&ways[MALLOCED], stock), bench_ratio(&ways[OVER_MPI], stock));

    for (int which = RECEIVE; which <= SEND; which++) {
        MPI_Request_free(&first.persistent[which]);
        for (int way = SHARED; way < WAYS; way++)
            bench_require(offp_request_free(players[way].requests[which]));
    }
    bench_require(offp_free(players[SHARED].out));
    bench_require(offp_free(players[SHARED].in));
    free(first.out);
    free(first.in);
}

int main(int argc, char **argv)
{
    player first = {.rank = bench_start(&argc, &argv)};
    first.posts_early = argc == 2 && strcmp(argv[1], "--post-early") == 0;
    bench_expect(argc == 1 || first.posts_early, "usage: bench-pingpong [--post-early]");
    offp_comm *comm, *comm_over_mpi;
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm));
    setenv("OFFPATH_TRANSPORT", "mpi", 1);
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm_over_mpi));
    bench_require(offp_queue_create("inline", NULL, &first.queue));

    if (first.rank == 0)
        printf("Half round trip in microseconds; ratios to the fastest of MPI_Send/MPI_Recv and "
               "persistent requests\n%9s %10s %10s %11s %8s %14s\n",
               "bytes", "stock MPI", "Offpath", "offp_alloc", "malloc", "mpi transport");
    for (size_t bytes = 32; bytes <= 8 << 20; bytes *= bytes < 512 << 10 ? 2 : 4)
        compare(first, bytes, comm, comm_over_mpi);

    bench_require(offp_queue_free(first.queue));
    bench_require(offp_comm_free(comm_over_mpi));
    bench_require(offp_comm_free(comm));
    return MPI_Finalize();
}
