/* io-job FILE STEP...: plain MPI-IO. Word i of the file is i plus a number, and ranks take turns by
 * 100 words. Steps: open, create, close, sync, write=N, read=N, sh=COMMAND (on rank 0), die, and
 * alone=N, in which rank 0 reads all while the others compute. */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RUN = 100, RUNS = 3000 };

static void require(bool condition, const char *step)
{
    if (condition)
        return;
    fprintf(stderr, "io-job: %s failed\n", step);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static bool move(MPI_File file, bool writes, int first, int stride, long number)
{
    long words[RUN];
    for (long run = first; run < RUNS; run += stride) {
        MPI_Offset at = run * (MPI_Offset)sizeof words;
        for (int i = 0; i < RUN; i++)
            words[i] = writes ? run * RUN + i + number : -1;
        if (writes ? MPI_File_write_at(file, at, words, RUN, MPI_LONG, MPI_STATUS_IGNORE)
                   : MPI_File_read_at(file, at, words, RUN, MPI_LONG, MPI_STATUS_IGNORE))
            return false;
        for (int i = 0; i < RUN; i++)
            if (words[i] != run * RUN + i + number)
                return false;
    }
    return true;
}

static bool read_alone(MPI_File file, int rank, long number)
{
    if (rank == 0)
        return move(file, false, 0, 1, number) && symlink("yes", "done") == 0;
    while (readlink("done", (char[4]){0}, 4) < 0)
        usleep(1000);
    return true;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_File file = MPI_FILE_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 2; i < argc; i++) {
        const char *step = strsep(&argv[i], "="), *value = argv[i] ? argv[i] : "0";
        long number = strtol(value, NULL, 10);
        if (strcmp(step, "open") == 0 || strcmp(step, "create") == 0)
            require(!MPI_File_open(MPI_COMM_WORLD, argv[1],
                                   MPI_MODE_RDWR | (*step == 'c' ? MPI_MODE_CREATE : 0),
                                   MPI_INFO_NULL, &file),
                    step);
        else if (strcmp(step, "close") == 0 || strcmp(step, "sync") == 0)
            require(!(*step == 'c' ? MPI_File_close(&file) : MPI_File_sync(file)), step);
        else if (strcmp(step, "write") == 0 || strcmp(step, "read") == 0)
            require(move(file, *step == 'w', (rank + (*step == 'r')) % size, size, number), step);
        else if (strcmp(step, "alone") == 0)
            require(read_alone(file, rank, number), step);
        else if (strcmp(step, "sh") == 0)
            require(rank > 0 || system(value) == 0, value);
        else
            raise(SIGKILL);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
