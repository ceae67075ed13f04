#include "waves.h"

#include <float.h>
#include <math.h>

enum { WAVES = 3, STRIP = 2048 };

/* A wave is a product of one sine for each axis, with this many crests and troughs. */
static const struct {
    double amplitude;
    int order[3];
} waves[WAVES] = {{1, {1, 1, 1}}, {0.5, {1, 3, 2}}, {0.25, {3, 5, 7}}};

/* The phase from one cell to the next. With a zero boundary the sine vanishes just outside. */
static double phase_step(const heat_problem *problem, int wave, int axis)
{
    double cells = (double)problem->extent[axis];
    return M_PI * waves[wave].order[axis] * (problem->periodic ? 2 / cells : 1 / (cells + 1));
}

static double profile(const heat_problem *problem, int wave, int axis, int64_t cell)
{
    double phase = phase_step(problem, wave, axis) * (double)(cell + 1);
    return problem->periodic ? cos(phase) : sin(phase);
}

static double amplitude_at(const heat_problem *problem, int wave, int64_t step)
{
    double factor = 1;
    for (int axis = 0; axis < 3; axis++)
        factor -= 2 * problem->alpha * (1 - cos(phase_step(problem, wave, axis)));
    return waves[wave].amplitude * pow(factor, (double)step);
}

/* Writes the solution into some cells of each row; or, given `error`, compares the two. */
static void visit_strip(const heat_waves *job, const offp_block *block, int64_t first,
                        int64_t cells, double *error)
{
    const heat_problem *problem = job->problem;
    double along_row[STRIP][WAVES], largest = error ? *error : 0;
    for (int wave = 0; wave < WAVES; wave++) {
        double amplitude = amplitude_at(problem, wave, job->step);
        for (int64_t k = 0; k < cells; k++)
            along_row[k][wave] = amplitude * profile(problem, wave, 2, block->start[2] + first + k);
    }
    for (int64_t row = 0; row < block->count[0] * block->count[1]; row++) {
        int64_t i = row / block->count[1], j = row % block->count[1];
        double *u = (double *)block->origin + i * block->stride[0] + j * block->stride[1] + first;
        double across[WAVES];
        for (int wave = 0; wave < WAVES; wave++)
            across[wave] = profile(problem, wave, 0, block->start[0] + i) *
                           profile(problem, wave, 1, block->start[1] + j);
        for (int64_t k = 0; k < cells; k++) {
            double exact = 0;
            for (int wave = 0; wave < WAVES; wave++)
                exact += across[wave] * along_row[k][wave];
            if (!error)
                u[k] = exact;
            else if (!(fabs(u[k] - exact) <= largest))
                largest = isnan(u[k]) ? INFINITY : fabs(u[k] - exact);
        }
    }
    if (error)
        *error = largest;
}

static void visit(const heat_waves *job, const offp_block *block, double *error)
{
    for (int64_t first = 0, left = block->count[2]; left > 0; first += STRIP, left -= STRIP)
        visit_strip(job, block, first, left < STRIP ? left : STRIP, error);
}

void heat_waves_write(const offp_block piece[], void *job)
{
    visit(job, piece, NULL);
}

void heat_waves_compare(const offp_block piece[], void *job)
{
    visit(job, piece, &((heat_waves *)job)->error);
}

/* A stable step never enlarges an error, and adds a few roundings of values below 2. */
double heat_waves_allowance(int64_t step)
{
    return 16 * DBL_EPSILON * ((double)step + 32);
}
