/* Numbers in the programs' options. */
#ifndef APPS_NUMBERS_H
#define APPS_NUMBERS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static inline bool is_blank(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '\0';
}

static inline bool parse_real(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    if (end != text && *end == '/') {
        text = end + 1;
        *value /= strtod(text, &end);
    }
    return end != text && is_blank(end) && isfinite(*value);
}

/* Also takes 1e6. */
static inline bool parse_whole(const char *text, double least, double most, int64_t *value)
{
    double real;
    if (!parse_real(text, &real) || real != floor(real) || real < least || real > most)
        return false;
    *value = (int64_t)real;
    return true;
}

#endif
