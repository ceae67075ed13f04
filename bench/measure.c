#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const double SECONDS_A_TURN = 4e-3;

static double slowest(double seconds)
{
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

void bench_measure(int count, bench_way ways[])
{
    long times = 8;
    ways[0].run(ways[0].context, times); /* the first may compile a kernel */
    while (slowest(ways[0].run(ways[0].context, times)) < SECONDS_A_TURN)
        times *= 2;
    for (int round = 0; round < BENCH_ROUNDS; round++) {
        for (int turn = 0; turn < count; turn++) {
            bench_way *way = &ways[(round + turn) % count];
            way->run(way->context, times / 4); /* brings its buffers back into the caches */
            MPI_Barrier(MPI_COMM_WORLD);
            way->seconds[round] = slowest(way->run(way->context, times)) / (double)times;
        }
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(const double *values, const double *divisors)
{
    double sorted[BENCH_ROUNDS];
    for (int i = 0; i < BENCH_ROUNDS; i++)
        sorted[i] = values[i] / (divisors ? divisors[i] : 1);
    qsort(sorted, BENCH_ROUNDS, sizeof *sorted, compare);
    return sorted[BENCH_ROUNDS / 2];
}

double bench_median_seconds(const bench_way *way)
{
    return median(way->seconds, NULL);
}

double bench_ratio(const bench_way *way, const bench_way *baseline)
{
    return median(way->seconds, baseline->seconds);
}

const bench_way *bench_fastest(int count, const bench_way ways[])
{
    const bench_way *fastest = ways;
    for (int i = 1; i < count; i++)
        if (bench_ratio(&ways[i], fastest) < 1)
            fastest = &ways[i];
    return fastest;
}

int bench_start(int *argc, char ***argv)
{
    int rank, size;
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bench_expect(size == 2, "run this on 2 ranks");
    return rank;
}

void bench_expect(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s\n", what);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

void bench_require(offp_status status)
{
    if (status != OFFP_OK)
        bench_expect(false, offp_last_error());
}

void *bench_malloc(size_t bytes)
{
    size_t alignment = bytes >= 1 << 20 ? 2 << 20 : 4096;
    bytes = (bytes + alignment - 1) / alignment * alignment;
    void *memory = aligned_alloc(alignment, bytes);
    bench_expect(memory, "out of memory");
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory ? memset(memory, 0, bytes) : NULL;
}
