/* What other parts of the library need of a queue. */
#ifndef OFFP_QUEUE_QUEUE_H
#define OFFP_QUEUE_QUEUE_H

#include <offpath/request.h>
#include <stdatomic.h>

/* The count of objects that keep the queue from being freed. */
atomic_int *offp_queue_users(offp_queue *queue);

/* Whether the request is started, or has work on its queue that may still run. */
bool offp_queue_is_using(const offp_request *request);

/* Takes a request that is going away off its queue's list. */
void offp_queue_forget(offp_request *request);

#endif
