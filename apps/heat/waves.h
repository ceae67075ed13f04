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

/* The context of the two visitors below. */
typedef struct {
    const heat_problem *problem;
    int64_t step;
    double error; /* the largest distance from the solution so far; NaN counts as infinite */
} heat_waves;

/* One writes the solution at `step`, and the other compares with it. */
void heat_waves_write(const offp_block piece[], void *job);
void heat_waves_compare(const offp_block piece[], void *job);

/* What rounding may add up to by `step`. */
double heat_waves_allowance(int64_t step);

#endif
