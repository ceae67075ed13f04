/* Copies a history's steps from the tier into the store, one at a time, on a thread. */
#ifndef OFFP_HISTORY_DRAIN_H
#define OFFP_HISTORY_DRAIN_H

#include "base/error.h"
#include "history/reel.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    offp_reel store;
    _Atomic int64_t busy; /* the serial that is being copied, or 0 */
    char source[PATH_MAX];
    pthread_t thread;
    bool has_thread;
    offp_error failure;
} offp_history_drain;

/* It is not busy. */
void offp_history_drain_start(offp_history_drain *drain, const offp_reel *tier,
                              const offp_frame_slot *slot);

/* Copies all that the store lacks. */
offp_status offp_history_drain_finish(offp_history_drain *drain, const offp_reel *tier);

#endif
