/* The baseline of heat.py: the loop that anyone would write, with a zero boundary. */
#include <fcntl.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20, SECOND_ARRAY_SHIFT = 200 };

static double *map_file(const char *directory, size_t bytes)
{
    int file = open(directory, O_TMPFILE | O_RDWR, 0600);
    void *u = file < 0 || posix_fallocate(file, 0, (off_t)bytes) != 0
                  ? MAP_FAILED
                  : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return u == MAP_FAILED ? NULL : u;
}

/* In memory, or in a mapped file in `directory`. */
static double *new_grid(long n, const char *directory)
{
    long side = n + 2;
    size_t bytes = (size_t)(side * side * side + SECOND_ARRAY_SHIFT) * sizeof(double);
    bytes = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    double *u = directory ? map_file(directory, bytes) : aligned_alloc(HUGE_PAGE, bytes);
    if (!u)
        exit(EXIT_FAILURE);
    madvise(u, bytes, MADV_HUGEPAGE);
#pragma omp parallel for
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        u[i] = 0;
    return u;
}

static void step(long n, const double *restrict u, double *restrict next)
{
    const long row = n + 2, plane = row * row;
    const double alpha = 0.125;
#pragma omp parallel for
    for (long i = 1; i <= n; i++)
        for (long j = 1; j <= n; j++)
            for (long at = i * plane + j * row + 1; at <= i * plane + j * row + n; at++)
                next[at] =
                    (1 - 6 * alpha) * u[at] + alpha * (u[at - plane] + u[at + plane] + u[at - row] +
                                                       u[at + row] + u[at - 1] + u[at + 1]);
}

int main(int argc, char **argv)
{
    long n = argc == 3 || argc == 4 ? strtol(argv[1], NULL, 10) : 0,
         steps = n > 0 ? strtol(argv[2], NULL, 10) : 0;
    if (steps < 1) {
        fputs("usage: bench-heat-plain SIZE STEPS [DIRECTORY]\n", stderr);
        return EXIT_FAILURE;
    }
    /* The shift keeps the same cell of the two arrays out of the same cache set. */
    double *first = new_grid(n, argv[3]), *second = new_grid(n, argv[3]),
           *u[2] = {first, second + SECOND_ARRAY_SHIFT};
    for (long i = 1; i <= n; i++)
        for (long j = 1; j <= n; j++)
            for (long k = 1; k <= n; k++)
                first[(i * (n + 2) + j) * (n + 2) + k] = (double)(1 + (i + j + k) % 7);

    double began = omp_get_wtime();
    for (long s = 0; s < steps; s++)
        step(n, u[s % 2], u[1 - s % 2]);
    double seconds = omp_get_wtime() - began;
    printf("rate %.0f million cell updates/s (a cell is now %g)\n",
           (double)(n * n * n) * (double)steps / seconds / 1e6,
           u[steps % 2][(n + 3) * (n + 2) + 1]);
    if (!argv[3]) {
        free(first);
        free(second);
    }
    return 0;
}
