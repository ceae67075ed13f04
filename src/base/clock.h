/* Time, in seconds. */
#ifndef OFFP_BASE_CLOCK_H
#define OFFP_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline double offp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline struct timespec offp_timespec(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){.tv_sec = whole, .tv_nsec = (long)((seconds - (double)whole) * 1e9)};
}

/* A signal may cut it short. */
static inline void offp_sleep(double seconds)
{
    struct timespec span = offp_timespec(seconds);
    nanosleep(&span, NULL);
}

static const int64_t OFFP_NANOSECONDS = 1000000000;

static inline int64_t offp_nanoseconds_of(struct timespec time)
{
    return time.tv_sec * OFFP_NANOSECONDS + time.tv_nsec;
}

/* Since 1970, as files' times are. */
static inline int64_t offp_wall_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return offp_nanoseconds_of(now);
}

#endif
