/* A progress line on standard error, if a person is watching. */
#ifndef HEAT_PROGRESS_H
#define HEAT_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Whether standard error ends up on a terminal, directly or through the launcher. */
bool heat_progress_is_watched(void);

/* `last` is INT64_MAX if there is no last step; `change` is negative if it is not known. */
void heat_progress_show(int64_t first, int64_t step, int64_t last, double seconds, double change);
void heat_progress_clear(void);

#endif
