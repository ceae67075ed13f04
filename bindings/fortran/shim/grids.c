/* Grids and fields. Fortran's first axis is the library's last, so both see the same memory. */
#include "shim.h"

#include <inttypes.h>

static int check_axes(const offp_f_axes *given, const char *name, int ndims, int64_t least)
{
    if (given->length >= 0 && given->length != ndims)
        return offp_f_refuse("%s has %d elements, but the grid has %d axes", name, given->length,
                             ndims);
    for (int i = 0; i < given->length; i++)
        if (given->values[i] < least)
            return offp_f_refuse("%s(%d) is %" PRId64 "; it must be at least %" PRId64, name, i + 1,
                                 given->values[i], least);
    return OFFP_OK;
}

static int check_grid(const offp_f_axes *extent, const offp_f_axes *periodic,
                      const offp_f_axes *ranks, const offp_f_axes *start, const offp_f_axes *count)
{
    int ndims = extent->length;
    if (ndims < 1 || ndims > OFFP_F_AXES)
        return offp_f_refuse("extent has %d elements; a grid has 1 to 3 axes", ndims);
    if (check_axes(extent, "extent", ndims, 1) || check_axes(periodic, "periodic", ndims, 0) ||
        check_axes(ranks, "ranks", ndims, 0) || check_axes(start, "start", ndims, 1) ||
        check_axes(count, "count", ndims, 0))
        return OFFP_F_REFUSED;
    for (int i = 0; i < start->length; i++)
        if (start->values[i] - 1 > extent->values[i] - count->values[i])
            return offp_f_refuse("on axis %d, %" PRId64 " cells from %" PRId64
                                 " do not lie in the grid's %" PRId64,
                                 i + 1, count->values[i], start->values[i], extent->values[i]);
    return OFFP_OK;
}

int offp_f_grid_create(const offp_f_comm *comm, const offp_f_axes *extent,
                       const offp_f_axes *periodic, const offp_f_axes *ranks,
                       const offp_f_axes *start, const offp_f_axes *count, offp_f_grid *grid)
{
    int verdict = check_grid(extent, periodic, ranks, start, count);
    int64_t own_start[OFFP_F_AXES], own_count[OFFP_F_AXES];
    offp_grid_desc desc = {sizeof desc, .ndims = verdict ? 0 : extent->length,
                           .start = start->length < 0 ? NULL : own_start,
                           .count = count->length < 0 ? NULL : own_count};
    *grid = (offp_f_grid){.comm = *comm, .ndims = desc.ndims};
    for (int i = 0, axis = desc.ndims - 1; axis >= 0; i++, axis--) {
        desc.extent[axis] = extent->values[i];
        desc.periodic[axis] = periodic->values[i] != 0;
        desc.ranks[axis] = (int)ranks->values[i];
        own_start[axis] = start->values[i] - 1;
        own_count[axis] = count->values[i];
        if (!desc.periodic[axis] && desc.extent[axis] < INT64_MAX)
            grid->last_face[i] = desc.extent[axis] + 1;
    }
    offp_status status = offp_grid_create(comm->handle, verdict ? NULL : &desc, &grid->handle);
    return offp_f_share_refusal(comm, verdict, status);
}

static void turn_box(int ndims, const int64_t c_start[], const int64_t c_count[],
                     offp_f_axes *start, offp_f_axes *count)
{
    *start = *count = (offp_f_axes){.length = ndims};
    for (int i = 0, axis = ndims - 1; axis >= 0; i++, axis--) {
        start->values[i] = c_start[axis] + 1;
        count->values[i] = c_count[axis];
    }
}

int offp_f_grid_box(const offp_f_grid *grid, offp_f_axes *start, offp_f_axes *count)
{
    int64_t c_start[OFFP_F_AXES], c_count[OFFP_F_AXES];
    offp_status status = offp_grid_box(grid->handle, c_start, c_count);
    turn_box(status == OFFP_OK ? grid->ndims : 0, c_start, c_count, start, count);
    return (int)status;
}

int offp_f_field_block(const offp_f_field *field, offp_f_axes *start, offp_f_axes *count)
{
    offp_block block;
    offp_status status = offp_field_block(field->handle, &block);
    turn_box(status == OFFP_OK ? field->ndims : 0, block.start, block.count, start, count);
    return (int)status;
}

int offp_f_check_values(const offp_f_field *field, offp_f_number number, int64_t bytes)
{
    static const char *const names[] = {"values", "integers", "reals", "complex numbers"};
    bool are_known = number != OFFP_F_OTHER && field->number != OFFP_F_OTHER;
    if (bytes != field->value_bytes || (are_known && (int)number != field->number))
        return offp_f_refuse("the array has %s of %" PRId64 " bytes, but the field has %s of "
                             "%" PRId64,
                             names[number], bytes, names[field->number], field->value_bytes);
    return OFFP_OK;
}

static int check_rank(const offp_f_field *field, int rank)
{
    if (rank == field->ndims + 1 || (rank == field->ndims && field->components == 1))
        return OFFP_OK;
    return offp_f_refuse("the array has %d dimensions, but a field of %d axes and %d components "
                         "needs %d",
                         rank, field->ndims, field->components,
                         field->ndims + (field->components > 1));
}

/* The shape of this rank's array: the axes with their ghosts, and then the components. */
static void find_shape(const offp_f_grid *grid, const offp_f_field *field, const bool staggered[],
                       int64_t shape[OFFP_F_AXES + 1])
{
    offp_f_axes start, count;
    offp_f_grid_box(grid, &start, &count);
    bool is_empty = false;
    for (int i = 0; i < count.length; i++)
        is_empty |= count.values[i] == 0;
    for (int i = 0; i < count.length; i++) {
        bool has_last_face = staggered[grid->ndims - 1 - i] && !is_empty &&
                             start.values[i] + count.values[i] == grid->last_face[i];
        shape[i] = count.values[i] + has_last_face + 2 * (int64_t)field->ghost[i];
    }
    shape[count.length] = field->components;
}

/* A section needs no copy: its strides become the field's. */
static int adopt(const CFI_cdesc_t *data, const int64_t shape[], offp_f_field *field,
                 offp_field_desc *desc)
{
    if (check_rank(field, data->rank) ||
        offp_f_check_values(field, offp_f_number_of_array(data), (int64_t)data->elem_len))
        return OFFP_F_REFUSED;
    offp_f_array array;
    offp_f_describe(data, &array);
    field->is_contiguous = array.form == OFFP_F_CONTIGUOUS;
    desc->data = data->base_addr;
    for (int i = 0; i < data->rank; i++) {
        const CFI_dim_t *dim = &data->dim[i];
        if (dim->extent != shape[i])
            return offp_f_refuse("dimension %d of the array has %" PRId64 " elements, but with its "
                                 "ghosts the field has %" PRId64,
                                 i + 1, (int64_t)dim->extent, shape[i]);
        if (dim->sm % field->value_bytes != 0)
            return offp_f_refuse("the array's stride is no whole number of its elements");
        int64_t *stride =
            i < field->ndims ? &desc->stride[field->ndims - 1 - i] : &desc->component_stride;
        *stride = dim->sm / field->value_bytes;
    }
    return OFFP_OK;
}

static int stagger(const offp_f_axes *axes, int ndims, offp_field_desc *desc)
{
    for (int i = 0; i < axes->length; i++) {
        int64_t axis = i < ndims ? axes->values[i] : 0;
        if (axis < 1 || axis > ndims || desc->staggered[ndims - axis])
            return offp_f_refuse("staggered_axes must list axes from 1 to %d, each once", ndims);
        desc->staggered[ndims - axis] = true;
    }
    return OFFP_OK;
}

static int describe_field(const offp_f_grid *grid, const offp_f_axes *ghost,
                          const offp_f_axes *staggered, const CFI_cdesc_t *data,
                          offp_f_field *field, offp_field_desc *desc)
{
    if (check_axes(ghost, "ghost", grid->ndims, 0) || stagger(staggered, grid->ndims, desc))
        return OFFP_F_REFUSED;
    if (field->components < 1)
        return offp_f_refuse("components is %d; it must be at least 1", field->components);
    for (int i = 0, axis = grid->ndims - 1; axis >= 0; i++, axis--)
        desc->ghost[axis] = field->ghost[i] = (int)ghost->values[i];
    int64_t shape[OFFP_F_AXES + 1] = {0};
    find_shape(grid, field, desc->staggered, shape);
    if (data && field->value_bytes > 0) /* the library refuses any other type */
        return adopt(data, shape, field, desc);

    int64_t cells = 1;
    for (int i = 0; i < grid->ndims; i++)
        if (__builtin_mul_overflow(cells, shape[i], &cells))
            return offp_f_refuse("with its ghosts the field is too large for any memory");
    desc->component_stride = field->components > 1 ? cells : 1;
    return OFFP_OK;
}

int offp_f_field_create(const offp_f_grid *grid, offp_queue *queue, MPI_Fint type,
                        const offp_f_axes *ghost, const int *components,
                        const offp_f_axes *staggered, const CFI_cdesc_t *data, offp_f_field *field)
{
    offp_field_desc desc = {sizeof desc, .type = offp_f_type(type),
                            .components = components ? *components : 1};
    *field = (offp_f_field){.ndims = grid->ndims,
                            .components = desc.components,
                            .number = (int)offp_f_number_of_type(desc.type),
                            .value_bytes = offp_f_extent_of(desc.type),
                            .is_contiguous = true};
    if (!grid->handle)
        return offp_f_refuse("the grid has not been created, or has been freed");
    int verdict = describe_field(grid, ghost, staggered, data, field, &desc);
    offp_status status =
        offp_field_create(grid->handle, queue, verdict ? NULL : &desc, &field->handle);
    return offp_f_share_refusal(&grid->comm, verdict, status);
}

int offp_f_field_values(const offp_f_field *field, const CFI_cdesc_t *mold, int rank, void **first,
                        int64_t lower[], int64_t upper[])
{
    offp_block block;
    offp_status status = offp_field_block(field->handle, &block);
    if (status != OFFP_OK)
        return (int)status;
    if (check_rank(field, rank) ||
        offp_f_check_values(field, offp_f_number_of_array(mold), (int64_t)mold->elem_len))
        return OFFP_F_REFUSED;
    if (!field->is_contiguous) /* the caller's pointer may be declared CONTIGUOUS */
        return offp_f_refuse("the field is a section that is not contiguous; use that array");

    int64_t lead = 0;
    for (int i = 0, axis = field->ndims - 1; axis >= 0; i++, axis--) {
        lower[i] = block.start[axis] + 1 - field->ghost[i];
        upper[i] = block.start[axis] + block.count[axis] + field->ghost[i];
        lead += field->ghost[i] * block.stride[axis];
    }
    if (rank > field->ndims) {
        lower[field->ndims] = 1;
        upper[field->ndims] = field->components;
    }
    *first = (char *)block.origin - lead * field->value_bytes;
    return OFFP_OK;
}
