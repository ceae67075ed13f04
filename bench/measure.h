/* Times several ways to do one thing, in turns, so that all see the same machine. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <offpath.h>

enum { BENCH_ROUNDS = 31 };

typedef struct {
    /* Does it `times` times on every rank, and returns the seconds that count. */
    double (*run)(void *context, long times);
    void *context;
    double seconds[BENCH_ROUNDS]; /* for one time, in each round */
} bench_way;

/* Collective. */
void bench_measure(int count, bench_way ways[]);

double bench_median_seconds(const bench_way *way);

/* The median over the rounds of way / baseline. */
double bench_ratio(const bench_way *way, const bench_way *baseline);

/* The way with the least median. */
const bench_way *bench_fastest(int count, const bench_way ways[]);

/* Starts MPI, insists on two ranks, and returns this one's. */
int bench_start(int *argc, char ***argv);

/* Each ends the job on failure. */
void bench_require(offp_status status);
void bench_expect(bool holds, const char *what);

/* Ordinary memory at its best: zeroed, aligned and on huge pages. Release it with free. */
void *bench_malloc(size_t bytes);

#endif
