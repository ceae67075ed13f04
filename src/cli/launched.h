#ifndef OFFP_CLI_LAUNCHED_H
#define OFFP_CLI_LAUNCHED_H

#include "base/numbers.h"

#include <stdlib.h>

/* The rank that a launcher has given this process, or -1. */
static inline long offp_launched_as(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                        "PALS_RANKID"};
    const char *rank = NULL;
    for (size_t i = 0; i < OFFP_COUNT_OF(names) && !rank; i++)
        rank = getenv(names[i]);
    return rank ? strtol(rank, NULL, 10) : -1;
}

#endif
