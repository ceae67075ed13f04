/* Memory for a queue's device. Both devices of this build use the host's. */
#include "base/error.h"
#include "comm/runtime.h"
#include "device/allocation.h"

#include <offpath/memory.h>

offp_status offp_alloc(offp_queue *queue, size_t bytes, void **memory)
{
    if (memory)
        *memory = NULL;
    if (!queue || !memory)
        return OFFP_FAIL(OFFP_ERR_ARG, "the queue or the place for the address is NULL");
    return offp_allocation_create(bytes, memory);
}

offp_status offp_memory_wrap(offp_queue *queue, void *handle, size_t bytes, void **memory)
{
    (void)bytes;
    if (!queue || !handle || !memory)
        return OFFP_FAIL(OFFP_ERR_ARG,
                         "the queue, the handle or the place for the address is NULL");
    *memory = NULL;
    return OFFP_FAIL(OFFP_ERR_UNSUPPORTED,
                     "this queue's device has no buffer handles; pass the address itself");
}

offp_status offp_free(void *memory)
{
    if (!memory)
        return OFFP_OK;
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    return offp_allocation_free(memory);
}
