/* The blocks of host memory that offp_alloc has handed out, found by any address inside them. */
#ifndef OFFP_DEVICE_ALLOCATION_H
#define OFFP_DEVICE_ALLOCATION_H

#include "base/heap.h"

typedef struct {
    offp_mapping mapping;
    bool shared;         /* false where the system allows no shared memory of this size */
    atomic_bool lingers; /* MPI may still read it for a send that timed out; it is never unmapped */
    atomic_int users;    /* requests and fields that refer to it */
} offp_allocation;

offp_status offp_allocation_create(size_t bytes, void **memory);
offp_status offp_allocation_free(void *memory);

/* The allocation that holds `address`, or NULL. */
offp_allocation *offp_allocation_find(const void *address);

/* Whether the addresses from `low` up to `high` lie inside. */
static inline bool offp_allocation_holds(const offp_allocation *allocation, int64_t low,
                                         int64_t high)
{
    int64_t first = (int64_t)(intptr_t)allocation->mapping.address;
    return low >= first && high <= first + (int64_t)allocation->mapping.range.bytes;
}

#endif
