/* One step on a device, in the order of HEAT_UPDATE. A row has LANES threads; y counts the planes. */
#ifdef ON_A_CPU
#define LANES 1
#else
#define LANES 32
#endif

HELPER void update(GLOBAL const double *restrict u, GLOBAL double *restrict next, long first, long end,
                   long plane, long row, double centre, double neighbor)
{
    for (long k = first; k < end; k += LANES)
        next[k] = centre * u[k] + neighbor * (((u[k - plane] + u[k + plane]) + (u[k - row] + u[k + row])) +
                                              (u[k - 1] + u[k + 1]));
}

#define PARAMETERS                                                                                 \
    GLOBAL const char *in, long in_at, GLOBAL char *out, long out_at, long planes, long rows,      \
        long cells, long plane, long row, double centre, double neighbor

#define UPDATE(first, end)                                                                         \
    update((GLOBAL const double *)(in + in_at) + i * plane + j * row,                              \
           (GLOBAL double *)(out + out_at) + i * plane + j * row, (first) + THREAD_X() % LANES, end, \
           plane, row, centre, neighbor)

/* The block's outermost cells, which are its neighbours' ghosts. */
KERNEL heat_boundary(PARAMETERS)
{
    for (long i = THREAD_Y(); i < planes; i += THREADS_Y()) {
        for (long j = THREAD_X() / LANES; j < rows; j += THREADS_X() / LANES) {
            if (i == 0 || i == planes - 1 || j == 0 || j == rows - 1) {
                UPDATE(0, cells);
            } else {
                UPDATE(0, 1);
                UPDATE(cells - 1, cells);
            }
        }
    }
}

KERNEL heat_interior(PARAMETERS)
{
    for (long i = 1 + THREAD_Y(); i < planes - 1; i += THREADS_Y())
        for (long j = 1 + THREAD_X() / LANES; j < rows - 1; j += THREADS_X() / LANES)
            UPDATE(1, cells - 1);
}
