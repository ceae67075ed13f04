/* Memory that peers can reach. Everything here is local. */
#ifndef OFFPATH_MEMORY_H
#define OFFPATH_MEMORY_H

#include <offpath/queue.h>
#include <stddef.h>

OFFP_BEGIN_DECLS

/* Zeroed, page-aligned memory for the queue's device, which peers on the node write directly.
 * Any other memory works too, with one more copy. It is taken from the system at once:
 * OFFP_ERR_NOMEM if the node does not have that much to spare. */
OFFP_API offp_status offp_alloc(offp_queue *queue, size_t bytes, void **memory);

/* An address that stands for a device's buffer handle in every call; offp_free releases it.
 * OFFP_ERR_UNSUPPORTED on a device whose buffers are plain addresses, as on "inline" and
 * "thread". */
OFFP_API offp_status offp_memory_wrap(offp_queue *queue, void *handle, size_t bytes, void **memory);

/* OFFP_ERR_STATE while a request or a field refers to the memory; OFFP_ERR_ARG if offp_alloc did
 * not return this address. */
OFFP_API offp_status offp_free(void *memory);

OFFP_END_DECLS

#endif
