/* bench-reopen DIRECTORY: 1 GiB in all, from a cold file in that directory, and from a persistent
 * window on the tier. */
#include "measure.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TURNS = 5 };

typedef struct {
    double in_hand, summed;
} timing;

static double together(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

static timing sum_up(const int64_t *words, int64_t count, double began)
{
    timing took = {together() - began, 0};
    int64_t sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += words[i];
    took.summed = together() - began;
    bench_expect(sum == count * (count - 1) / 2, "the data is wrong");
    return took;
}

static timing from_file(int file, int64_t count)
{
    size_t bytes = (size_t)count * sizeof(int64_t);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    double began = together();
    char *data = bench_malloc(bytes);
    for (ssize_t done = 0, got; done < (ssize_t)bytes; done += got)
        bench_expect((got = pread(file, data + done, bytes - (size_t)done, done)) > 0,
                     "cannot read");
    timing took = sum_up((int64_t *)data, count, began);
    free(data);
    return took;
}

static MPI_Win open_window(int64_t version, int64_t count, int64_t **words)
{
    MPI_Win win;
    bench_require(offp_window_open(MPI_COMM_WORLD, "bench-reopen", version,
                                   count * (MPI_Aint)sizeof **words, 1, MPI_INFO_NULL,
                                   (void **)words, &win));
    return win;
}

int main(int argc, char **argv)
{
    int rank = bench_start(&argc, &argv), ranks;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int file = argc == 2 ? open(argv[1], O_TMPFILE | O_RDWR, 0600) : -1;
    bench_expect(file >= 0, "usage: bench-reopen DIRECTORY-ON-A-DISK");
    int64_t count = (INT64_C(1) << 27) / ranks, *words, version;
    MPI_Win win = open_window(OFFP_WINDOW_BLANK, count, &words);
    for (int64_t i = 0; i < count; i++)
        words[i] = i;
    bench_expect(write(file, words, (size_t)count * sizeof *words) ==
                         count * (ssize_t)sizeof *words &&
                     fsync(file) == 0,
                 "cannot write");
    bench_require(offp_window_commit(win));
    bench_require(offp_window_version(win, &version));

    if (rank == 0)
        printf("Milliseconds until the data is in hand, and until all of it is summed\n"
               "%19s %19s %15s\n",
               "cold file", "window", "ratios");
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Win_free(&win);
        timing cold = from_file(file, count);
        double began = together();
        win = open_window(version, count, &words);
        timing ours = sum_up(words, count, began);
        if (rank == 0)
            printf("%9.1f %9.1f %9.1f %9.1f %7.1f %7.1f\n", 1e3 * cold.in_hand, 1e3 * cold.summed,
                   1e3 * ours.in_hand, 1e3 * ours.summed, cold.in_hand / ours.in_hand,
                   cold.summed / ours.summed);
    }
    bench_require(offp_window_delete(win, version));
    MPI_Win_free(&win);
    close(file);
    return MPI_Finalize();
}
