/* Times target regions and maps, on whichever runtime it is linked with; bench/offload.py does
 * that. Prints a name and seconds on each line. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REGIONS = 5000, LARGE = 256 << 20 };

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static double time_empty_regions(void)
{
    double began = omp_get_wtime();
    for (int i = 0; i < REGIONS; i++) {
#pragma omp target
        {
        }
    }
    return (omp_get_wtime() - began) / REGIONS;
}

static double time_three_maps(void)
{
    double in[8] = {1}, out[8], both[8] = {0}, began = omp_get_wtime();
    for (int i = 0; i < REGIONS; i++) {
#pragma omp target map(to : in) map(from : out) map(tofrom : both)
        out[0] = both[0] += in[0];
    }
    expect(out[0] == REGIONS, "the sum over the regions");
    return (omp_get_wtime() - began) / REGIONS;
}

/* Whole regions: the allocation, the copy, the call and the release. */
static void time_large_maps(char *data, char *copy, char mark, const char *prefix)
{
    char seen = 0;
    data[LARGE - 1] = mark;
    double began = omp_get_wtime();
    memcpy(copy, data, LARGE);
    double copied = omp_get_wtime();
#pragma omp target map(to : data [0:LARGE]) map(from : seen)
    seen = data[LARGE - 1];
    double sent = omp_get_wtime();
#pragma omp target map(from : data [0:LARGE])
    data[0] = mark;
    double fetched = omp_get_wtime();
    expect(seen == mark && data[0] == mark && copy[LARGE - 1] == mark, "the large map");
    printf("%smemcpy %g\n%sto %g\n%sfrom %g\n", prefix, copied - began, prefix, sent - copied,
           prefix, fetched - sent);
}

int main(void)
{
    char *data = malloc(LARGE), *copy = malloc(LARGE);
    expect(data && copy && omp_get_num_devices() > 0, "the set-up");
    time_empty_regions();
    for (int round = 0; round < 5; round++) {
        printf("empty %g\n", time_empty_regions());
        printf("maps %g\n", time_three_maps());
    }
    memset(data, 1, LARGE);
    memset(copy, 2, LARGE);
    for (char round = 0; round < 4; round++)
        time_large_maps(data, copy, round, round == 0 ? "first-" : "");
    free(data);
    free(copy);
}
