/* The caches in a node's tier: whose they are, what a killed job has left, and which make way.
 *
 * One process on the node owns a cache, by a lock on its file; the other ranks join it. */
#ifndef OFFP_IOCACHE_CACHES_H
#define OFFP_IOCACHE_CACHES_H

#include "iocache/cache.h"

typedef struct {
    const char *directory, *path; /* the caches', and the real file's */
    int real;
    int node, nodes;
    int64_t block_bytes, capacity; /* the latter for all of the node's; 0: half the tier's room */
} offp_cache_request;

/* For the owner. OFFP_ERR_STATE if somebody else has the file's cache. */
offp_status offp_cache_claim(const offp_cache_request *request, offp_cache **claimed);
offp_status offp_cache_join(const offp_cache_request *request, offp_cache **joined);

/* The owner lets go of a cache that nobody writes any more. If it is dirty, it stays for a later
 * drain; if it has something loaded, for later reads; otherwise its memory serves the next file. */
void offp_cache_conclude(offp_cache *cache);

/* Everybody's last call. It keeps the mapping, in case the memory is used again. Takes NULL. */
void offp_cache_retire(offp_cache *cache);
void offp_caches_drop_spares(void);

typedef enum { OFFP_FINISH, OFFP_FINISH_ANYHOW, OFFP_DISCARD } offp_remedy;

typedef struct {
    const char *path; /* NULL: all files */
    offp_remedy remedy;
    /* Unless it is NULL, it hears of each file that had a remainder, and failures end nothing. */
    void (*tell)(void *context, const char *path, offp_status status);
    void *context;
    int nodes; /* on which this is done at once; 0: not known */
} offp_recovery;

/* Waits for drains that are under way behind a close, and finishes those of killed jobs. One whose
 * real file has changed since is set aside. Fails with OFFP_ERR_STATE if another handle has the
 * cache open, which from then on writes through. */
offp_status offp_caches_settle(const char *directory, const offp_recovery *how);

/* Drains a cache in the background, for its owner. */
typedef struct offp_keeper offp_keeper;

offp_status offp_keeper_start(offp_cache *cache, offp_keeper **started);

/* It drains the rest, concludes the cache, and ends. */
void offp_keeper_dismiss(offp_keeper *self);
bool offp_keeper_has_ended(const offp_keeper *self);

/* Dismisses it, waits, and returns how the last drain went. Takes NULL. */
offp_status offp_keeper_join(offp_keeper *self);

#endif
