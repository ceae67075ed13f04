/* bench-io FILE bulk|strided [sync]: plain MPI-IO. Each step computes, writes 256 MiB a rank, at
 * once or in turns of 4 KiB, and closes the file; two files take turns. Prints the seconds that
 * each step was blocked. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 256 << 20, SMALL = 4096, STEPS = 12 };

static const double COMPUTE_SECONDS = 1;

static double together(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

static void compute(double *values)
{
    for (double began = MPI_Wtime(); MPI_Wtime() - began < COMPUTE_SECONDS;)
        for (size_t i = 0; i < BYTES / sizeof *values; i++)
            values[i] = 0.5 * values[i] + (double)i;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (argc < 3) {
        fputs("usage: bench-io FILE bulk|strided [sync]\n", stderr);
        return EXIT_FAILURE;
    }
    char *data = calloc(BYTES, 1), path[4096];
    int piece = strcmp(argv[2], "strided") == 0 ? SMALL : BYTES;
    for (int step = 0; step < STEPS && data; step++) {
        compute((double *)data);
        MPI_File file;
        snprintf(path, sizeof path, "%s.%d", argv[1], step % 2);
        double began = together();
        MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                      &file);
        for (MPI_Offset at = 0; at < BYTES; at += piece)
            (piece == BYTES ? MPI_File_write_at_all
                            : MPI_File_write_at)(file, at * size + (MPI_Offset)rank * piece,
                                                 data + at, piece, MPI_BYTE, MPI_STATUS_IGNORE);
        if (argc > 3)
            MPI_File_sync(file);
        MPI_File_close(&file);
        double blocked = together() - began;
        if (rank == 0)
            printf("%.4f\n", blocked);
    }
    if (data)
        compute((double *)data);
    free(data);
    return MPI_Finalize();
}
