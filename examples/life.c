/* Conway's Game of Life in the sweep, one byte a cell. */
#include "compare.h"

static void live(const offp_tile *tile, void *context)
{
    (void)context;
    int64_t row = tile->in->stride[0], first = tile->lower[1], end = tile->upper[1];
    for (int64_t i = tile->lower[0]; i < tile->upper[0]; i++) {
        const uint8_t *restrict u = (const uint8_t *)tile->in->origin + i * row;
        uint8_t *restrict next = (uint8_t *)tile->out->origin + i * row;
        for (int64_t j = first; j < end; j++) {
            uint8_t neighbors = (uint8_t)(u[j - row - 1] + u[j - row] + u[j - row + 1] + u[j - 1] +
                                          u[j + 1] + u[j + row - 1] + u[j + row] + u[j + row + 1]);
            next[j] = (neighbors | u[j]) == 3; /* three neighbours, or two and alive */
        }
    }
}

static void start(void *cell, uint64_t random_bits)
{
    *(uint8_t *)cell = random_bits % 3 == 0;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int status = example_compare(&(example){2, 16384, MPI_UINT8_T, live, start}, argc, argv);
    MPI_Finalize();
    return status;
}
