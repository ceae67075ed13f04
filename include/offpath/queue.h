/* Queues: work that runs in order on a device. Everything here is local. */
#ifndef OFFPATH_QUEUE_H
#define OFFPATH_QUEUE_H

#include <offpath/status.h>

OFFP_BEGIN_DECLS

typedef struct offp_queue offp_queue;

/* device: "inline" (work runs inside the call that enqueues it) or "thread" (on a thread that the
 * queue owns). stream: the caller's own stream, on a device that has streams; otherwise NULL.
 * Fails with OFFP_ERR_UNSUPPORTED for a device that this build lacks. */
OFFP_API offp_status offp_queue_create(const char *device, void *stream, offp_queue **queue);

/* The device's stream, which the queue keeps; NULL for "inline" and "thread". */
OFFP_API offp_status offp_queue_stream(const offp_queue *queue, void **stream);

/* Blocks until all enqueued work is done, and returns its first error. The work behind an error
 * was skipped, and the requests that were in flight can only be freed; the queue itself works
 * again after this call. */
OFFP_API offp_status offp_queue_wait(offp_queue *queue);

/* OFFP_ERR_STATE while the queue has unfinished work, a started request or a field. */
OFFP_API offp_status offp_queue_free(offp_queue *queue);

/* Runs function(argument) after all earlier work; blocks only on "inline". The function may not use
 * its own queue (OFFP_ERR_STATE), and on "thread" may call MPI only under MPI_THREAD_MULTIPLE. */
OFFP_API offp_status offp_enqueue_call(offp_queue *queue, void (*function)(void *), void *argument);

OFFP_END_DECLS

#endif
