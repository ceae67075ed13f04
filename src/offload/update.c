/* target update */
#include "offload/construct.h"

#include "base/error.h"
#include "base/numbers.h"
#include "offload/section.h"

#include <string.h>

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

/* A strided section of a struct's member has the struct as its base. Its parent, though, begins at
 * the first element. NULL for any other. */
static const offp_clause *parent_of(const offp_construct *self, const offp_clause *clause)
{
    uint64_t number = clause->type >> OFFP_MAP_PARENT_SHIFT;
    return number > 0 && number <= self->own_count ? &self->clauses.items[number - 1] : NULL;
}

/* The last axis, the element, is found by its look. The clause's size is the number of axes if the
 * length is a constant, else the bytes of the innermost run. */
static size_t count_axes(const offp_construct *self, const offp_clause *clause,
                         offp_section_shape shape)
{
    enum { MOST_AXES = 32 };
    const offp_axis *axes = (const offp_axis *)clause->begin;
    for (size_t last = shape.axes > 0 ? shape.axes : 1; last < MOST_AXES; last++)
        if (axes[last].offset == 0 && axes[last].count == 1 &&
            (clause->bytes == last + 1 ||
             clause->bytes == axes[last - 1].count * axes[last].stride))
            return last + 1;
    offp_clause_fail(self, clause,
                     "is strided, and clang 19 cannot describe that in a directive that names a "
                     "member of a struct; use a pointer to it, or clang 22");
}

/* An offset counts rows, and a stride is a row's bytes times the step. A row's own size is known
 * only on the innermost axis, where it is an element. */
static char *find_first_element(const offp_construct *self, const offp_clause *clause,
                                offp_section_shape shape, size_t count)
{
    const offp_axis *axes = (const offp_axis *)clause->begin;
    const offp_clause *parent = clause->type & OFFP_MAP_POINTEE ? NULL : parent_of(self, clause);
    if (parent && parent->bytes != axes[count - 1].stride)
        offp_clause_fail(self, clause,
                         "is strided, and clang loses its place beside other members "
                         "of the struct; give it a directive of its own");
    if (parent)
        return parent->begin;
    if (shape.has_subscript_in_front)
        offp_clause_fail(self, clause,
                         "is strided, and clang drops the subscript in front; write [i:1] for [i]");
    if (shape.has_outer_step_and_start)
        offp_clause_fail(self, clause,
                         "has both a start and a step on an outer axis, which clang "
                         "cannot describe; begin at 0, from a pointer to the first row");
    char *first = clause->type & OFFP_MAP_POINTEE ? *(char **)clause->base : clause->base;
    for (size_t i = 0; i + 1 < count; i++)
        first += axes[i].offset * axes[i + 2 == count ? i + 1 : i].stride;
    return first;
}

static void update_axes(offp_construct *self, const offp_clause *clause, char *first,
                        const offp_axis axes[], size_t count)
{
    uint64_t element = axes[count - 1].stride;
    if (count == 1 || (count == 2 && axes->stride == element))
        update_range(self, clause, first, axes->count * element);
    else
        for (uint64_t i = 0; i < axes->count; i++)
            update_axes(self, clause, first + i * axes->stride, axes + 1, count - 1);
}

/* Programs that check only part of the result run under libomptarget, so they do here. */
static void warn_of_lost_step(const offp_clause *clause)
{
    static const char *warned[16];
    for (size_t i = 0; i < OFFP_COUNT_OF(warned) && warned[i] != clause->name; i++) {
        if (warned[i])
            continue;
        warned[i] = clause->name;
        offp_warn("clang 19 has dropped the step of %.*s, so target update copies the wrong "
                  "elements; use clang 22, or omp_target_memcpy_rect",
                  (int)strcspn(clause->name + 1, ";"), clause->name + 1);
        return;
    }
}

static void update_clause(offp_construct *self, const offp_clause *clause)
{
    offp_section_shape shape = offp_section_shape_of(clause->name);
    if (clause->type & OFFP_MAP_STRIDED) {
        size_t count = count_axes(self, clause, shape);
        update_axes(self, clause, find_first_element(self, clause, shape, count),
                    (const offp_axis *)clause->begin, count);
        return;
    }
    if (shape.has_step && clause->type & (OFFP_MAP_TO | OFFP_MAP_FROM))
        warn_of_lost_step(clause);
    update_range(self, clause, clause->begin, clause->bytes);
}

void offp_construct_update(offp_construct *self)
{
    OFFP_EACH_CLAUSE (clause, self)
        if (!(clause->type & (OFFP_MAP_LITERAL | OFFP_MAP_PRIVATE | OFFP_MAP_ATTACH)))
            update_clause(self, clause);
    offp_batch_run(&self->batch);
}
