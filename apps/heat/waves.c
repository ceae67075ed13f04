#include "waves.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { WAVES = 3 };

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

/* Writes the solution into the block; or, given `error`, compares the two. */
static bool visit(const heat_problem *problem, const offp_block *block, int64_t step, double *error)
{
    double(*along_row)[WAVES] = malloc((size_t)block->count[2] * sizeof *along_row);
    if (!along_row)
        return false;
    for (int64_t k = 0; k < block->count[2]; k++)
        for (int wave = 0; wave < WAVES; wave++)
            along_row[k][wave] =
                amplitude_at(problem, wave, step) * profile(problem, wave, 2, block->start[2] + k);

    for (int64_t row = 0; row < block->count[0] * block->count[1]; row++) {
        int64_t i = row / block->count[1], j = row % block->count[1];
        double *u = (double *)block->origin + i * block->stride[0] + j * block->stride[1];
        double across[WAVES];
        for (int wave = 0; wave < WAVES; wave++)
            across[wave] = profile(problem, wave, 0, block->start[0] + i) *
                           profile(problem, wave, 1, block->start[1] + j);
        for (int64_t k = 0; k < block->count[2]; k++) {
            double exact = 0;
            for (int wave = 0; wave < WAVES; wave++)
                exact += across[wave] * along_row[k][wave];
            if (!error)
                u[k] = exact;
            else if (!(fabs(u[k] - exact) <= *error))
                *error = isnan(u[k]) ? INFINITY : fabs(u[k] - exact);
        }
    }
    free(along_row);
    return true;
}

bool heat_waves_start(const heat_problem *problem, const offp_block *block)
{
    return visit(problem, block, 0, NULL);
}

bool heat_waves_error(const heat_problem *problem, const offp_block *block, int64_t step,
                      double *error)
{
    *error = 0;
    return visit(problem, block, step, error);
}

/* A stable step never enlarges an error, and adds a few roundings of values below 2. */
double heat_waves_allowance(int64_t step)
{
    return 16 * DBL_EPSILON * ((double)step + 32);
}
