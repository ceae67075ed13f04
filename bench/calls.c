/* What a preloaded tool adds to an MPI call: bench-calls [second-thread]. Each call is made as a
 * program makes it and straight into the MPI library, in turns with three reads of the processor's
 * counter. */
#include "measure.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define FUNCTIONS(X)                                                                               \
    X(Barrier) X(Iprobe) X(Send) X(Recv) X(Allreduce) X(Isend) X(Irecv) X(Waitall) X(Comm_rank)

typedef struct {
#define MEMBER(name) __typeof__(MPI_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    FUNCTIONS(MEMBER)
} functions;

/* Defines a way that does the statements `times` times. */
#define WAY(name, ...)                                                                             \
    static double name(void *context, long times)                                                  \
    {                                                                                              \
        const functions *mpi __attribute__((unused)) = context;                                    \
        double began = MPI_Wtime();                                                                \
        for (long i = 0; i < times; i++) {                                                         \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        return MPI_Wtime() - began;                                                                \
    }

static double data[2];
static int answer;
static MPI_Request requests[2];
static MPI_Status statuses[2];

static inline void read_counter(void)
{
#if defined(__x86_64__)
    __asm__ volatile("rdtsc" : : : "rax", "rdx");
#elif defined(__aarch64__)
    __asm__ volatile("mrs x0, cntvct_el0" : : : "x0");
#endif
}

WAY(three_reads, read_counter(), read_counter(), read_counter())
WAY(barrier, mpi->Barrier(MPI_COMM_SELF))
WAY(iprobe, mpi->Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &answer, statuses))
WAY(allreduce, mpi->Allreduce(data, data + 1, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF))
WAY(send_recv, mpi->Send(data, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_SELF),
    mpi->Recv(data, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_SELF, statuses))
WAY(nonblocking, mpi->Irecv(data, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[0]),
    mpi->Isend(data + 1, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[1]),
    mpi->Waitall(2, requests, statuses))
WAY(query, mpi->Comm_rank(MPI_COMM_WORLD, &answer))
WAY(region, offp_region_begin("step"), offp_region_end("step"))
WAY(nothing, __asm__ volatile(""))

static void *call_once(void *unused)
{
    MPI_Barrier(MPI_COMM_SELF);
    return unused;
}

static functions find_stock(void)
{
    functions stock;
    void *library = dlopen(BENCH_MPI_LIBRARY, RTLD_LAZY | RTLD_NOLOAD), *found;
    bench_expect(library, "cannot find " BENCH_MPI_LIBRARY);
#define FIND(name) found = dlsym(library, "PMPI_" #name), memcpy(&stock.name, &found, sizeof found);
    FUNCTIONS(FIND)
    return stock;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        double (*run)(void *context, long times);
        int calls;
    } cases[] = {{"Barrier", barrier, 1},
                 {"Iprobe", iprobe, 1},
                 {"Allreduce", allreduce, 1},
                 {"Send+Recv", send_recv, 2},
                 {"Irecv+Isend+Waitall", nonblocking, 3},
                 {"Comm_rank", query, 1},
                 {"offp_region", region, 2}};
    int level = argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, rank;
    pthread_t second;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#define USUAL(name) MPI_##name,
    functions usual = {FUNCTIONS(USUAL)}, stock = find_stock();
    if (argc > 1 && pthread_create(&second, NULL, call_once, NULL) == 0)
        pthread_join(second, NULL);
    if (rank == 0)
        printf("%-20s %9s %9s %12s\n", "call", "stock_ns", "added_ns", "to_3_reads");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bench_way ways[] = {
            {.run = three_reads},
            {.run = cases[i].run, .context = &usual},
            {.run = cases[i].run == region ? nothing : cases[i].run, .context = &stock}};
        bench_measure(3, ways);
        for (int round = 0; round < BENCH_ROUNDS; round++)
            ways[1].seconds[round] =
                (ways[1].seconds[round] - ways[2].seconds[round]) / cases[i].calls;
        if (rank == 0)
            printf("%-20s %9.1f %9.1f %12.2f\n", cases[i].name,
                   1e9 * bench_median_seconds(&ways[2]) / cases[i].calls,
                   1e9 * bench_median_seconds(&ways[1]), bench_ratio(&ways[1], &ways[0]));
    }
    return MPI_Finalize();
}
