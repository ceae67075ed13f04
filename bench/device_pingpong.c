/* bench-device-pingpong [DEVICE]: a kernel answers each message. Either the host waits for it and
 * calls MPI, or the stream triggers the message. */
#include "launcher.h"
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>

enum { RECEIVE, SEND };

extern const char bench_bounce_source[], bench_bounce_ptx[];

typedef struct {
    int rank;
    launcher *on;
    size_t bytes;
    int64_t *buffers[2];
    int64_t *staged[2]; /* what MPI is given: the above, or their copies on the host */
    offp_request *requests[2];
    int64_t answers;
} player;

static void require(const player *self, bool succeeded)
{
    bench_expect(succeeded, self->on->failure);
}

static void answer(player *self)
{
    int64_t words = (int64_t)(self->bytes / sizeof(int64_t));
    const launcher_argument arguments[] = {
        {.memory = self->buffers[RECEIVE]}, {.memory = self->buffers[SEND]}, {.whole = words}};
    require(self, self->on->table->run(self->on, 0, self->on->is_cpu ? 1 : words, 1, 3, arguments));
    self->answers++;
}

static void receive_by_host(player *self)
{
    MPI_Recv(self->staged[RECEIVE], (int)self->bytes, MPI_BYTE, !self->rank, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    if (!self->on->shares_memory)
        require(self, self->on->table->write(self->on, self->buffers[RECEIVE],
                                             self->staged[RECEIVE], self->bytes));
}

static double play_by_host(void *context, long times)
{
    player *self = context;
    launcher *on = self->on;
    double began = MPI_Wtime();
    for (long i = 0; i < times; i++) {
        if (self->rank == 1)
            receive_by_host(self);
        answer(self);
        if (!on->shares_memory)
            require(self,
                    on->table->read(on, self->staged[SEND], self->buffers[SEND], self->bytes));
        require(self, on->table->finish(on));
        MPI_Send(self->staged[SEND], (int)self->bytes, MPI_BYTE, !self->rank, 0, MPI_COMM_WORLD);
        if (self->rank == 0)
            receive_by_host(self);
    }
    require(self, on->table->finish(on));
    return (MPI_Wtime() - began) / 2;
}

static void exchange(const player *self, int count, offp_request *const requests[])
{
    bench_require(offp_enqueue_start(self->on->queue, count, requests));
    bench_require(offp_enqueue_wait(self->on->queue, count, requests));
}

/* Each send goes with the receive of its answer. */
static double play_triggered(void *context, long times)
{
    player *self = context;
    double began = MPI_Wtime();
    if (self->rank == 1)
        exchange(self, 1, &self->requests[RECEIVE]);
    for (long i = 0; i < times; i++) {
        bool is_last = self->rank == 1 && i + 1 == times;
        answer(self);
        exchange(self, 2 - is_last, self->requests + is_last);
    }
    bench_require(offp_queue_wait(self->on->queue));
    return (MPI_Wtime() - began) / 2;
}

static void compare(int rank, launcher *on, offp_comm *comm, size_t bytes)
{
    player self = {rank, on, bytes, .answers = 0};
    for (int i = RECEIVE; i <= SEND; i++) {
        bench_require(offp_alloc(on->queue, bytes, (void **)&self.buffers[i]));
        self.staged[i] = on->shares_memory ? self.buffers[i] : bench_malloc(bytes);
        require(&self, on->shares_memory || on->table->pin(on, self.staged[i], bytes, true));
    }
    bench_require(offp_recv_init(self.buffers[RECEIVE], (MPI_Count)bytes, MPI_BYTE, !rank, 0, comm,
                                 &self.requests[RECEIVE]));
    bench_require(offp_send_init(self.buffers[SEND], (MPI_Count)bytes, MPI_BYTE, !rank, 0, comm,
                                 &self.requests[SEND]));
    bench_require(offp_match(2, self.requests));

    bench_way ways[] = {{play_by_host, &self, {0}}, {play_triggered, &self, {0}}};
    bench_measure(2, ways);
    require(&self, on->shares_memory ||
                       (on->table->read(on, self.staged[SEND], self.buffers[SEND], bytes) &&
                        on->table->finish(on)));
    bench_expect(self.staged[SEND][bytes / sizeof(int64_t) - 1] == 2 * self.answers - !rank,
                 "a message was lost");
    if (rank == 0)
        printf("%9zu %12.2f %10.2f %6.2f\n", bytes, 1e6 * bench_median_seconds(&ways[0]),
               1e6 * bench_median_seconds(&ways[1]), bench_ratio(&ways[1], &ways[0]));

    for (int i = RECEIVE; i <= SEND; i++) {
        bench_require(offp_request_free(self.requests[i]));
        bench_require(offp_free(self.buffers[i]));
        if (!on->shares_memory && on->table->pin(on, self.staged[i], bytes, false))
            free(self.staged[i]);
    }
}

int main(int argc, char **argv)
{
    int rank = bench_start(&argc, &argv);
    char device[128];
    offp_comm *comm;
    offp_queue *queue;
    launcher on;
    launcher_choose(argc > 1 ? argv[1] : "opencl", MPI_COMM_WORLD, device, sizeof device);
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm));
    bench_require(offp_queue_create(device, NULL, &queue));
    bench_expect(launcher_open(&on, device, queue), on.failure);
    bench_expect(on.table, "usage: bench-device-pingpong [opencl|cuda]");
    bench_expect(
        on.table->load(&on, &(launcher_program){bench_bounce_source, bench_bounce_ptx, {"bounce"}}),
        on.failure);

    if (rank == 0)
        printf("Half round trip in microseconds, on %s\n%9s %12s %10s %6s\n", on.name, "bytes",
               "by the host", "triggered", "ratio");
    for (size_t bytes = 32; bytes <= 8 << 20; bytes *= bytes == 32 || bytes == 16 << 10 ? 2 : 4)
        compare(rank, &on, comm, bytes);

    launcher_close(&on);
    bench_require(offp_queue_free(queue));
    bench_require(offp_comm_free(comm));
    return MPI_Finalize();
}
