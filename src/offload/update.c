/* target update */
#include "offload/construct.h"

/* Whatever part of it is mapped. */
static void update_range(offp_construct *self, const offp_clause *clause, char *begin, size_t bytes)
{
    const offp_mapping *mapping = bytes > 0 ? offp_table_find(begin, bytes) : NULL;
    if (clause->type & OFFP_MAP_PRESENT && bytes > 0 &&
        !(clause->has_mapper ? mapping != NULL : offp_mapping_holds(mapping, begin, bytes)))
        offp_clause_fail(self, clause, "has the modifier present, but is not on the device");
    if (!mapping || clause->has_mapper || !(clause->type & (OFFP_MAP_TO | OFFP_MAP_FROM)))
        return;
    if (begin < mapping->begin)
        update_range(self, clause, begin, (size_t)(mapping->begin - begin));
    offp_mapping_copy(mapping, begin, bytes, clause->type & OFFP_MAP_TO, &self->batch);
    if (mapping->end < begin + bytes)
        update_range(self, clause, mapping->end, (size_t)(begin + bytes - mapping->end));
}

/* An offset counts rows, and a stride is a row's bytes times the step. clang gives no row's size,
 * so only the innermost axis, whose rows are elements, can have both a step and an offset. */
static void update_axes(offp_construct *self, const offp_clause *clause, char *origin,
                        const offp_axis axes[], size_t count)
{
    uint64_t element = axes[count - 1].stride;
    if (count == 1) {
        update_range(self, clause, origin, element);
        return;
    }
    origin += axes->offset * (count == 2 ? element : axes->stride);
    if (count == 2 && axes->stride == element)
        update_range(self, clause, origin, axes->count * element);
    else
        for (uint64_t i = 0; i < axes->count; i++)
            update_axes(self, clause, origin + i * axes->stride, axes + 1, count - 1);
}

void offp_construct_update(offp_construct *self)
{
    OFFP_EACH_CLAUSE (clause, self) {
        if (clause->type & (OFFP_MAP_LITERAL | OFFP_MAP_PRIVATE | OFFP_MAP_ATTACH))
            continue;
        if (clause->type & OFFP_MAP_STRIDED)
            update_axes(self, clause, clause->type & OFFP_MAP_POINTEE ? *(char **)clause->base : clause->base,
                        (const offp_axis *)clause->begin, clause->bytes);
        else
            update_range(self, clause, clause->begin, clause->bytes);
    }
    offp_batch_run(&self->batch);
}
