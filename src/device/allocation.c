#include "device/allocation.h"

#include "base/error.h"
#include "base/machine.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Asking the system what it has to spare costs more than a smaller allocation does. */
enum { LEAST_CHECKED_BYTES = 1 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

/* Ranges that overlap are equal, so a one-byte range finds its allocation. */
static int compare(const void *left, const void *right)
{
    const offp_mapping *a = &((const offp_allocation *)left)->mapping;
    const offp_mapping *b = &((const offp_allocation *)right)->mapping;
    if ((uintptr_t)a->address + a->range.bytes <= (uintptr_t)b->address)
        return -1;
    return (uintptr_t)b->address + b->range.bytes <= (uintptr_t)a->address;
}

static offp_status check_spare_memory(size_t bytes)
{
    int64_t spare = bytes < LEAST_CHECKED_BYTES ? INT64_MAX : offp_machine_spare_memory();
    if (bytes <= (uint64_t)spare && bytes < INT64_MAX / 2)
        return OFFP_OK;
    char wanted[OFFP_SIZE_TEXT], left[OFFP_SIZE_TEXT];
    return OFFP_FAIL(
        OFFP_ERR_NOMEM, "not enough memory: %s asked for, and the node has %s to spare",
        offp_format_size((double)bytes, wanted), offp_format_size((double)spare, left));
}

static offp_status map_private(size_t bytes, offp_mapping *mapping)
{
    bytes += bytes == 0;
    void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    char wanted[OFFP_SIZE_TEXT];
    if (address == MAP_FAILED)
        return OFFP_FAIL(OFFP_ERR_NOMEM, "not enough memory: the system refused %s; see ulimit -v",
                         offp_format_size((double)bytes, wanted));
    *mapping = (offp_mapping){address, {.bytes = bytes}};
    return OFFP_OK;
}

static void destroy(offp_allocation *allocation)
{
    if (!atomic_load(&allocation->lingers))
        offp_heap_unmap(&allocation->mapping, allocation->shared);
    free(allocation);
}

offp_status offp_allocation_create(size_t bytes, void **memory)
{
    OFFP_TRY(check_spare_memory(bytes));
    offp_allocation *allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return OFFP_FAIL_NOMEM();
    allocation->shared = offp_heap_allocate(bytes, true, &allocation->mapping) == OFFP_OK;
    offp_status status = allocation->shared ? OFFP_OK : map_private(bytes, &allocation->mapping);
    if (status == OFFP_OK) {
        pthread_mutex_lock(&lock);
        if (!tsearch(allocation, &tree, compare))
            status = OFFP_FAIL_NOMEM();
        pthread_mutex_unlock(&lock);
    }
    if (status == OFFP_OK)
        *memory = allocation->mapping.address;
    else
        destroy(allocation);
    return status;
}

offp_allocation *offp_allocation_find(const void *address)
{
    offp_allocation key = {.mapping = {(char *)address, {.bytes = 1}}};
    pthread_mutex_lock(&lock);
    offp_allocation **node = tfind(&key, &tree, compare);
    offp_allocation *found = node ? *node : NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

offp_status offp_allocation_free(void *memory)
{
    offp_allocation *allocation = offp_allocation_find(memory);
    if (!allocation || allocation->mapping.address != memory)
        return OFFP_FAIL(OFFP_ERR_ARG, "%p did not come from offp_alloc, or is freed already",
                         memory);
    if (atomic_load(&allocation->users) > 0)
        return OFFP_FAIL(OFFP_ERR_STATE, "a request or a field still refers to this memory; free "
                                         "that first");
    pthread_mutex_lock(&lock);
    tdelete(allocation, &tree, compare);
    pthread_mutex_unlock(&lock);
    destroy(allocation);
    return OFFP_OK;
}
