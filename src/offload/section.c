#include "offload/section.h"

#include <string.h>

/* clang prints a section's colons without blanks, and that of ?: with them. */
static const char *end_of_part(const char *text)
{
    for (int depth = 0; *text; text++) {
        bool is_colon = *text == ':' && text[-1] != ' ';
        if (depth == 0 && is_colon && text[1] == ':' && text[-1] != '[') /* a name's scope */
            text++;
        else if (depth == 0 && (is_colon || *text == ']'))
            break;
        depth += (*text == '[' || *text == '(') - (*text == ']' || *text == ')');
    }
    return text;
}

static bool is_blank_or(const char *begin, const char *end, char digit)
{
    return begin == end || (end - begin == 1 && *begin == digit);
}

offp_section_shape offp_section_shape_of(const char *name)
{
    offp_section_shape shape = {0};
    bool last_has_both = false;
    for (const char *text = name && *name ? name + 1 : ""; *text && *text != ';';
         text += *text != '\0') {
        if (*text != '[') {
            shape = (offp_section_shape){0};
            last_has_both = false;
            continue;
        }
        const char *start = text + 1, *length = end_of_part(start);
        const char *step = *length == ':' ? end_of_part(length + 1) : length;
        text = *step == ':' ? end_of_part(step + 1) : step;
        bool has_start = !is_blank_or(start, length, '0');
        bool has_step = *step == ':' && !is_blank_or(step + 1, text, '1');
        shape.axes += shape.axes > 0 || *length == ':';
        shape.has_subscript_in_front |= shape.axes == 0 && has_start;
        shape.has_step |= has_step;
        shape.has_outer_step_and_start |= last_has_both;
        last_has_both = has_start && has_step;
    }
    return shape;
}
