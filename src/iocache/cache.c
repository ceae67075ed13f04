#include "iocache/cache.h"

#include "base/clock.h"
#include "base/copier.h"
#include "base/directory.h"
#include "base/draft.h"
#include "base/error.h"
#include "base/huge.h"
#include "base/io.h"
#include "base/numbers.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { NONE = -1, MOST_SLOTS = 1 << 18, ALIGNMENT = 64 << 10, WORD = 64, LARGEST_BLOCK = 1 << 30 };

/* Some file systems count in seconds, on a clock that is not quite the node's. */
enum { YOUNG_SECONDS = 3 };
enum { LARGE_CACHE = 4 * OFFP_HUGE_PAGE };

static int64_t record_bytes(int64_t block_bytes)
{
    return block_bytes + block_bytes / CHAR_BIT;
}

static int64_t record_at(const offp_cache_header *header, int64_t slot)
{
    int64_t table = (int64_t)(sizeof *header + (size_t)header->capacity * sizeof *header->slots);
    return offp_round_up(table, ALIGNMENT) + slot * record_bytes(header->block_bytes);
}

static char *data_of(const offp_cache *cache, const offp_cache_slot *slot)
{
    return (char *)cache->header + record_at(cache->header, slot - cache->header->slots);
}

static uint64_t *mask_of(const offp_cache *cache, const offp_cache_slot *slot)
{
    return (uint64_t *)(data_of(cache, slot) + cache->header->block_bytes);
}

offp_status offp_cache_map(offp_cache *cache)
{
    offp_cache_header found;
    int64_t size;
    OFFP_TRY(offp_io_size(cache->descriptor, cache->name, &size));
    if (pread(cache->descriptor, &found, sizeof found, 0) != sizeof found ||
        memcmp(found.magic, OFFP_CACHE_MAGIC, sizeof found.magic) != 0)
        return OFFP_FAIL(OFFP_ERR_CORRUPT, "%s is no cache", cache->name);
    if (found.format != OFFP_CACHE_FORMAT)
        return OFFP_FAIL(OFFP_ERR_UNSUPPORTED, "%s has format %d; use a newer Offpath", cache->name,
                         found.format);
    if (found.block_bytes < WORD || found.block_bytes % WORD || found.block_bytes > LARGEST_BLOCK ||
        found.capacity < 1 || found.capacity > MOST_SLOTS || found.used < 0 ||
        found.used > found.capacity || size < record_at(&found, found.used) ||
        !memchr(found.path, 0, sizeof found.path))
        return OFFP_FAIL(OFFP_ERR_IO, "%s is damaged", cache->name);
    cache->mapped_bytes = record_at(&found, found.capacity);
    void *mapping = offp_huge_map(cache->descriptor, 0, cache->mapped_bytes);
    if (!mapping)
        return offp_io_failure("map", cache->name, errno);
    cache->header = mapping;
    cache->mapped_birth = found.birth;
    cache->last = 0;
    return (cache->is_faulted = calloc((size_t)found.capacity, 1)) ? OFFP_OK : OFFP_FAIL_NOMEM();
}

bool offp_cache_is_as_mapped(const offp_cache *cache)
{
    return cache->mapped_birth == cache->header->birth;
}

void offp_cache_unmap(offp_cache *cache)
{
    if (cache->header)
        munmap(cache->header, (size_t)cache->mapped_bytes);
    free((void *)cache->is_faulted);
    cache->header = NULL;
    cache->is_faulted = NULL;
}

static offp_status take_space(const offp_cache *cache, int64_t at, int64_t bytes)
{
    OFFP_TRY(offp_draft_check_limit(cache->name, at + bytes));
    int cause;
    while ((cause = posix_fallocate(cache->descriptor, at, bytes)) == EINTR)
        continue;
    return cause ? offp_io_failure("write", cache->name, cause) : OFFP_OK;
}

offp_status offp_cache_format(offp_cache *cache, int64_t block_bytes, int64_t bytes)
{
    offp_cache_header header = {.format = OFFP_CACHE_FORMAT,
                                .block_bytes = block_bytes,
                                .birth = (uint64_t)offp_wall_nanoseconds()};
    header.capacity = (int32_t)offp_max(1, offp_min(bytes / record_bytes(block_bytes), MOST_SLOTS));
    memcpy(header.magic, OFFP_CACHE_MAGIC, sizeof header.magic);
    offp_cache_unmap(cache);
    if (ftruncate(cache->descriptor, 0) != 0)
        return offp_io_failure("write", cache->name, errno);
    OFFP_TRY(take_space(cache, 0, record_at(&header, 0)));
    OFFP_TRY(offp_io_write(cache->descriptor, cache->name, &header, sizeof header, 0));
    return offp_cache_map(cache);
}

static void renew_lock(offp_shared_lock *lock)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&lock->mutex, &kind);
    pthread_mutexattr_destroy(&kind);
}

/* Whatever a dead rank was doing, what is marked dirty is good. */
static bool take(offp_shared_lock *lock, bool waits)
{
    int cause = waits ? pthread_mutex_lock(&lock->mutex) : pthread_mutex_trylock(&lock->mutex);
    return cause == 0 || (cause == EOWNERDEAD && pthread_mutex_consistent(&lock->mutex) == 0);
}

static void give(offp_shared_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

static int32_t *bucket_of(offp_cache_header *header, int64_t block)
{
    return &header->slots[offp_mix(0, (uint64_t)block) % (uint64_t)header->capacity].bucket;
}

static void assign(offp_cache_header *header, offp_cache_slot *slot, int64_t block)
{
    int32_t index = (int32_t)(slot - header->slots);
    if (slot->block != NONE) {
        int32_t *link = bucket_of(header, slot->block);
        while (*link != index)
            link = &header->slots[*link].next;
        *link = slot->next;
    }
    slot->block = block;
    slot->next = *bucket_of(header, block);
    *bucket_of(header, block) = index;
}

/* With the slot's lock. */
static void set_state(offp_cache_header *header, offp_cache_slot *slot, uint64_t dirty,
                      uint64_t stamp)
{
    int more_dirty = !!dirty - !!slot->dirty;
    int more_idle = !(dirty | stamp) - !(slot->dirty | slot->stamp);
    slot->stamp = stamp;
    atomic_store_explicit(&slot->dirty, dirty, memory_order_release);
    if (more_dirty)
        header->dirty += more_dirty;
    if (more_idle)
        header->idle += more_idle;
}

void offp_cache_renew(offp_cache *cache, uint64_t stamp)
{
    offp_cache_header *header = cache->header;
    renew_lock(&header->lock);
    header->dirty = header->idle = header->hand = 0;
    header->end = 0;
    for (int32_t i = 0; i < header->capacity; i++)
        header->slots[i].bucket = NONE;
    for (offp_cache_slot *slot = header->slots; slot < header->slots + header->used; slot++) {
        renew_lock(&slot->lock);
        slot->stamp = slot->stamp == stamp ? stamp : 0;
        header->dirty += slot->dirty != 0;
        header->idle += !(slot->dirty | slot->stamp);
        if (!(slot->dirty | slot->stamp)) {
            slot->block = NONE;
        } else {
            slot->next = *bucket_of(header, slot->block);
            *bucket_of(header, slot->block) = (int32_t)(slot - header->slots);
        }
    }
}

/* These two have the header's lock, and return a slot with its own, or NULL. */
static offp_cache_slot *find_clean(offp_cache_header *header, bool may_be_loaded)
{
    bool exists = may_be_loaded ? header->dirty < header->used : header->idle > 0;
    for (int32_t looked = 0; exists && looked < header->used; looked++) {
        offp_cache_slot *slot = &header->slots[header->hand++ % header->used];
        header->hand %= header->used;
        if (slot->dirty || !take(&slot->lock, false))
            continue;
        if (!slot->dirty && (may_be_loaded || !slot->stamp)) {
            set_state(header, slot, 0, 0);
            return slot;
        }
        give(&slot->lock);
    }
    return NULL;
}

typedef struct {
    char directory[PATH_MAX];
    int64_t bytes;
} tally;

static offp_status add_bytes(void *context, const char *leaf)
{
    tally *sum = context;
    char name[PATH_MAX];
    struct stat file;
    if (!strstr(leaf, ".part") && offp_path_print(name, "%s%s", sum->directory, leaf) == OFFP_OK &&
        stat(name, &file) == 0)
        sum->bytes += file.st_size;
    return OFFP_OK;
}

/* Other files' caches grow too, so the budget is looked at every few slots. */
static bool is_within_budget(const offp_cache *cache)
{
    enum { STRIDE = 4 };
    tally sum = {"", 0};
    if (cache->header->used % STRIDE != STRIDE - 1)
        return true;
    memcpy(sum.directory, cache->name, (size_t)(offp_path_leaf(cache->name) - cache->name));
    offp_directory_visit(sum.directory, add_bytes, &sum);
    return sum.bytes < cache->header->budget;
}

/* A large cache grows by huge pages. */
static int64_t size_for(const offp_cache *cache, int64_t slots)
{
    int64_t size = record_at(cache->header, slots);
    return size < LARGE_CACHE ? size
                              : offp_min(offp_round_up(size, OFFP_HUGE_PAGE), cache->mapped_bytes);
}

static offp_cache_slot *grow(const offp_cache *cache)
{
    offp_cache_header *header = cache->header;
    int64_t size = size_for(cache, header->used + 1);
    if (header->used == header->capacity || !is_within_budget(cache) ||
        offp_draft_check_limit(cache->name, size) != OFFP_OK ||
        ftruncate(cache->descriptor, size) != 0)
        return NULL;
    offp_cache_slot *slot = &header->slots[header->used];
    slot->block = NONE;
    renew_lock(&slot->lock);
    take(&slot->lock, true);
    header->idle++;
    header->used++;
    return slot;
}

typedef enum { TO_LOOK, TO_LOAD, TO_WRITE } purpose;

/* The block's slot, locked; NULL if it has none and gets none. */
static offp_cache_slot *acquire(offp_cache *cache, int64_t block, purpose why)
{
    offp_cache_header *header = cache->header;
    for (int32_t index = cache->last < header->used ? cache->last : NONE;;) {
        offp_cache_slot *slot = index == NONE ? NULL : &header->slots[index];
        if (slot && take(&slot->lock, true) && slot->block == block) {
            atomic_store_explicit(&cache->last, index, memory_order_relaxed);
            return slot;
        }
        if (slot)
            give(&slot->lock);
        take(&header->lock, true);
        index = *bucket_of(header, block);
        while (index != NONE && header->slots[index].block != block)
            index = header->slots[index].next;
        slot = index != NONE || why == TO_LOOK ? NULL : find_clean(header, false);
        if (!slot && index == NONE && why != TO_LOOK && !(slot = grow(cache)) && why == TO_WRITE)
            slot = find_clean(header, true);
        if (slot) {
            assign(header, slot, block);
            cache->last = (int32_t)(slot - header->slots);
        }
        give(&header->lock);
        if (index == NONE)
            return slot;
    }
}

/* Takes the slot's space, if that has not been done, so that no store can be SIGBUS. Faults run
 * side by side, where fallocate would take turns with the other ranks. */
static bool make_ready(offp_cache *cache, const offp_cache_slot *slot)
{
    int64_t index = slot - cache->header->slots, bytes = record_bytes(cache->header->block_bytes);
    bool is_ready = atomic_load_explicit(&cache->is_faulted[index], memory_order_relaxed);
    if (is_ready)
        return true;
    int64_t first = record_at(cache->header, index) / OFFP_HUGE_PAGE * OFFP_HUGE_PAGE;
    offp_huge_take((char *)cache->header + first, size_for(cache, index + 1) - first);
#ifdef MADV_POPULATE_WRITE
    is_ready = madvise(data_of(cache, slot), (size_t)bytes, MADV_POPULATE_WRITE) == 0;
#endif
    is_ready = is_ready || take_space(cache, record_at(cache->header, index), bytes) == OFFP_OK;
    atomic_store_explicit(&cache->is_faulted[index], is_ready, memory_order_relaxed);
    return is_ready;
}

static void set_bits(uint64_t *mask, uint64_t first, uint64_t end)
{
    uint64_t low = first / WORD, high = (end - 1) / WORD;
    uint64_t from_first = UINT64_MAX << first % WORD,
             to_end = UINT64_MAX >> (WORD - 1 - (end - 1) % WORD);
    mask[low] |= low == high ? from_first & to_end : from_first;
    if (low < high) {
        memset(mask + low + 1, UCHAR_MAX, (high - low - 1) * sizeof *mask);
        mask[high] |= to_end;
    }
}

static uint64_t with_range(const offp_cache *cache, const offp_cache_slot *slot, uint64_t first,
                           uint64_t end)
{
    uint64_t dirty = slot->dirty, old_first = dirty >> 32, old_end = dirty & UINT32_MAX;
    if (!dirty || end - first == (uint64_t)cache->header->block_bytes)
        return first << 32 | end;
    if (dirty != OFFP_DIRTY_BY_MASK && first <= old_end && end >= old_first)
        return (first < old_first ? first : old_first) << 32 | (end > old_end ? end : old_end);
    if (dirty != OFFP_DIRTY_BY_MASK) {
        memset(mask_of(cache, slot), 0, (size_t)cache->header->block_bytes / CHAR_BIT);
        set_bits(mask_of(cache, slot), old_first, old_end);
    }
    set_bits(mask_of(cache, slot), first, end);
    return OFFP_DIRTY_BY_MASK;
}

static offp_status drain_slot(const offp_cache *cache, offp_cache_slot *slot);

offp_status offp_cache_write(offp_cache *cache, int64_t at, const char *data, int64_t bytes)
{
    offp_cache_header *header = cache->header;
    if (!atomic_load_explicit(&header->is_busy, memory_order_relaxed))
        header->is_busy = true;
    int64_t within = at % header->block_bytes;
    offp_cache_slot *slot = acquire(cache, at / header->block_bytes, TO_WRITE);
    if (slot && !make_ready(cache, slot) && !slot->dirty && !slot->stamp) {
        give(&slot->lock);
        slot = NULL;
    }
    if (!slot)
        return offp_io_write(cache->real, header->path, data, bytes, at);
    offp_copy_cold(data_of(cache, slot) + within, data, (size_t)bytes);
    atomic_signal_fence(
        memory_order_release); /* a kill must not find the marks ahead of the data */
    set_state(header, slot, with_range(cache, slot, (uint64_t)within, (uint64_t)(within + bytes)),
              slot->stamp);
    offp_status status = header->writes_through ? drain_slot(cache, slot) : OFFP_OK;
    give(&slot->lock);
    for (int64_t end = header->end; end < at + bytes;)
        if (atomic_compare_exchange_weak(&header->end, &end, at + bytes))
            break;
    return status;
}

/* The first byte from `at` on whose bit is as wanted; `end` if there is none before. */
static int64_t find_bit(const uint64_t *mask, int64_t at, int64_t end, bool is_set)
{
    for (; at < end; at += WORD - at % WORD) {
        uint64_t word = (is_set ? mask[at / WORD] : ~mask[at / WORD]) >> at % WORD;
        if (word)
            return offp_min(at + __builtin_ctzll(word), end);
    }
    return end;
}

/* Moves *at to the next dirty byte before `end`, and returns how many follow in a row; else 0. */
static int64_t next_run(const offp_cache *cache, const offp_cache_slot *slot, int64_t *at,
                        int64_t end)
{
    uint64_t dirty = slot->dirty;
    if (dirty == OFFP_DIRTY_BY_MASK) {
        *at = find_bit(mask_of(cache, slot), *at, end, true);
        return find_bit(mask_of(cache, slot), *at, end, false) - *at;
    }
    *at = offp_max(*at, (int64_t)(dirty >> 32));
    return offp_max(0, offp_min((int64_t)(dirty & UINT32_MAX), end) - *at);
}

uint64_t offp_cache_stamp(int real, int64_t *size)
{
    struct stat file = {0};
    bool is_settled = fstat(real, &file) == 0 && time(NULL) - file.st_ctim.tv_sec >= YOUNG_SECONDS;
    const int64_t facts[] = {(int64_t)file.st_ino, file.st_size,        file.st_ctim.tv_sec,
                             file.st_ctim.tv_nsec, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    uint64_t stamp = 0;
    for (size_t i = 0; i < OFFP_COUNT_OF(facts); i++)
        stamp = offp_mix(stamp, (uint64_t)facts[i]);
    if (size)
        *size = file.st_size;
    return is_settled ? stamp | 1 : 0;
}

static offp_status read_slot(offp_cache *cache, offp_cache_slot *slot, uint64_t stamp,
                             int64_t within, char *data, int64_t bytes)
{
    offp_cache_header *header = cache->header;
    int64_t base = slot->block * header->block_bytes, first = within;
    if (stamp && slot->stamp != stamp && !slot->dirty && make_ready(cache, slot)) {
        set_state(header, slot, 0, 0);
        OFFP_TRY(offp_io_read_padded(cache->real, header->path, data_of(cache, slot),
                                     header->block_bytes, base));
        set_state(header, slot, 0, stamp);
    }
    if ((stamp && slot->stamp == stamp) || next_run(cache, slot, &first, within + bytes) == bytes) {
        memcpy(data, data_of(cache, slot) + within, (size_t)bytes);
        return OFFP_OK;
    }
    OFFP_TRY(offp_io_read_padded(cache->real, header->path, data, bytes, base + within));
    for (int64_t at = within, run; (run = next_run(cache, slot, &at, within + bytes)); at += run)
        memcpy(data + (at - within), data_of(cache, slot) + at, (size_t)run);
    return OFFP_OK;
}

offp_status offp_cache_read(offp_cache *cache, uint64_t stamp, int64_t at, char *data,
                            int64_t bytes)
{
    offp_cache_header *header = cache->header;
    offp_cache_slot *slot = acquire(cache, at / header->block_bytes, stamp ? TO_LOAD : TO_LOOK);
    if (!slot)
        return offp_io_read_padded(cache->real, header->path, data, bytes, at);
    offp_status status = read_slot(cache, slot, stamp, at % header->block_bytes, data, bytes);
    give(&slot->lock);
    return status;
}

static offp_status drain_slot(const offp_cache *cache, offp_cache_slot *slot)
{
    offp_cache_header *header = cache->header;
    int64_t size = header->block_bytes;
    if (slot->dirty && (slot->block < 0 || slot->block >= INT64_MAX / size))
        return OFFP_FAIL(OFFP_ERR_IO, "%s is damaged", cache->name);
    for (int64_t at = 0, run; (run = next_run(cache, slot, &at, size)); at += run)
        OFFP_TRY(offp_io_write(cache->real, header->path, data_of(cache, slot) + at, run,
                               slot->block * size + at));
    header->alive_at = offp_wall_nanoseconds();
    set_state(header, slot, 0, 0);
    return OFFP_OK;
}

offp_status offp_cache_drain(offp_cache *cache, bool yields)
{
    offp_cache_header *header = cache->header;
    offp_status status = OFFP_OK;
    /* Threads that drain at once pass each other, and then wait for what the others hold. */
    for (int waits = 0; waits <= !yields; waits++) {
        for (int32_t i = 0; i < header->used && status == OFFP_OK && !(yields && header->is_busy);
             i++) {
            offp_cache_slot *slot = &header->slots[i];
            if (!slot->dirty || !take(&slot->lock, waits))
                continue;
            status = slot->dirty ? drain_slot(cache, slot) : OFFP_OK;
            give(&slot->lock);
        }
    }
    return status;
}
