/* Waiting for a queue. */
#include "base/clock.h"
#include "base/wait.h"
#include "queue/state.h"

/* A stream that has failed reaches no more calls, and says so only when it is asked. */
static const double QUERY_INTERVAL = 0.05;

typedef struct {
    offp_queue *queue;
    double asked_at;
} watch;

void offp_queue_note_device(offp_queue *queue, offp_status status)
{
    if (status == OFFP_OK)
        return;
    offp_queue_fail(queue, status);
    queue->is_broken = true;
    queue->device->abandon(queue->stream);
}

static offp_poll poll_drained(void *subject)
{
    watch *self = subject;
    offp_queue *queue = self->queue;
    if (queue->device->is_drained(queue->stream))
        return OFFP_DONE;
    if (queue->lane.accelerator && !queue->is_broken &&
        offp_now() > self->asked_at + QUERY_INTERVAL) {
        self->asked_at = offp_now();
        if (queue->device->query(queue->stream) == OFFP_FAILED)
            offp_queue_note_device(queue, OFFP_ERR_DEVICE);
    }
    return OFFP_IDLE;
}

static void await_calls(offp_queue *queue)
{
    offp_wait_until(&(offp_wait){.kind = queue->needs_host ? OFFP_WAIT_MPI : OFFP_WAIT_THREAD,
                                 .poll = poll_drained,
                                 .subject = &(watch){queue, offp_now()},
                                 .bell = &queue->drained});
}

/* The time goes to the device, except while the stream is in a start or a wait. */
void offp_queue_drain(offp_queue *queue, bool for_program)
{
    bool has_calls = !queue->device->is_drained(queue->stream);
    if (!has_calls && !queue->lane.accelerator)
        return;
    bool was_muted = !for_program || offp_stall_begin_wait(&queue->stall);
    bool drives = !was_muted && queue->lane.accelerator;
    offp_visit visit = {.kind = OFFP_CALL_DEVICE};
    if (drives) {
        visit.site = OFFP_TIMING.find_site("offp_queue_wait (device)", visit.kind);
        OFFP_TIMING.enter(&visit);
    }
    if (has_calls)
        await_calls(queue);
    if (queue->lane.accelerator)
        offp_queue_note_device(queue, offp_lane_finish(queue->lane));
    queue->drains++;
    if (drives)
        OFFP_TIMING.leave(&visit);
    offp_stall_end_wait(&queue->stall, was_muted);
}

/* A stream goes past a batch that does not hold it, so the program may have seen it end first. */
bool offp_queue_is_drained(offp_queue *queue)
{
    if (queue->lane.accelerator && !queue->device->is_drained(queue->stream) &&
        !queue->device->is_inside(queue->stream) &&
        queue->device->query(queue->stream) == OFFP_DONE)
        await_calls(queue);
    return queue->device->is_drained(queue->stream);
}
