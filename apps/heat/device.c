#include "device.h"

#include <stdlib.h>

/* What is enqueued takes memory, so that is as far as the host runs ahead. */
enum { MOST_STEPS_AHEAD = 4096, LANES_ON_A_GPU = 32 };

extern const char heat_step_source[], heat_step_ptx[];

static offp_status status_of(bool succeeded)
{
    return succeeded ? OFFP_OK : OFFP_ERR_DEVICE;
}

offp_status heat_device_open(heat_device *device, const char *name, offp_queue *queue)
{
    const launcher_program program = {
        heat_step_source,
        heat_step_ptx,
        {[HEAT_BOUNDARY] = "heat_boundary", [HEAT_INTERIOR] = "heat_interior"}};
    launcher *on = &device->launcher;
    return status_of(launcher_open(on, name, queue) &&
                     (!on->table || on->table->load(on, &program)));
}

offp_status heat_device_attach(heat_device *device, offp_field *const fields[2],
                               heat_weights weights)
{
    device->weights = weights;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "ready_send", "true"); /* the two fields take turns */
    offp_status status = OFFP_OK;
    for (int i = 0; i < 2 && status == OFFP_OK; i++) {
        offp_field_block(fields[i], &device->blocks[i]);
        status = offp_halo_gather_init(1, &fields[i], OFFP_STAR, hints, &device->halos[i]);
    }
    MPI_Info_free(&hints);
    return status;
}

void heat_device_close(heat_device *device)
{
    for (int i = 0; i < 2; i++) {
        offp_request_free(device->halos[i]);
        free(device->copies[i]);
    }
    launcher_close(&device->launcher);
}

offp_status heat_device_launch(heat_device *device, heat_part part, int from)
{
    const offp_block *block = &device->blocks[from];
    const launcher_argument arguments[] = {
        {.memory = block->origin},         {.memory = device->blocks[!from].origin},
        {.whole = block->count[0]},        {.whole = block->count[1]},
        {.whole = block->count[2]},        {.whole = block->stride[0]},
        {.whole = block->stride[1]},       {.real = device->weights.centre},
        {.real = device->weights.neighbor}};
    launcher *on = &device->launcher;
    return status_of(
        on->table->run(on, (int)part, on->is_cpu ? 1 : LANES_ON_A_GPU * block->count[1],
                       block->count[0], sizeof arguments / sizeof *arguments, arguments));
}

static offp_status enqueue_step(heat_device *device, int from)
{
    offp_queue *queue = device->launcher.queue;
    offp_status status = heat_device_launch(device, HEAT_BOUNDARY, from);
    if (status == OFFP_OK)
        status = offp_enqueue_start(queue, 1, &device->halos[!from]);
    if (status == OFFP_OK)
        status = heat_device_launch(device, HEAT_INTERIOR, from);
    return status == OFFP_OK ? offp_enqueue_wait(queue, 1, &device->halos[!from]) : status;
}

offp_status heat_device_advance(heat_device *device, int from, int64_t steps)
{
    offp_queue *queue = device->launcher.queue;
    offp_status status = OFFP_OK;
    if (!device->has_ghosts &&
        (status = offp_enqueue_start(queue, 1, &device->halos[from])) == OFFP_OK)
        status = offp_enqueue_wait(queue, 1, &device->halos[from]);
    device->has_ghosts = true;
    while (steps > 0 && status == OFFP_OK) {
        for (int ahead = 0; ahead < MOST_STEPS_AHEAD && steps > 0 && status == OFFP_OK;
             ahead++, steps--, from = !from)
            status = enqueue_step(device, from);
        status = status == OFFP_OK ? offp_queue_wait(queue) : status;
    }
    return status;
}

/* From the first ghost cell. */
static int64_t values_before(const offp_block *block)
{
    return block->stride[0] + block->stride[1] + 1;
}

static size_t bytes_of(const offp_block *block)
{
    return (size_t)(2 * values_before(block) + (block->count[0] - 1) * block->stride[0] +
                    (block->count[1] - 1) * block->stride[1] + block->count[2]) *
           sizeof(double);
}

offp_status heat_device_fetch(heat_device *device, int field, offp_block *block)
{
    launcher *on = &device->launcher;
    *block = device->blocks[field];
    if (on->shares_memory)
        return OFFP_OK;
    if (!device->copies[field] && !(device->copies[field] = malloc(bytes_of(block))))
        return status_of(launcher_fail(on, "not enough memory for the host's copy of the field"));
    const double *first = (const double *)block->origin - values_before(block);
    block->origin = device->copies[field] + values_before(block);
    return status_of(on->table->read(on, device->copies[field], first, bytes_of(block)) &&
                     on->table->finish(on));
}

offp_status heat_device_store(heat_device *device, int field)
{
    launcher *on = &device->launcher;
    const offp_block *block = &device->blocks[field];
    return status_of(on->shares_memory ||
                     (on->table->write(on, (double *)block->origin - values_before(block),
                                       device->copies[field], bytes_of(block)) &&
                      on->table->finish(on)));
}
