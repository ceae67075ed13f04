/* Numbers in the programs' options. */
#ifndef APPS_NUMBERS_H
#define APPS_NUMBERS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

/* As the library's settings: 2GB counts in 1000s, and 2G and 2GiB in 1024s. */
static inline bool parse_bytes(const char *text, size_t *bytes)
{
    static const char prefixes[] = "kmgt";
    char *unit;
    double amount = strtod(text, &unit);
    if (unit == text)
        return false;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, *unit | ('a' - 'A')) : NULL;
    if (prefix && *unit != *prefix && unit[1] == 'b') /* Gb may be meant as bits */
        return false;
    if (prefix) {
        amount *=
            pow(strncasecmp(++unit, "b", 1) == 0 ? 1000 : 1024, (double)(prefix - prefixes + 1));
        unit += strncasecmp(unit, "i", 1) == 0;
    }
    unit += strncasecmp(unit, "b", 1) == 0;
    if (!is_blank(unit) || !(amount >= 0 && amount <= 0x1p62))
        return false;
    *bytes = (size_t)amount;
    return true;
}

#endif
