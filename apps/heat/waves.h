/* The built-in start: a few waves that fit the boundary. A step only scales each of them, so the
 * solution of the discrete equation is known at every step. */
#ifndef HEAT_WAVES_H
#define HEAT_WAVES_H

#include <offpath.h>

typedef struct {
    int64_t extent[3];
    bool periodic;
    double alpha;
} heat_problem;

/* Both return false if memory is short. */
bool heat_waves_start(const heat_problem *problem, const offp_block *block);

/* The block's largest distance from the solution at `step`; NaN counts as infinite. */
bool heat_waves_error(const heat_problem *problem, const offp_block *block, int64_t step,
                      double *error);

/* What rounding may add up to by `step`. */
double heat_waves_allowance(int64_t step);

#endif
