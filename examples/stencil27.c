/* A 27-point smoother in the sweep. The kernel knows nothing of tiles, ranks or threads. */
#include "compare.h"

enum { BATCH = 512 };

/* The weights are (1 2 1) / 4 along each axis, so the nine rows are added up once, and the sums
 * serve three cells each. */
static void smooth_row(const double *restrict u, double *restrict next, int64_t plane, int64_t row,
                       int64_t count)
{
    double sums[BATCH + 2];
    for (int64_t k = -1; k <= count; k++) {
        const double *up = u + k - plane, *here = u + k, *down = u + k + plane;
        sums[k + 1] = ((up[-row] + up[row]) + (down[-row] + down[row])) +
                      2 * ((up[0] + down[0]) + (here[-row] + here[row])) + 4 * here[0];
    }
    for (int64_t k = 0; k < count; k++)
        next[k] = (sums[k] + sums[k + 2] + 2 * sums[k + 1]) / 64;
}

static void smooth(const offp_tile *tile, void *context)
{
    (void)context;
    int64_t plane = tile->in->stride[0], row = tile->in->stride[1];
    for (int64_t i = tile->lower[0]; i < tile->upper[0]; i++) {
        for (int64_t j = tile->lower[1]; j < tile->upper[1]; j++) {
            for (int64_t k = tile->lower[2]; k < tile->upper[2]; k += BATCH) {
                int64_t at = i * plane + j * row + k, left = tile->upper[2] - k;
                smooth_row((const double *)tile->in->origin + at, (double *)tile->out->origin + at,
                           plane, row, left < BATCH ? left : BATCH);
            }
        }
    }
}

static void start(void *cell, uint64_t random_bits)
{
    *(double *)cell = (double)(random_bits % 1000);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int status = example_compare(&(example){3, 384, MPI_DOUBLE, smooth, start}, argc, argv);
    MPI_Finalize();
    return status;
}
