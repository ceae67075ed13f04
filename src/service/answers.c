#include "service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static offp_wire_out out;
static int printed; /* the other end of standard output */

static void begin(offp_wire_kind kind, uint32_t number, uint64_t bytes)
{
    offp_wire_put(&out, &(offp_wire_head){kind, number, bytes}, sizeof(offp_wire_head));
}

static void unlock(void)
{
    if (!offp_wire_flush(&out))
        _exit(EXIT_SUCCESS);
    pthread_mutex_unlock(&lock);
}

/* One read takes all that the pipe holds. */
static void lock_behind_output(void)
{
    static char text[1 << 20];
    pthread_mutex_lock(&lock);
    ssize_t bytes = read(printed, text, sizeof text);
    if (bytes > 0) {
        begin(OFFP_ANSWER_OUTPUT, 0, (uint64_t)bytes);
        offp_wire_put(&out, text, (size_t)bytes);
    }
}

static void *forward_output(void *unused)
{
    (void)unused;
    for (struct pollfd pipe = {printed, POLLIN, 0};;) {
        poll(&pipe, 1, -1);
        lock_behind_output();
        unlock();
    }
    return NULL;
}

/* For a region that calls exit. */
static void forward_last_output(void)
{
    fflush(stdout);
    lock_behind_output();
    unlock();
}

/* The pipe's own writing end stays open, so a region that closes its output ends nothing. */
void offp_answers_open(offp_channel *channel)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0 ||
        dup2(ends[1], STDOUT_FILENO) < 0)
        offp_service_fail("cannot make a pipe for the regions' output: %s", strerror(errno));
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    printed = ends[0];
    out.channel = channel;
    atexit(forward_last_output);
    offp_service_start_thread(forward_output);
}

void offp_answer_done(uint32_t number, uint64_t nanoseconds, const offp_wire_span spans[],
                      size_t count)
{
    uint64_t bytes = sizeof nanoseconds;
    for (size_t i = 0; i < count; i++)
        bytes += spans[i].bytes;
    lock_behind_output();
    begin(OFFP_ANSWER_DONE, number, bytes);
    offp_wire_put(&out, &nanoseconds, sizeof nanoseconds);
    for (size_t i = 0; i < count; i++)
        offp_wire_put(&out, offp_service_pointer(spans[i].address), spans[i].bytes);
    unlock();
}

void offp_answer_failed(uint32_t number, const char *why)
{
    lock_behind_output();
    begin(OFFP_ANSWER_FAILED, number, strlen(why));
    offp_wire_put(&out, why, strlen(why));
    unlock();
}
