/* The sweep's set-up and its public calls. */
#include "grid/sweep.h"

#include "base/desc.h"
#include "base/error.h"
#include "comm/agree.h"
#include "comm/datatype.h"
#include "comm/runtime.h"
#include "grid/halo.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64, LARGEST_RADIUS = 1024, DEEPEST_PASS = 1024 };

static offp_status read_desc(const offp_grid *grid, const offp_sweep_desc *given,
                             offp_sweep_desc *desc)
{
    OFFP_TRY(OFFP_DESC_READ(offp_sweep_desc, tile, given, desc));
    if (desc->threads < 0 || desc->threads > OFFP_THREADS_MAX || desc->steps_per_pass < 0 ||
        desc->steps_per_pass > DEEPEST_PASS)
        return OFFP_FAIL(OFFP_ERR_ARG, "threads must be 0 to %d, and steps_per_pass 0 to %d",
                         OFFP_THREADS_MAX, DEEPEST_PASS);
    for (int axis = 0; axis < OFFP_AXES; axis++) {
        if (axis >= grid->split.ndims)
            desc->tile[axis] = desc->radius[axis] = 0;
        if (desc->radius[axis] < 0 || desc->radius[axis] > LARGEST_RADIUS || desc->tile[axis] < 0)
            return OFFP_FAIL(OFFP_ERR_ARG, "radius[%d] must be 0 to %d, and tile[%d] not negative",
                             axis, LARGEST_RADIUS, axis);
    }
    return OFFP_OK;
}

offp_status offp_sweep_shape_field(const offp_grid *grid, const offp_sweep_desc *given,
                                   offp_field_desc *field)
{
    if (!grid)
        return OFFP_FAIL(OFFP_ERR_ARG, "the grid is NULL");
    offp_sweep_desc desc;
    offp_field_desc shaped;
    offp_type_info type;
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    OFFP_TRY(read_desc(grid, given, &desc));
    OFFP_TRY(OFFP_DESC_READ(offp_field_desc, component_stride, field, &shaped));
    OFFP_TRY(offp_type_query(shaped.type, &type));
    int depth = offp_sweep_choose_depth(grid, &desc, type.size * offp_max(shaped.components, 1));
    for (int axis = 0; axis < OFFP_AXES; axis++)
        shaped.ghost[axis] = desc.radius[axis] * (offp_sweep_is_split(grid, axis) ? depth : 1);
    /* Padding short rows would waste more than alignment gains. */
    int64_t row_bytes = offp_split_thinnest(&grid->split, grid->split.ndims - 1) * type.size;
    shaped.alignment = row_bytes >= CACHE_LINE * (int64_t)4 ? CACHE_LINE : 0;
    offp_desc_write(field, &shaped, sizeof shaped);
    return OFFP_OK;
}

static offp_status check_fields(offp_field *const fields[2], const offp_sweep_desc *desc)
{
    const offp_field *a = fields[0], *b = fields[1];
    if (!b || a->block.origin == b->block.origin || a->grid != b->grid || a->queue != b->queue ||
        a->components != b->components || a->value_extent != b->value_extent ||
        memcmp(a->ghost, b->ghost, sizeof a->ghost) != 0)
        return OFFP_FAIL(OFFP_ERR_ARG, "a sweep needs two different fields with the same grid, "
                                       "queue, type, components and ghosts");
    if (a->accelerator || b->accelerator)
        return OFFP_FAIL(OFFP_ERR_UNSUPPORTED,
                         "a sweep runs on the host, which cannot reach a field in device memory");
    if (a->value.bytes != a->value_extent || b->value.bytes != b->value_extent)
        return OFFP_FAIL(OFFP_ERR_UNSUPPORTED, "a sweep takes no datatype with holes");
    for (int axis = 0; axis < OFFP_AXES; axis++) {
        if (a->staggered[axis] || b->staggered[axis])
            return OFFP_FAIL(OFFP_ERR_UNSUPPORTED, "a sweep takes no staggered field");
        if (a->ghost[axis] < desc->radius[axis])
            return OFFP_FAIL(OFFP_ERR_ARG,
                             "ghost[%d] is %" PRId64 ", less than the radius %d; "
                             "offp_sweep_shape_field gives the ghosts that suit",
                             axis, a->ghost[axis], desc->radius[axis]);
    }
    return OFFP_OK;
}

static void lay_out_axes(offp_sweep *sweep, const offp_sweep_desc *desc)
{
    const offp_field *field = sweep->fields[0];
    const offp_grid *grid = field->grid;
    sweep->depth = offp_sweep_choose_depth(grid, desc, field->value.bytes * field->components);
    for (int axis = 0; axis < OFFP_AXES; axis++)
        if (desc->radius[axis] > 0 && offp_sweep_is_split(grid, axis))
            sweep->depth = (int)offp_min(sweep->depth, field->ghost[axis] / desc->radius[axis]);

    sweep->own = sweep->reach = offp_box_shift(field->box, -1, field->box.lower);
    for (int axis = 0; axis < OFFP_AXES; axis++) {
        bool split = offp_sweep_is_split(grid, axis), periodic = grid->split.periodic[axis];
        offp_sweep_axis *along = &sweep->axes[axis];
        *along = (offp_sweep_axis){.count = field->block.count[axis],
                                   .radius = desc->radius[axis],
                                   .width = split ? (int64_t)sweep->depth * desc->radius[axis] : 0,
                                   .wraps = periodic && !split,
                                   .tile = desc->tile[axis]};
        int64_t below = field->box.lower[axis];
        int64_t above = grid->split.extent[axis] - field->box.upper[axis];
        sweep->reach.lower[axis] -= periodic ? along->width : offp_min(along->width, below);
        sweep->reach.upper[axis] += periodic ? along->width : offp_min(along->width, above);
    }
}

static offp_status prepare(offp_sweep *sweep, offp_field *const fields[2],
                           const offp_sweep_desc *given, offp_sweep_desc *desc)
{
    OFFP_TRY(read_desc(fields[0]->grid, given, desc));
    if (!desc->kernel)
        return OFFP_FAIL(OFFP_ERR_ARG, "the sweep has no kernel");
    OFFP_TRY(check_fields(fields, desc));
    *sweep = (offp_sweep){
        .fields = {fields[0], fields[1]}, .kernel = desc->kernel, .context = desc->context};
    lay_out_axes(sweep, desc);
    for (int i = 0; i < 2; i++)
        OFFP_TRY(offp_halo_fill_init(fields[i], desc->sides, &sweep->fills[i]));
    return offp_sweep_find_images(sweep, desc);
}

static offp_status agree_on_stencil(offp_comm *comm, const offp_sweep *sweep,
                                    const offp_sweep_desc *desc, offp_status status)
{
    uint64_t fills = 0;
    for (int axis = 0; axis < OFFP_AXES; axis++)
        fills = offp_mix(offp_mix(fills, desc->sides[axis][0].fill), desc->sides[axis][1].fill);
    offp_fact facts[] = {
        {"radius[0]", desc->radius[0], OFFP_NUMBER},
        {"radius[1]", desc->radius[1], OFFP_NUMBER},
        {"radius[2]", desc->radius[2], OFFP_NUMBER},
        {"steps_per_pass", status == OFFP_OK ? sweep->depth : 0, OFFP_NUMBER},
        {"the sides", (int64_t)fills, OFFP_FINGERPRINT},
    };
    return offp_agree_on(comm, "offp_sweep_create", status, OFFP_COUNT_OF(facts), facts);
}

/* Collective. */
static offp_status start_threads(offp_comm *comm, offp_sweep *sweep, int threads)
{
    int share, ranks;
    OFFP_TRY(offp_node_core_share(&comm->node, &share));
    MPI_Comm_size(comm->node.machine, &ranks);
    sweep->threads = threads ? threads : comm->settings.threads ? comm->settings.threads : share;
    offp_sweep_choose_tiles(sweep, ranks * sweep->threads);
    return offp_team_create(sweep->threads, &sweep->team);
}

/* Its gathers are at rest, or freed already. */
static void destroy(offp_sweep *sweep)
{
    for (int i = 0; i < 2; i++) {
        offp_request_free(sweep->gathers[i]);
        offp_request_free(sweep->fills[i]);
    }
    for (int axis = 0; axis < OFFP_AXES; axis++)
        free(sweep->axes[axis].images.items);
    offp_team_free(sweep->team);
    free(sweep);
}

offp_status offp_sweep_create(offp_field *const fields[2], const offp_sweep_desc *given,
                              offp_sweep **created)
{
    if (created)
        *created = NULL;
    if (!fields || !fields[0])
        return OFFP_FAIL(OFFP_ERR_ARG, "a sweep needs two fields");
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    offp_comm *comm = fields[0]->grid->comm;
    offp_sweep_desc desc = {0};
    offp_sweep *sweep = calloc(1, sizeof *sweep);
    offp_status status = sweep ? prepare(sweep, fields, given, &desc) : OFFP_FAIL_NOMEM();
    if (!created)
        status = OFFP_FAIL(OFFP_ERR_ARG, "offp_sweep_create has nowhere to put the sweep");
    status = agree_on_stencil(comm, sweep, &desc, status);
    if (status == OFFP_OK)
        status = offp_agree(comm, __func__, start_threads(comm, sweep, desc.threads));
    for (int i = 0; i < 2 && status == OFFP_OK; i++) {
        int64_t width[] = {sweep->axes[0].width, sweep->axes[1].width, sweep->axes[2].width};
        status = offp_halo_gather_part(fields[i], width, &sweep->gathers[i]);
    }
    if (status == OFFP_OK)
        *created = sweep;
    else if (sweep)
        destroy(sweep);
    return status;
}

offp_status offp_sweep_run(offp_sweep *sweep, int64_t steps, offp_field **newest)
{
    if (!sweep)
        return OFFP_FAIL(OFFP_ERR_ARG, "the sweep is NULL");
    if (sweep->failed)
        return OFFP_FAIL(OFFP_ERR_STATE, "the sweep has failed, and can only be freed");
    offp_status status = offp_queue_wait(sweep->fields[0]->queue);
    if (steps < 0 || steps > INT64_MAX - sweep->step)
        status = OFFP_FAIL(OFFP_ERR_ARG, "a sweep cannot run %" PRId64 " steps", steps);
    offp_fact facts[] = {{"the steps", steps, OFFP_NUMBER},
                         {"the sweep", sweep->fields[0]->id, OFFP_FINGERPRINT}};
    OFFP_TRY(
        offp_agree_on(sweep->fields[0]->grid->comm, __func__, status, OFFP_COUNT_OF(facts), facts));

    status = steps > 0 ? offp_sweep_advance(sweep, steps) : OFFP_OK;
    sweep->failed = status != OFFP_OK;
    OFFP_TRY(status);
    sweep->step += steps;
    if (newest)
        *newest = sweep->fields[sweep->step % 2];
    return OFFP_OK;
}

offp_status offp_sweep_tuning(const offp_sweep *sweep, offp_sweep_desc *given)
{
    if (!sweep)
        return OFFP_FAIL(OFFP_ERR_ARG, "the sweep is NULL");
    offp_sweep_desc desc;
    OFFP_TRY(OFFP_DESC_READ(offp_sweep_desc, tile, given, &desc));
    desc.threads = sweep->threads;
    desc.steps_per_pass = sweep->depth;
    for (int axis = 0; axis < OFFP_AXES; axis++)
        desc.tile[axis] = offp_min(sweep->axes[axis].tile, offp_box_length(&sweep->reach, axis));
    offp_desc_write(given, &desc, sizeof desc);
    return OFFP_OK;
}

offp_status offp_sweep_free(offp_sweep *sweep)
{
    if (!sweep)
        return OFFP_OK;
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    for (int i = 0; i < 2; i++) {
        OFFP_TRY(offp_request_free(sweep->gathers[i]));
        sweep->gathers[i] = NULL;
    }
    destroy(sweep);
    return OFFP_OK;
}
