/* The grid, the two fields and the sweep of a heat problem. */
#ifndef HEAT_SOLVER_H
#define HEAT_SOLVER_H

#include "options.h"
#include "waves.h"

/* Zero-initialise, and close it however far opening got. */
typedef struct {
    heat_problem problem;
    heat_weights weights;
    offp_queue *queue;
    offp_grid *grid;
    offp_field *fields[2];
    offp_sweep *sweep;
    int64_t step, first_step; /* the latter is 0, or the one restored into fields[0] */
} heat_solver;

/* All of these are collective. The fields are zero at first. */
offp_status heat_solver_open(heat_solver *solver, offp_comm *comm, const heat_options *options);
offp_status heat_solver_advance(heat_solver *solver, int64_t steps);
void heat_solver_close(heat_solver *solver);

offp_field *heat_solver_field(const heat_solver *solver);
offp_block heat_solver_block(const heat_solver *solver);

/* Local. The largest change of any of this rank's cells in the last step. */
double heat_solver_last_change(const heat_solver *solver);

#endif
