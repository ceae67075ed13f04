/* Ghosts that repeat this rank's own cells are rewritten right behind each tile, while it is in the
 * cache. So periodic and mirrored ends need no deep ghosts, and no cell is computed twice. */
#include "base/cursor.h"
#include "base/error.h"
#include "grid/fill.h"
#include "grid/sweep.h"

static offp_status add_image(offp_sweep *sweep, int axis, const offp_boundary sides[2],
                             int64_t ghost)
{
    const offp_field *field = sweep->fields[0];
    offp_sweep_axis *along = &sweep->axes[axis];
    int64_t start = field->box.lower[axis], source = ghost;
    if (along->wraps)
        source -= offp_floor_div(source, along->count) * along->count;
    else if (field->grid->split.periodic[axis] || offp_fill_trace(field, axis, sides, &source))
        return OFFP_OK;
    offp_image image = {ghost - start, source - start};
    if (image.ghost < -field->ghost[axis] || image.ghost >= along->count + field->ghost[axis])
        return OFFP_OK;
    return OFFP_PUSH(along->images, image) ? OFFP_OK : OFFP_FAIL_NOMEM();
}

offp_status offp_sweep_find_images(offp_sweep *sweep, const offp_sweep_desc *desc)
{
    for (int axis = 0; axis < OFFP_AXES && !offp_box_is_empty(&sweep->own); axis++) {
        int64_t extent = sweep->fields[0]->grid->split.extent[axis];
        for (int64_t layer = 0; layer < sweep->axes[axis].radius; layer++) {
            OFFP_TRY(add_image(sweep, axis, desc->sides[axis], -1 - layer));
            OFFP_TRY(add_image(sweep, axis, desc->sides[axis], extent + layer));
        }
    }
    return OFFP_OK;
}

/* Copies a box, one cell thick on some axis, to `distance` bytes further on. */
static void copy_layer(const offp_field *field, const offp_box *layer, int64_t distance)
{
    const offp_block *block = &field->block;
    int64_t bytes = field->value_extent, count[OFFP_AXES + 1], stride[OFFP_AXES + 1];
    char *first = block->origin;
    int loops = 0; /* innermost first; what is contiguous goes into `bytes` instead */
    for (int axis = OFFP_AXES; axis >= 0; axis--) {
        bool components = axis == OFFP_AXES;
        int64_t length = components ? field->components : offp_box_length(layer, axis);
        int64_t step =
            (components ? block->component_stride : block->stride[axis]) * field->value_extent;
        if (!components)
            first += layer->lower[axis] * step;
        if (step == bytes) {
            bytes *= length;
        } else if (length > 1) {
            count[loops] = length;
            stride[loops++] = step;
        }
    }
    for (; loops < OFFP_AXES; loops++) {
        count[loops] = 1;
        stride[loops] = 0;
    }
    for (int64_t outer = 0; outer < count[2]; outer++) {
        for (int64_t middle = 0; middle < count[1]; middle++) {
            char *from = first + outer * stride[2] + middle * stride[1];
            offp_copy_strided(from + distance, stride[0], from, stride[0], bytes, count[0]);
        }
    }
}

/* An image has images of its own on the earlier axes: those are the edges and corners. */
static void copy_images(const offp_sweep *sweep, const offp_field *field, const offp_box *box,
                        int axes)
{
    for (int axis = 0; axis < axes; axis++) {
        const offp_sweep_axis *along = &sweep->axes[axis];
        for (size_t i = 0; i < along->images.count; i++) {
            offp_image image = along->images.items[i];
            if (image.source < box->lower[axis] || image.source >= box->upper[axis])
                continue;
            offp_box layer = offp_box_with(*box, axis, image.source, image.source + 1);
            copy_layer(field, &layer,
                       (image.ghost - image.source) * field->block.stride[axis] *
                           field->value_extent);
            layer = offp_box_with(layer, axis, image.ghost, image.ghost + 1);
            copy_images(sweep, field, &layer, axis);
        }
    }
}

void offp_sweep_copy_images(const offp_sweep *sweep, int which, const offp_box *box)
{
    if (!offp_box_is_empty(box))
        copy_images(sweep, sweep->fields[which], box, OFFP_AXES);
}
