/* clang describes some array sections in `target update` wrongly. Their text tells which. */
#ifndef OFFP_OFFLOAD_SECTION_H
#define OFFP_OFFLOAD_SECTION_H

#include <stdbool.h>
#include <stddef.h>

/* Of the brackets at the end of a list item. */
typedef struct {
    size_t axes; /* from the first section on */
    bool has_step;
    bool has_subscript_in_front;   /* other than 0 */
    bool has_outer_step_and_start; /* in one bracket that is not the last */
} offp_section_shape;

/* `name` is a clause's; without one, all is zero. */
offp_section_shape offp_section_shape_of(const char *name);

#endif
