/* The keeper waits for a pause in the writes, in which it takes no time from them; but no data
 * waits for long. */
#include "base/bell.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "iocache/caches.h"

#include <stdlib.h>

static const double TICK = 20e-3, LONGEST_DELAY = 2;

struct offp_keeper {
    offp_cache *cache;
    pthread_t thread;
    offp_bell bell;
    atomic_bool is_dismissed, has_ended;
    offp_error error;
};

static void keep(void *keeper)
{
    offp_keeper *self = keeper;
    offp_cache_header *header = self->cache->header;
    /* A failure here shows when the data must be there, and the drain is tried again. */
    for (double clean_at = offp_now(); !self->is_dismissed;) {
        uint32_t ticket = offp_bell_listen(&self->bell);
        if (!self->is_dismissed)
            offp_bell_nap(&self->bell, ticket, TICK);
        offp_bell_leave(&self->bell);
        header->alive_at = offp_wall_nanoseconds();
        bool is_due = offp_now() - clean_at > LONGEST_DELAY || header->writes_through ||
                      2 * header->dirty > header->capacity;
        if (header->dirty > 0 && (!atomic_exchange(&header->is_busy, false) || is_due))
            offp_cache_drain(self->cache, !is_due);
        if (header->dirty == 0 || is_due)
            clean_at = offp_now();
    }
    offp_error_keep(&self->error, offp_cache_drain(self->cache, false));
    offp_cache_conclude(self->cache);
    self->has_ended = true;
}

offp_status offp_keeper_start(offp_cache *cache, offp_keeper **started)
{
    offp_keeper *self = *started = calloc(1, sizeof *self);
    if (!self)
        return OFFP_FAIL_NOMEM();
    self->cache = cache;
    offp_status status = offp_thread_start("offpath-drain", keep, self, &self->thread);
    if (status != OFFP_OK) {
        free(self);
        *started = NULL;
    }
    return status;
}

void offp_keeper_dismiss(offp_keeper *self)
{
    if (atomic_exchange(&self->is_dismissed, true))
        return;
    self->cache->header->is_open = false;
    offp_bell_ring(&self->bell);
}

bool offp_keeper_has_ended(const offp_keeper *self)
{
    return self->has_ended;
}

offp_status offp_keeper_join(offp_keeper *self)
{
    if (!self)
        return OFFP_OK;
    offp_keeper_dismiss(self);
    pthread_join(self->thread, NULL);
    offp_status status = offp_error_raise(&self->error);
    free(self);
    return status;
}
