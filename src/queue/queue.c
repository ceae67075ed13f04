#include "queue/queue.h"

#include "base/thread.h"
#include "base/wait.h"
#include "comm/runtime.h"
#include "device/device.h"
#include "queue/run.h"
#include "queue/stall.h"

#include <stdlib.h>

struct offp_queue {
    const offp_device *device;
    void *stream;
    atomic_bool failed; /* work is skipped until offp_queue_wait has reported `error` */
    bool delays;
    bool needs_host; /* it has work that only the program's thread may hand to MPI */
    offp_bell drained;
    offp_stall stall;
    atomic_int users;
    LIST_HEAD(, offp_request) requests; /* whose `queue` this is */
    offp_error error;
};

/* Guards every queue's list of requests: a request may be freed while its last queue works on. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

static bool has_failed(const offp_queue *queue)
{
    return atomic_load_explicit(&queue->failed, memory_order_acquire);
}

static offp_status failure_so_far(const offp_queue *queue)
{
    return has_failed(queue) ? offp_error_raise(&queue->error) : OFFP_OK;
}

/* After either store the program may free the request. */
static void retire(offp_request *request, offp_status status)
{
    if (status == OFFP_OK) {
        uint64_t retired = atomic_load_explicit(&request->retired, memory_order_relaxed);
        atomic_store_explicit(&request->retired, retired + 1, memory_order_release);
    } else {
        offp_error_keep(&request->queue->error, status);
        atomic_store(&request->queue->failed, true);
    }
}

static void call_start(void *request)
{
    retire(request, offp_run_start(request));
}

static void call_wait(void *request)
{
    retire(request, offp_run_wait(request));
}

/* On a queue's own thread, what the program enqueued counts as the program's. */
static void run_measured(offp_queue *queue, void (*function)(void *), void *argument)
{
    if (function == call_start || function == call_wait) {
        offp_stall_begin_step(&queue->stall, function == call_wait,
                              offp_requests_bytes(1, &(offp_request *){argument}));
        function(argument);
        offp_stall_end_step(&queue->stall);
    } else {
        bool was_muted = offp_timing_mute(false);
        function(argument);
        offp_timing_mute(was_muted);
    }
}

static void run_call(void *context, void (*function)(void *), void *argument)
{
    offp_queue *queue = context;
    if (has_failed(queue))
        return;
    if (queue->delays)
        offp_check_delay();
    if (offp_timing_is_on() && queue->device->asynchronous)
        run_measured(queue, function, argument);
    else
        function(argument);
}

offp_status offp_queue_create(const char *device, void *stream, offp_queue **created)
{
    if (created)
        *created = NULL;
    if (!device || !created)
        return OFFP_FAIL(OFFP_ERR_ARG, "the device or the place for the queue is NULL");
    offp_settings settings;
    const offp_device *found;
    OFFP_TRY(offp_settings_load(&settings));
    OFFP_TRY(offp_device_find(device, &found));
    if (stream)
        return OFFP_FAIL(OFFP_ERR_ARG, "the %s device has no streams; pass NULL", found->name);

    offp_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return OFFP_FAIL_NOMEM();
    queue->device = found;
    queue->delays = settings.check;
    queue->stall = (offp_stall){.lock = PTHREAD_MUTEX_INITIALIZER};
    offp_status status =
        found->open((offp_stream_client){run_call, queue, &queue->drained}, &queue->stream);
    if (status == OFFP_OK)
        *created = queue;
    else
        free(queue);
    return status;
}

offp_status offp_queue_stream(const offp_queue *queue, void **stream)
{
    if (!queue || !stream)
        return OFFP_FAIL(OFFP_ERR_ARG, "the queue or the place for its stream is NULL");
    *stream = NULL;
    return OFFP_OK;
}

atomic_int *offp_queue_users(offp_queue *queue)
{
    return &queue->users;
}

static bool is_active(const offp_request *request)
{
    return request->started ||
           atomic_load_explicit(&request->retired, memory_order_acquire) != request->enqueued;
}

bool offp_queue_is_using(const offp_request *request)
{
    return is_active(request) && !has_failed(request->queue);
}

static void move_request(offp_request *request, offp_queue *queue)
{
    pthread_mutex_lock(&list_lock);
    if (request->queue)
        LIST_REMOVE(request, queue_entry);
    if (queue)
        LIST_INSERT_HEAD(&queue->requests, request, queue_entry);
    request->queue = queue;
    pthread_mutex_unlock(&list_lock);
}

void offp_queue_forget(offp_request *request)
{
    move_request(request, NULL);
}

/* Settles the requests whose starts or waits were skipped, and returns the queue's error. */
static offp_status recover(offp_queue *queue)
{
    offp_request *request;
    pthread_mutex_lock(&list_lock);
    LIST_FOREACH (request, &queue->requests, queue_entry) {
        if (request->running && request->phase != OFFP_REQUEST_SPENT) {
            offp_run_abandon(request);
            request->phase = OFFP_REQUEST_SPENT;
        }
        request->started = false;
        request->enqueued = request->retired;
    }
    pthread_mutex_unlock(&list_lock);
    offp_status status = offp_error_raise(&queue->error);
    queue->error.status = OFFP_OK;
    atomic_store(&queue->failed, false);
    return status;
}

/* From inside, a wait would never end, and new work would race with the program's. */
static offp_status check_outside(const offp_queue *queue)
{
    if (queue->device->is_inside(queue->stream))
        return OFFP_FAIL(OFFP_ERR_STATE, "an enqueued function may not use its own queue");
    return OFFP_OK;
}

static offp_poll poll_drained(void *subject)
{
    const offp_queue *queue = subject;
    return queue->device->is_drained(queue->stream) ? OFFP_DONE : OFFP_IDLE;
}

offp_status offp_queue_wait(offp_queue *queue)
{
    if (!queue)
        return OFFP_FAIL(OFFP_ERR_ARG, "the queue is NULL");
    if (poll_drained(queue) != OFFP_DONE) {
        OFFP_TRY(check_outside(queue));
        bool was_muted = offp_stall_begin_wait(&queue->stall);
        offp_wait_until(&(offp_wait){.kind = queue->needs_host ? OFFP_WAIT_MPI : OFFP_WAIT_THREAD,
                                     .poll = poll_drained,
                                     .subject = queue,
                                     .bell = &queue->drained});
        offp_stall_end_wait(&queue->stall, was_muted);
    }
    queue->needs_host = false;
    return has_failed(queue) ? recover(queue) : OFFP_OK;
}

static bool has_started_request(const offp_queue *queue)
{
    bool found = false;
    const offp_request *request;
    pthread_mutex_lock(&list_lock);
    LIST_FOREACH (request, &queue->requests, queue_entry)
        found |= request->started;
    pthread_mutex_unlock(&list_lock);
    return found;
}

offp_status offp_queue_free(offp_queue *queue)
{
    if (!queue)
        return OFFP_OK;
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    if (atomic_load(&queue->users) > 0)
        return OFFP_FAIL(OFFP_ERR_STATE, "a field still uses the queue; free that first");
    if (poll_drained(queue) != OFFP_DONE)
        return OFFP_FAIL(OFFP_ERR_STATE,
                         "the queue has unfinished work; call offp_queue_wait first");
    if (has_failed(queue) && recover(queue) != OFFP_OK && queue->device->asynchronous)
        offp_warn("a queue was freed with an error that offp_queue_wait never reported: %s",
                  offp_last_error());
    if (has_started_request(queue))
        return OFFP_FAIL(OFFP_ERR_STATE, "the queue has a started request; enqueue its wait first");

    while (!LIST_EMPTY(&queue->requests))
        offp_queue_forget(LIST_FIRST(&queue->requests));
    queue->device->close(queue->stream);
    free(queue);
    return OFFP_OK;
}

offp_status offp_enqueue_call(offp_queue *queue, void (*function)(void *), void *argument)
{
    if (!queue || !function)
        return OFFP_FAIL(OFFP_ERR_ARG, "the queue or the function is NULL");
    OFFP_TRY(check_outside(queue));
    OFFP_TRY(queue->device->reserve(queue->stream, 1));
    queue->device->submit(queue->stream, function, argument);
    return failure_so_far(queue);
}

static offp_status check_start(const offp_queue *queue, const offp_request *request, int index)
{
    if (request->phase == OFFP_REQUEST_SPENT)
        return OFFP_FAIL(OFFP_ERR_STATE, "request %d has failed, and can only be freed", index);
    if (request->phase != OFFP_REQUEST_READY)
        return OFFP_FAIL(OFFP_ERR_STATE, "request %d is not matched; give it to %s first", index,
                         request->phase == OFFP_REQUEST_NEW ? "offp_match" : "offp_match_wait");
    if (request->started)
        return OFFP_FAIL(OFFP_ERR_STATE, "request %d is started already; enqueue its wait first",
                         index);
    if (request->queue != queue && is_active(request))
        return OFFP_FAIL(OFFP_ERR_STATE,
                         "request %d has work on another queue; wait for that first", index);
    return OFFP_OK;
}

static offp_status check_wait(const offp_queue *queue, const offp_request *request, int index)
{
    if (!request->started)
        return OFFP_FAIL(OFFP_ERR_STATE,
                         "request %d is not started, so there is nothing to wait for", index);
    if (request->queue != queue)
        return OFFP_FAIL(OFFP_ERR_STATE, "request %d was started on another queue; wait there",
                         index);
    return OFFP_OK;
}

/* Sets `started` on all the requests, with room for them in the stream, or on none. */
static inline offp_status admit(offp_queue *queue, int n, offp_request *const requests[],
                                bool start)
{
    if (!queue)
        return OFFP_FAIL(OFFP_ERR_ARG, "the queue is NULL");
    OFFP_TRY(offp_requests_check(start ? "offp_enqueue_start" : "offp_enqueue_wait", n, requests));
    OFFP_TRY(check_outside(queue));
    offp_status status = OFFP_OK;
    int admitted = 0;
    while (admitted < n && status == OFFP_OK) {
        offp_request *request = requests[admitted];
        status =
            start ? check_start(queue, request, admitted) : check_wait(queue, request, admitted);
        if (status == OFFP_OK)
            requests[admitted++]->started = start;
    }
    if (status == OFFP_OK)
        status = queue->device->reserve(queue->stream, (size_t)n);
    while (status != OFFP_OK && admitted > 0)
        requests[--admitted]->started = !start;
    return status;
}

static bool needs_host(const offp_queue *queue, const offp_request *request)
{
    return queue->device->asynchronous && request->calls_mpi && !offp_threads_may_call_mpi();
}

offp_status offp_enqueue_start(offp_queue *queue, int n, offp_request *const requests[])
{
    OFFP_TRY(admit(queue, n, requests, true));
    offp_visit visit;
    bool timed = offp_timing_begin(&visit, __func__, OFFP_CALL_LOCAL);
    bool for_host = false;
    for (int i = 0; i < n; i++) {
        if (requests[i]->queue != queue)
            move_request(requests[i], queue);
        requests[i]->enqueued++;
        for_host |= needs_host(queue, requests[i]);
    }
    /* With nothing ahead of them the starts can reach MPI right now, and then complete even if the
     * program next blocks in an MPI call of its own. */
    bool right_now = for_host && poll_drained(queue) == OFFP_DONE;
    for (int i = 0; i < n; i++) {
        if (right_now)
            run_call(queue, call_start, requests[i]);
        else
            queue->device->submit(queue->stream, call_start, requests[i]);
    }
    queue->needs_host |= for_host;
    if (timed)
        offp_timing_end(&visit, offp_requests_bytes(n, requests));
    return failure_so_far(queue);
}

offp_status offp_enqueue_wait(offp_queue *queue, int n, offp_request *const requests[])
{
    OFFP_TRY(admit(queue, n, requests, false));
    offp_visit visit;
    bool timed = offp_timing_begin(&visit, __func__, OFFP_CALL_BLOCKING);
    for (int i = 0; i < n; i++) {
        requests[i]->enqueued++;
        queue->needs_host |= needs_host(queue, requests[i]);
        queue->device->submit(queue->stream, call_wait, requests[i]);
    }
    if (queue->needs_host)
        offp_progress_poll();
    if (timed)
        offp_timing_end(&visit, offp_requests_bytes(n, requests));
    return failure_so_far(queue);
}
