/* example-fft [SIDE [BUDGET-KIB]]: a 3D FFT of a field that lives on the tier, with DRAM as a
 * scratch buffer. FFTW makes many passes over its data, so each part is borrowed for them: first
 * slabs of whole planes, then slabs that are whole along axis 0. */
#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <offpath.h>
#include <stdio.h>
#include <stdlib.h>

static const int64_t WAVE[3] = {1, 2, 5};

static void require(offp_status status)
{
    if (status == OFFP_OK)
        return;
    fprintf(stderr, "example-fft: %s\n", offp_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* Calls `work` on each slab across `axis`, in DRAM. */
static void for_slabs(offp_field *field, int axis, int64_t thickness, bool changes,
                      void (*work)(const offp_block *slab, void *context), void *context)
{
    offp_block whole, slab;
    require(offp_field_block(field, &whole));
    int64_t side = whole.count[axis], lower[3] = {0}, upper[3] = {side, side, side};
    for (; lower[axis] < side; lower[axis] = upper[axis]) {
        upper[axis] = lower[axis] + thickness < side ? lower[axis] + thickness : side;
        require(offp_field_borrow(field, lower, upper, &slab));
        work(&slab, context);
        require(offp_give_back(slab.origin, changes));
    }
}

static void transform(const offp_block *slab, void *along_planes)
{
    fftw_iodim64 axes[3];
    for (int axis = 0; axis < 3; axis++)
        axes[axis] = (fftw_iodim64){slab->count[axis], slab->stride[axis], slab->stride[axis]};
    fftw_complex *values = slab->origin;
    fftw_plan plan = *(bool *)along_planes
                         ? fftw_plan_guru64_dft(2, axes + 1, 1, axes, values, values, FFTW_FORWARD,
                                                FFTW_ESTIMATE)
                         : fftw_plan_guru64_dft(1, axes, 2, axes + 1, values, values, FFTW_FORWARD,
                                                FFTW_ESTIMATE);
    fftw_execute(plan);
    fftw_destroy_plan(plan);
}

/* One plane wave, whose transform is a single peak. */
static void write_wave(const offp_block *slab, void *context)
{
    (void)context;
    int64_t side = slab->count[2];
    double complex *value = slab->origin;
    for (int64_t i = slab->start[0]; i < slab->start[0] + slab->count[0]; i++) {
        for (int64_t j = 0; j < side; j++) {
            for (int64_t k = 0; k < side; k++) {
                int64_t phase = (WAVE[0] * i + WAVE[1] * j + WAVE[2] * k) % side;
                *value++ = cexp(2 * M_PI * I * (double)phase / (double)side);
            }
        }
    }
}

static void compare_with_peak(const offp_block *slab, void *largest_error)
{
    int64_t side = slab->count[2], peak = (WAVE[0] * side + WAVE[1]) * side + WAVE[2];
    const double complex *values = slab->origin;
    double *error = largest_error, cells = pow((double)side, 3);
    for (int64_t n = 0; n < slab->count[0] * side * side; n++) {
        double distance = cabs(values[n] / cells - (slab->start[0] * side * side + n == peak));
        *error = distance <= *error ? *error : isnan(distance) ? INFINITY : distance;
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int64_t side = argc > 1 ? strtol(argv[1], NULL, 10) : 256;
    int64_t budget = 1024 * (argc > 2 ? strtol(argv[2], NULL, 10) : 32 << 10);
    if (side <= WAVE[2] || side > 1 << 16 || budget <= 0) {
        fputs("usage: example-fft [SIDE [BUDGET-KIB]], with a side of 6 to 65536\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        return EXIT_FAILURE;
    }
    offp_comm *comm;
    offp_queue *queue;
    offp_grid *grid;
    offp_field *field;
    offp_grid_desc cube = {sizeof cube, .ndims = 3, .extent = {side, side, side}};
    offp_field_desc values = {sizeof values, .type = MPI_C_DOUBLE_COMPLEX};
    require(offp_comm_create(MPI_COMM_SELF, &comm));
    require(offp_queue_create("inline", NULL, &queue));
    require(offp_pool_create(comm, OFFP_POOL_SCRATCH, (size_t)budget, MPI_INFO_NULL, &values.pool));
    require(offp_grid_create(comm, &cube, &grid));
    require(offp_field_create(grid, queue, &values, &field));

    /* A loan takes whole pages. */
    int64_t plane = side * side * (int64_t)sizeof(fftw_complex), usable = budget - budget % 65536;
    int64_t thickness = usable > plane ? usable / plane : 1;
    for_slabs(field, 0, thickness, true, write_wave, NULL);
    double began = MPI_Wtime();
    for_slabs(field, 0, thickness, true, transform, &(bool){true});
    for_slabs(field, 1, thickness, true, transform, &(bool){false});
    double seconds = MPI_Wtime() - began, error = 0;
    for_slabs(field, 0, thickness, false, compare_with_peak, &error);
    printf("%.1f MiB transformed in %.2f s, through %.1f MiB of DRAM; within %.1e of the peak\n",
           (double)(plane * side) / 0x1p20, seconds, (double)budget / 0x1p20, error);

    require(offp_field_free(field));
    require(offp_grid_free(grid));
    require(offp_pool_free(values.pool));
    require(offp_queue_free(queue));
    require(offp_comm_free(comm));
    fftw_cleanup();
    MPI_Finalize();
    return error < 1e-12 ? EXIT_SUCCESS : EXIT_FAILURE;
}
