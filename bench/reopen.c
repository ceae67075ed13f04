/* bench-reopen DIRECTORY: 1 GiB in all, from a cold file in that directory, and on the tier from a
 * persistent window and from staged arrays. */
#include "measure.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static timing from_stage(const char *name, int64_t count)
{
    offp_stage_entry *entry;
    double began = together();
    bench_require(offp_stage_get(name, 0, &entry));
    timing took = sum_up(entry->data, count, began);
    bench_require(offp_stage_release(entry));
    return took;
}

static void stage(const char *name, const int64_t *words, int64_t count)
{
    offp_stage_entry *entry;
    bench_require(offp_stage_create(name, "i8", 1, &count, &entry));
    memcpy(entry->data, words, entry->bytes);
    bench_require(offp_stage_publish(entry));
    bench_require(offp_stage_release(entry));
}

static void show(const char *what, timing took, timing cold)
{
    printf("%-10s %9.2f %9.1f %9.0f %9.1f\n", what, 1e3 * took.in_hand, 1e3 * took.summed,
           cold.in_hand / took.in_hand, cold.summed / took.summed);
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
    const char *name = rank == 0 ? "bench-reopen-0" : "bench-reopen-1";
    stage(name, words, count);
    bench_require(offp_window_commit(win));
    bench_require(offp_window_version(win, &version));

    if (rank == 0)
        puts("Milliseconds until the data is in hand, and until it is summed; and the speed-ups");
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Win_free(&win);
        timing cold = from_file(file, count);
        double began = together();
        win = open_window(version, count, &words);
        timing ours = sum_up(words, count, began);
        timing staged = from_stage(name, count);
        if (rank == 0) {
            show("cold file", cold, cold);
            show("window", ours, cold);
            show("staged", staged, cold);
        }
    }
    bench_require(offp_window_delete(win, version));
    MPI_Win_free(&win);
    bench_require(offp_stage_remove(name));
    close(file);
    return MPI_Finalize();
}
