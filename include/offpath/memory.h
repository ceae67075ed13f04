/* Memory that peers can reach. Everything here is local. */
#ifndef OFFPATH_MEMORY_H
#define OFFPATH_MEMORY_H

#include <offpath/queue.h>
#include <stddef.h>

OFFP_BEGIN_DECLS

/* Zeroed memory for the queue's device, which peers on the node write directly. Any other memory
 * works too, with one more copy. It is taken at once: OFFP_ERR_NOMEM if there is not that much to
 * spare. On "inline" and "thread" it is the host's, and page-aligned; on "cuda" and "hip" it is the
 * GPU's. On "opencl" it is SVM, which the host may touch only if the device is a processor; on a
 * device without SVM it stands for a buffer, as below. On a device it may wait for all of that
 * device's work. */
OFFP_API offp_status offp_alloc(offp_queue *queue, size_t bytes, void **memory);

/* An address that stands for the first `bytes` of a cl_mem in every call, offsets included. It
 * retains the buffer; offp_free releases it. OFFP_ERR_UNSUPPORTED on any device but "opencl". */
OFFP_API offp_status offp_memory_wrap(offp_queue *queue, void *handle, size_t bytes, void **memory);

/* The cl_mem behind an address from the above or from a field, not retained, and the address's
 * offset in it. NULL and 0 if there is none, and kernels take the address itself. */
OFFP_API offp_status offp_memory_unwrap(const void *memory, void **handle, size_t *offset);

/* OFFP_ERR_STATE while a request or a field refers to the memory; OFFP_ERR_ARG if neither
 * offp_alloc nor offp_memory_wrap returned this address. */
OFFP_API offp_status offp_free(void *memory);

OFFP_END_DECLS

#endif
