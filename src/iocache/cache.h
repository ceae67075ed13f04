/* One node's cache of one file: slots in a mapped file of the tier, which the node's ranks share.
 *
 * A slot holds a block's bytes, and knows exactly which of them the real file lacks. So draining
 * never touches a byte that somebody else has written, and the mapped file is all that is needed
 * to finish after a crash. docs/formats.md describes it. */
#ifndef OFFP_IOCACHE_CACHE_H
#define OFFP_IOCACHE_CACHE_H

#include "tier/medium.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#define OFFP_CACHE_MAGIC "OFFPIOCA"
enum { OFFP_CACHE_FORMAT = 1 };

typedef union {
    pthread_mutex_t mutex;
    char bytes[64];
} offp_shared_lock;

typedef struct {
    int64_t block;          /* in the real file; -1: none */
    _Atomic uint64_t dirty; /* 0, OFFP_DIRTY_BY_MASK, or first << 32 | end */
    uint64_t stamp;         /* the real file's, if all bytes were loaded from it; else 0 */
    int32_t next;           /* in its bucket */
    int32_t bucket;         /* the first slot of the bucket with this slot's number */
    char unused[32];
    offp_shared_lock lock;
} offp_cache_slot;

static const uint64_t OFFP_DIRTY_BY_MASK = UINT64_MAX;

typedef struct {
    char magic[8];
    int32_t format;
    _Atomic int32_t is_open; /* its holder's program may still write */
    int64_t block_bytes;
    int32_t capacity; /* slots */
    _Atomic int32_t used;
    int32_t nodes, hand;
    uint64_t inode;                 /* the real file's; 0 once that is known to have changed */
    _Atomic int64_t alive_at;       /* nanoseconds since 1970 */
    _Atomic int64_t end;            /* of the writes */
    _Atomic int32_t dirty, idle;    /* slots; an idle one is neither dirty nor loaded */
    _Atomic int32_t is_busy;        /* has been written since the keeper last looked */
    uint64_t birth;                 /* another each time that the file is formatted */
    int64_t born_at;                /* the real file's; 0: not known */
    int64_t budget;                 /* of all caches in its directory */
    _Atomic int32_t writes_through; /* another handle uses the real file too */
    char unused[20];
    offp_shared_lock lock; /* of the buckets, and so of which slot has which block */
    char path[4096];
    char more_unused[64];
    offp_cache_slot slots[];
} offp_cache_header;

_Static_assert(sizeof(offp_cache_header) == 4352 && sizeof(offp_cache_slot) == 128, "stored");

/* One process's view. Any of its threads may read, write and drain. */
typedef struct {
    char name[PATH_MAX]; /* in the tier */
    int descriptor, real;
    offp_cache_header *header;
    int64_t mapped_bytes;
    uint64_t mapped_birth;
    atomic_bool *is_faulted; /* by slot */
    _Atomic int32_t last;    /* the slot that was used last */
} offp_cache;

/* Makes the file at `descriptor` an empty cache of at most `bytes`, and maps it. */
offp_status offp_cache_format(offp_cache *cache, int64_t block_bytes, int64_t bytes);

/* Maps what is there. OFFP_ERR_CORRUPT if it is no cache, and OFFP_ERR_UNSUPPORTED if a newer one.
 */
offp_status offp_cache_map(offp_cache *cache);
bool offp_cache_is_as_mapped(const offp_cache *cache);
void offp_cache_unmap(offp_cache *cache);

/* While nobody else uses it: renews its locks and counts, and forgets what was loaded unless that
 * has this stamp. */
void offp_cache_renew(offp_cache *cache, uint64_t stamp);

/* Changes whenever the real file does. 0 while it is too young for its times to tell. */
uint64_t offp_cache_stamp(int real, int64_t *size);

/* Each within one block. Beyond the real file's end, what was not written reads as zeros. */
offp_status offp_cache_write(offp_cache *cache, int64_t at, const char *data, int64_t bytes);
offp_status offp_cache_read(offp_cache *cache, uint64_t stamp, int64_t at, char *data,
                            int64_t bytes);

/* Writes out all that was dirty at the call. If it `yields`, it stops when a rank writes. */
offp_status offp_cache_drain(offp_cache *cache, bool yields);

#endif
