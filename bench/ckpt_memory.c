/* bench-ckpt-memory MIB: the DRAM that three saves and a restore take beside the data and the tier.
 * OFFPATH_TIER and OFFPATH_STORE say where; offpath ckpt prune --all memory tidies up. */
#include "measure.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_bool is_over;
static double most_own, most_unwritten;

static double mib_in(const char *path, const char *key)
{
    char line[256];
    double mib = 0;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            mib = strtod(line + strlen(key), NULL) / 1024;
    if (file)
        fclose(file);
    return mib;
}

/* A tier in memory is mapped, and counts as RssShmem. */
static double own_mib(void)
{
    return mib_in("/proc/self/status", "RssAnon:") + mib_in("/proc/self/status", "RssFile:");
}

static void *watch(void *unused)
{
    for (; !is_over; usleep(1000)) {
        double own = own_mib();
        double unwritten =
            mib_in("/proc/meminfo", "Dirty:") + mib_in("/proc/meminfo", "Writeback:");
        most_own = own > most_own ? own : most_own;
        most_unwritten = unwritten > most_unwritten ? unwritten : most_unwritten;
    }
    return unused;
}

int main(int argc, char **argv)
{
    int rank = bench_start(&argc, &argv);
    bench_expect(argc == 2 && strtol(argv[1], NULL, 10) > 0, "give the MiB of each rank");
    size_t bytes = (size_t)strtol(argv[1], NULL, 10) << 20;
    char *data = bench_malloc(bytes);
    offp_comm *comm;
    bench_require(offp_comm_create(MPI_COMM_WORLD, &comm));
    sync();
    double before = own_mib();
    pthread_t watcher;
    bench_expect(pthread_create(&watcher, NULL, watch, NULL) == 0, "cannot start a thread");

    offp_ckpt *ckpt;
    int64_t step;
    bench_require(offp_ckpt_open(comm, "memory", MPI_INFO_NULL, &ckpt));
    bench_require(offp_ckpt_protect(ckpt, "data", data, bytes));
    for (step = 1; step <= 3; step++) {
        memset(data, (int)step, bytes);
        bench_require(offp_ckpt_save(ckpt, step));
    }
    memset(data, 0, bytes);
    bench_require(offp_ckpt_restore(ckpt, &step));
    bench_require(offp_ckpt_close(ckpt));
    bench_expect(step == 3 && data[0] == 3 && memcmp(data, data + 1, bytes - 1) == 0, "wrong data");

    is_over = true;
    pthread_join(watcher, NULL);
    printf("rank %d: at most %.1f MiB more in the process; %.1f MiB of the node's page cache "
           "unwritten\n",
           rank, most_own - before, most_unwritten);
    return MPI_Finalize();
}
