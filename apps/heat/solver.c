#include "solver.h"

#include <math.h>

/* Where only some ranks fail, the others cannot know why; OFFP_ERR_DEVICE says so. */
static offp_status open_queue(heat_solver *solver, const char *device)
{
    char name[128];
    launcher_choose(device, MPI_COMM_WORLD, name, sizeof name);
    offp_status status = offp_queue_create(name, NULL, &solver->queue);
    if (status == OFFP_OK)
        status = heat_device_open(&solver->device, name, solver->queue);
    int all_failed = status != OFFP_OK;
    MPI_Allreduce(MPI_IN_PLACE, &all_failed, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return all_failed ? OFFP_ERR_UNSUPPORTED : status != OFFP_OK ? OFFP_ERR_DEVICE : OFFP_OK;
}

static bool is_on_device(const heat_solver *solver)
{
    return solver->device.launcher.table != NULL;
}

static int newest(const heat_solver *solver)
{
    return (int)((solver->step - solver->first_step) % 2);
}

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

    offp_status status = open_queue(solver, options->device);
    if (status == OFFP_OK)
        status = offp_grid_create(comm, &grid, &solver->grid);
    if (status == OFFP_OK && options->has_budget)
        status =
            offp_pool_create(comm, OFFP_POOL_CACHE, options->budget, MPI_INFO_NULL, &solver->pool);
    field.pool = solver->pool;
    if (is_on_device(solver))
        field.ghost[0] = field.ghost[1] = field.ghost[2] = 1;
    else if (status == OFFP_OK)
        status = offp_sweep_shape_field(solver->grid, &sweep, &field);
    for (int i = 0; i < 2 && status == OFFP_OK; i++)
        status = offp_field_create(solver->grid, solver->queue, &field, &solver->fields[i]);
    if (status != OFFP_OK)
        return status;
    return is_on_device(solver)
               ? heat_device_attach(&solver->device, solver->fields, solver->weights)
               : offp_sweep_create(solver->fields, &sweep, &solver->sweep);
}

offp_status heat_solver_advance(heat_solver *solver, int64_t steps)
{
    offp_status status = is_on_device(solver)
                             ? heat_device_advance(&solver->device, newest(solver), steps)
                             : offp_sweep_run(solver->sweep, steps, NULL);
    if (status == OFFP_OK)
        solver->step += steps;
    return status;
}

void heat_solver_close(heat_solver *solver)
{
    offp_sweep_free(solver->sweep);
    heat_device_close(&solver->device);
    offp_field_free(solver->fields[0]);
    offp_field_free(solver->fields[1]);
    offp_grid_free(solver->grid);
    offp_pool_free(solver->pool);
    offp_queue_free(solver->queue);
}

offp_field *heat_solver_field(const heat_solver *solver)
{
    return solver->fields[newest(solver)];
}

offp_status heat_solver_visit(heat_solver *solver, heat_use use,
                              void (*visit)(const offp_block pieces[], void *context),
                              void *context)
{
    int now = newest(solver), count = use == HEAT_READ_WITH_OLDER ? 2 : 1;
    offp_field *fields[] = {solver->fields[now], solver->fields[!now]};
    /* The other ranks cannot know of a failure here, as of a device's. */
    if (!is_on_device(solver))
        return offp_field_visit(count, fields, use == HEAT_WRITE, visit, context) == OFFP_OK
                   ? OFFP_OK
                   : OFFP_ERR_DEVICE;
    offp_block blocks[2];
    offp_status status = OFFP_OK;
    for (int age = 0; age < count && status == OFFP_OK; age++)
        status = heat_device_fetch(&solver->device, now != age, &blocks[age]);
    if (status != OFFP_OK)
        return status;
    visit(blocks, context);
    return use == HEAT_WRITE ? heat_device_store(&solver->device, now) : OFFP_OK;
}

static void compare(const offp_block pieces[], void *change)
{
    const offp_block *now = &pieces[0], *before = &pieces[1];
    double largest = *(double *)change;
    for (int64_t i = 0; i < now->count[0]; i++) {
        for (int64_t j = 0; j < now->count[1]; j++) {
            int64_t row = i * now->stride[0] + j * now->stride[1];
            const double *u = (const double *)now->origin + row;
            const double *old = (const double *)before->origin + row;
            for (int64_t k = 0; k < now->count[2]; k++)
                largest = fabs(u[k] - old[k]) > largest ? fabs(u[k] - old[k]) : largest;
        }
    }
    *(double *)change = largest;
}

offp_status heat_solver_last_change(heat_solver *solver, double *change)
{
    *change = 0;
    return heat_solver_visit(solver, HEAT_READ_WITH_OLDER, compare, change);
}
