#include "solver.h"

#include <math.h>

offp_status heat_solver_open(heat_solver *solver, offp_comm *comm, const heat_options *options)
{
    bool periodic = options->periodic;
    offp_grid_desc grid = {
        .size = sizeof grid, .ndims = 3, .periodic = {periodic, periodic, periodic}};
    offp_field_desc field = {.size = sizeof field, .type = MPI_DOUBLE};
    offp_sweep_desc sweep = {.size = sizeof sweep,
                             .kernel = options->kernel->run,
                             .context = &solver->weights,
                             .radius = {1, 1, 1},
                             .steps_per_pass = options->steps_per_pass};
    solver->problem = (heat_problem){.periodic = periodic, .alpha = options->alpha};
    solver->weights = heat_weights_for(options->alpha);
    for (int axis = 0; axis < 3; axis++) {
        grid.extent[axis] = solver->problem.extent[axis] = options->size[axis];
        sweep.tile[axis] = options->tile[axis];
        sweep.sides[axis][0].fill = sweep.sides[axis][1].fill = OFFP_FILL_VALUE;
    }

    offp_status status = offp_queue_create(options->device, NULL, &solver->queue);
    if (status == OFFP_OK)
        status = offp_grid_create(comm, &grid, &solver->grid);
    if (status == OFFP_OK)
        status = offp_sweep_shape_field(solver->grid, &sweep, &field);
    for (int i = 0; i < 2 && status == OFFP_OK; i++)
        status = offp_field_create(solver->grid, solver->queue, &field, &solver->fields[i]);
    return status == OFFP_OK ? offp_sweep_create(solver->fields, &sweep, &solver->sweep) : status;
}

offp_status heat_solver_advance(heat_solver *solver, int64_t steps)
{
    offp_status status = offp_sweep_run(solver->sweep, steps, NULL);
    if (status == OFFP_OK)
        solver->step += steps;
    return status;
}

void heat_solver_close(heat_solver *solver)
{
    offp_sweep_free(solver->sweep);
    offp_field_free(solver->fields[0]);
    offp_field_free(solver->fields[1]);
    offp_grid_free(solver->grid);
    offp_queue_free(solver->queue);
}

offp_field *heat_solver_field(const heat_solver *solver)
{
    return solver->fields[(solver->step - solver->first_step) % 2];
}

offp_block heat_solver_block(const heat_solver *solver)
{
    offp_block block;
    offp_field_block(heat_solver_field(solver), &block);
    return block;
}

double heat_solver_last_change(const heat_solver *solver)
{
    offp_block now = heat_solver_block(solver), before;
    offp_field_block(solver->fields[(solver->step - solver->first_step + 1) % 2], &before);
    double largest = 0;
    for (int64_t i = 0; i < now.count[0]; i++) {
        for (int64_t j = 0; j < now.count[1]; j++) {
            int64_t row = i * now.stride[0] + j * now.stride[1];
            const double *u = (const double *)now.origin + row;
            const double *old = (const double *)before.origin + row;
            for (int64_t k = 0; k < now.count[2]; k++)
                largest = fabs(u[k] - old[k]) > largest ? fabs(u[k] - old[k]) : largest;
        }
    }
    return largest;
}
