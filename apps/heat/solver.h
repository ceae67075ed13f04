/* The grid and the two fields of a heat problem, and what steps them: the sweep, or a device. */
#ifndef HEAT_SOLVER_H
#define HEAT_SOLVER_H

#include "device.h"
#include "options.h"
#include "waves.h"

/* Zero-initialise, and close it however far opening got. */
typedef struct {
    heat_problem problem;
    heat_weights weights;
    offp_queue *queue;
    offp_pool *pool; /* NULL: the fields are in memory */
    offp_grid *grid;
    offp_field *fields[2];
    offp_sweep *sweep; /* NULL on a device */
    heat_device device;
    int64_t step, first_step; /* the latter is 0, or the one restored into fields[0] */
} heat_solver;

/* All of these are collective. The fields are zero at first. */
offp_status heat_solver_open(heat_solver *solver, offp_comm *comm, const heat_options *options);
offp_status heat_solver_advance(heat_solver *solver, int64_t steps);
void heat_solver_close(heat_solver *solver);

offp_field *heat_solver_field(const heat_solver *solver);

/* Local. Shows the host the newest values piece by piece, as offp_field_visit does. */
typedef enum { HEAT_READ, HEAT_WRITE, HEAT_READ_WITH_OLDER } heat_use;
offp_status heat_solver_visit(heat_solver *solver, heat_use use,
                              void (*visit)(const offp_block pieces[], void *context),
                              void *context);

/* Local. The largest change of any of this rank's cells in the last step. */
offp_status heat_solver_last_change(heat_solver *solver, double *change);

#endif
