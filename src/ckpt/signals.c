#include "ckpt/signals.h"

#include "base/crash_handler.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct sigaction before;
    atomic_uint count;
    int listeners;
} signals[NSIG];

static void on_signal(int number, siginfo_t *details, void *context)
{
    const struct sigaction *before = &signals[number].before;
    atomic_fetch_add(&signals[number].count, 1);
    if (before->sa_handler == SIG_DFL || before->sa_handler == SIG_IGN ||
        offp_is_crash_handler(before))
        return;
    if (before->sa_flags & SA_SIGINFO)
        before->sa_sigaction(number, details, context);
    else
        before->sa_handler(number);
}

static void take_over(int number)
{
    struct sigaction counting = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(number, &counting, NULL);
}

void offp_signal_listen(int number)
{
    pthread_mutex_lock(&lock);
    if (number != 0 && signals[number].listeners++ == 0) {
        sigaction(number, NULL, &signals[number].before);
        /* The program may have put back a handler of ours that it once replaced. */
        if (signals[number].before.sa_sigaction == on_signal)
            signals[number].before = (struct sigaction){.sa_handler = SIG_DFL};
        take_over(number);
    }
    pthread_mutex_unlock(&lock);
}

void offp_signal_leave(int number)
{
    pthread_mutex_lock(&lock);
    struct sigaction current;
    if (number != 0 && --signals[number].listeners == 0 && sigaction(number, NULL, &current) == 0 &&
        current.sa_sigaction == on_signal)
        sigaction(number, &signals[number].before, NULL);
    pthread_mutex_unlock(&lock);
}

unsigned offp_signal_count(int number)
{
    /* One may have come with a library that was loaded since. */
    struct sigaction current;
    if (number != 0 && sigaction(number, NULL, &current) == 0 && offp_is_crash_handler(&current))
        take_over(number);
    return atomic_load(&signals[number].count);
}
