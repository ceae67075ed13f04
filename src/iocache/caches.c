#include "iocache/caches.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/error.h"
#include "base/io.h"
#include "base/numbers.h"
#include "base/text.h"
#include "tier/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY "%016" PRIx64

/* One may be draining while the next is being written. */
enum { MOST_RETIRED = 2 };

static const double RETRY = 2e-3, PATIENCE_WITH_OPEN = 20e-3;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static offp_cache *retired[MOST_RETIRED]; /* the newest first */

static bool ends_with(const char *name, const char *ending)
{
    return offp_text_ends_with(name, strlen(name), ending);
}

static bool is_spare(const offp_cache *cache)
{
    return ends_with(cache->name, ".spare");
}

/* Cutting it frees the memory that other ranks' retired mappings would hold. */
static void remove_file(const char *name, int descriptor)
{
    if (unlink(name) == 0 && ftruncate(descriptor, 0) != 0)
        offp_warn("the space of %s comes back only when the job ends", name);
}

static void destroy(offp_cache *cache)
{
    if (!cache)
        return;
    offp_cache_unmap(cache);
    if (is_spare(cache))
        remove_file(cache->name, cache->descriptor);
    if (cache->descriptor >= 0)
        close(cache->descriptor);
    free(cache);
}

static offp_status open_cache(const char *name, int flags, offp_cache **opened)
{
    offp_cache *cache = *opened = calloc(1, sizeof *cache);
    if (!cache)
        return OFFP_FAIL_NOMEM();
    snprintf(cache->name, sizeof cache->name, "%s", name);
    cache->descriptor = open(name, flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return cache->descriptor < 0 ? offp_io_failure("write", name, errno) : OFFP_OK;
}

static bool try_to_own(const offp_cache *cache)
{
    return flock(cache->descriptor, LOCK_EX | LOCK_NB) == 0 &&
           offp_io_is_at(cache->descriptor, cache->name);
}

void offp_cache_retire(offp_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_lock(&lock);
    offp_cache *oldest = retired[MOST_RETIRED - 1];
    memmove((void *)(retired + 1), (void *)retired, (MOST_RETIRED - 1) * sizeof(offp_cache *));
    retired[0] = cache;
    pthread_mutex_unlock(&lock);
    destroy(oldest);
}

/* The one that is now at `name`, or with NULL a spare of this process's in that directory. */
static offp_cache *recall(const offp_cache_request *request, const char *name)
{
    offp_cache *found = NULL;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST_RETIRED && !found; i++) {
        offp_cache *each = retired[i];
        if (each && each->header &&
            (name ? offp_io_is_at(each->descriptor, name)
                  : is_spare(each) && each->header->block_bytes == request->block_bytes &&
                        strncmp(each->name, request->directory, strlen(request->directory)) == 0)) {
            found = each;
            memmove((void *)(retired + i), (void *)(retired + i + 1),
                    (size_t)(MOST_RETIRED - 1 - i) * sizeof(offp_cache *));
            retired[MOST_RETIRED - 1] = NULL;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void offp_caches_drop_spares(void)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST_RETIRED; i++) {
        destroy(retired[i]);
        retired[i] = NULL;
    }
    pthread_mutex_unlock(&lock);
}

void offp_cache_conclude(offp_cache *cache)
{
    offp_cache_header *header = cache->header;
    char spare[PATH_MAX];
    header->is_open = false;
    if (header->idle == header->used &&
        offp_path_print(spare, "%.*s" KEY ".spare",
                        (int)(offp_path_leaf(cache->name) - cache->name), cache->name,
                        offp_lock_new_job()) == OFFP_OK &&
        rename(cache->name, spare) == 0)
        memcpy(cache->name, spare, sizeof spare);
    else
        flock(cache->descriptor, LOCK_UN);
}

/* A new file may well get a deleted one's inode. */
static int64_t birth_of(int descriptor)
{
    struct statx file;
    if (statx(descriptor, "", AT_EMPTY_PATH, STATX_BTIME, &file) != 0 ||
        !(file.stx_mask & STATX_BTIME))
        return 0;
    return file.stx_btime.tv_sec * OFFP_NANOSECONDS + file.stx_btime.tv_nsec;
}

static offp_status finish(offp_cache *cache, bool anyhow)
{
    /* Other nodes go on draining for a moment after this one has died. */
    const offp_cache_header *header = cache->header;
    int64_t grace = header->nodes > 1 ? 3 * OFFP_NANOSECONDS : OFFP_NANOSECONDS / 4;
    struct stat real = {0};
    cache->real = open(header->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (cache->real < 0 ? anyhow || errno != ENOENT : fstat(cache->real, &real) != 0)
        return offp_io_failure("finish the drain of", header->path, errno);
    if (!anyhow && (cache->real < 0 || real.st_ino != header->inode ||
                    (header->born_at && header->born_at != birth_of(cache->real)) ||
                    offp_nanoseconds_of(real.st_mtim) > header->alive_at + grace))
        return OFFP_FAIL(OFFP_ERR_MISMATCH,
                         "%s has changed since a killed job left some of it on the tier",
                         header->path);
    offp_status status = offp_cache_drain(cache, false);
    if (status == OFFP_OK && fsync(cache->real) != 0)
        status = offp_io_failure("write", header->path, errno);
    /* So that the other nodes do not take this for a change from outside. */
    futimens(cache->real, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, real.st_mtim});
    return status;
}

static int32_t read_word(const offp_cache *cache, size_t at, int32_t otherwise)
{
    int32_t word;
    return pread(cache->descriptor, &word, sizeof word, (off_t)at) == sizeof word ? word
                                                                                  : otherwise;
}

/* So that its older writes cannot land on those of a handle that passes through. */
static void make_write_through(const offp_cache *cache)
{
    static const double PATIENCE = 60;
    if (read_word(cache, offsetof(offp_cache_header, format), 0) != OFFP_CACHE_FORMAT)
        return;
    offp_io_write(cache->descriptor, cache->name, &(int32_t){true}, sizeof(int32_t),
                  offsetof(offp_cache_header, writes_through));
    for (double began = offp_now(); read_word(cache, offsetof(offp_cache_header, dirty), 0) > 0 &&
                                    offp_now() - began < PATIENCE;)
        offp_sleep(RETRY);
}

/* False if the file has gone, or is another by now. */
static offp_status await_ownership(const offp_cache *cache, bool *is_owned)
{
    for (double began = offp_now(); !(*is_owned = try_to_own(cache)); offp_sleep(RETRY)) {
        if (!offp_io_is_at(cache->descriptor, cache->name))
            break;
        if (!read_word(cache, offsetof(offp_cache_header, is_open), true))
            began = offp_now();
        if (offp_now() - began > PATIENCE_WITH_OPEN)
            return OFFP_FAIL(OFFP_ERR_STATE, "another handle or job has its cache open");
    }
    return OFFP_OK;
}

typedef struct {
    const char *directory;
    const offp_recovery *how;
} settling;

/* Under a name that no open looks for. */
static offp_status set_aside(offp_cache *cache)
{
    char name[PATH_MAX];
    offp_warn("%s; that remainder is set aside, for offpath io drain --force or --discard",
              offp_last_cause());
    OFFP_TRY(offp_path_print(name, "%.*sold-" KEY ".cache",
                             (int)(offp_path_leaf(cache->name) - cache->name), cache->name,
                             offp_lock_new_job()));
    return rename(cache->name, name) == 0 ? OFFP_OK : offp_io_failure("rename", cache->name, errno);
}

static offp_status settle(offp_cache *cache, const offp_recovery *how)
{
    bool is_owned;
    offp_status status = await_ownership(cache, &is_owned);
    if (status != OFFP_OK && !how->tell)
        make_write_through(cache);
    if (status != OFFP_OK || !is_owned)
        return how->tell ? OFFP_OK : status;
    if ((status = offp_cache_map(cache)) != OFFP_OK) {
        bool is_worthless =
            status == OFFP_ERR_CORRUPT || (how->remedy == OFFP_DISCARD && !how->path);
        if (is_worthless)
            remove_file(cache->name, cache->descriptor);
        else if (how->tell)
            how->tell(how->context, cache->name, status);
        return is_worthless || how->tell ? OFFP_OK : status;
    }
    offp_cache_header *header = cache->header;
    if (how->path && strcmp(header->path, how->path) != 0)
        return OFFP_OK;
    header->is_open = false;
    bool is_dirty = false;
    for (int32_t i = 0; i < header->used; i++)
        is_dirty |= header->slots[i].dirty != 0;
    if (is_dirty && how->remedy != OFFP_DISCARD) {
        offp_cache_renew(cache, 0);
        status = finish(cache, how->remedy == OFFP_FINISH_ANYHOW);
        if (cache->real >= 0)
            close(cache->real);
    }
    if (status == OFFP_ERR_MISMATCH)
        header->inode = 0;
    if (status == OFFP_ERR_MISMATCH && !how->tell)
        return set_aside(cache);
    if (status == OFFP_OK && is_dirty && how->nodes > 0 && how->nodes < header->nodes)
        offp_warn("a job on %d nodes was killed while it wrote %s, which may lack the other nodes' "
                  "blocks; run offpath io drain on each",
                  header->nodes, header->path);
    if (is_dirty && how->tell)
        how->tell(how->context, header->path, status);
    if (status == OFFP_OK && (is_dirty || how->remedy == OFFP_DISCARD))
        remove_file(cache->name, cache->descriptor);
    return how->tell ? OFFP_OK : status;
}

static offp_status settle_name(void *context, const char *leaf)
{
    const settling *job = context;
    char name[PATH_MAX], key[32] = "";
    if (job->how->path && !job->how->tell)
        snprintf(key, sizeof key, KEY, offp_mix_text(0, job->how->path));
    bool is_leftover = !job->how->path && ends_with(leaf, ".spare");
    if (!is_leftover && (strncmp(leaf, key, strlen(key)) != 0 || !ends_with(leaf, ".cache")))
        return OFFP_OK;
    OFFP_TRY(offp_path_print(name, "%s/%s", job->directory, leaf));
    offp_cache *cache;
    offp_status status = open_cache(name, 0, &cache);
    if (status != OFFP_OK)
        status = access(name, F_OK) == 0 ? status : OFFP_OK;
    else if (!is_leftover)
        status = settle(cache, job->how);
    if (cache && !(is_leftover && try_to_own(cache)))
        *cache->name = '\0';
    destroy(cache);
    return status;
}

offp_status offp_caches_settle(const char *directory, const offp_recovery *how)
{
    return offp_directory_visit(directory, settle_name, &(settling){directory, how});
}

typedef struct {
    const char *directory;
    int64_t bytes; /* of all that stay */
    char oldest[PATH_MAX];
    int64_t oldest_at;
} census;

/* NULL unless nobody has it, and it has nothing that the real file lacks. */
static offp_cache *own_if_clean(const char *name)
{
    offp_cache *cache;
    if (open_cache(name, 0, &cache) == OFFP_OK && try_to_own(cache) &&
        (is_spare(cache) || (offp_cache_map(cache) == OFFP_OK && !cache->header->is_open &&
                             cache->header->dirty == 0)))
        return cache;
    if (cache)
        *cache->name = '\0';
    destroy(cache);
    return NULL;
}

static offp_status count_name(void *context, const char *leaf)
{
    census *found = context;
    char name[PATH_MAX];
    struct stat file;
    OFFP_TRY(offp_path_print(name, "%s/%s", found->directory, leaf));
    if ((!ends_with(leaf, ".cache") && !ends_with(leaf, ".spare")) || stat(name, &file) != 0)
        return OFFP_OK;
    offp_cache *clean = own_if_clean(name);
    if (!clean || !is_spare(clean))
        found->bytes += file.st_blocks * S_BLKSIZE;
    if (clean && !is_spare(clean) && clean->header->alive_at < found->oldest_at) {
        found->oldest_at = clean->header->alive_at;
        memcpy(found->oldest, name, sizeof name);
    }
    destroy(clean);
    return OFFP_OK;
}

/* Evicts until a new cache can have half the capacity, as far as it can. Returns the most that it
 * may ever have.
 */
static int64_t make_room(const offp_cache_request *request, const offp_medium *medium,
                         int64_t *capacity)
{
    for (;;) {
        census found = {request->directory, .oldest_at = INT64_MAX};
        offp_directory_visit(request->directory, count_name, &found);
        int64_t room = offp_min(offp_medium_room(medium, request->directory), INT64_MAX / 2);
        *capacity = request->capacity ? request->capacity : (room + found.bytes) / 2;
        offp_cache *oldest =
            found.bytes > *capacity / 2 && *found.oldest ? own_if_clean(found.oldest) : NULL;
        if (!oldest)
            return offp_min(*capacity, room - room / 4);
        remove_file(oldest->name, oldest->descriptor);
        destroy(oldest);
    }
}

static offp_status name_of(const offp_cache_request *request, char name[PATH_MAX])
{
    return offp_path_print(name, "%s/" KEY ".%d.cache", request->directory,
                           offp_mix_text(0, request->path), request->node);
}

static offp_status own(const offp_cache_request *request, const char *name, offp_cache **cache)
{
    if (access(name, F_OK) != 0 && (*cache = recall(request, NULL))) {
        (*cache)->header->is_open = true;
        if (link((*cache)->name, name) != 0)
            return OFFP_FAIL(OFFP_ERR_STATE, "another handle or job has its cache open");
        unlink((*cache)->name);
        snprintf((*cache)->name, PATH_MAX, "%s", name);
        return OFFP_OK;
    }
    OFFP_TRY(open_cache(name, O_CREAT, cache));
    offp_cache *self = *cache;
    if (!try_to_own(self))
        return OFFP_FAIL(OFFP_ERR_STATE, "another handle or job has its cache open");
    offp_status status = offp_cache_map(self);
    if (status == OFFP_OK && (self->header->is_open || self->header->dirty > 0))
        return OFFP_FAIL(OFFP_ERR_STATE, "a job that was killed has just left its cache behind");
    if (status == OFFP_OK && self->header->block_bytes == request->block_bytes &&
        strcmp(self->header->path, request->path) == 0)
        return OFFP_OK;
    OFFP_TRY(status == OFFP_ERR_CORRUPT ? OFFP_OK : status);
    offp_medium medium;
    int64_t budget;
    OFFP_TRY(offp_medium_probe(request->directory, &medium));
    if ((status = offp_cache_format(self, request->block_bytes,
                                    make_room(request, &medium, &budget))) != OFFP_OK)
        remove_file(name, self->descriptor);
    else
        self->header->budget = budget;
    return status;
}

offp_status offp_cache_claim(const offp_cache_request *request, offp_cache **claimed)
{
    char name[PATH_MAX];
    struct stat real;
    offp_cache *cache = *claimed = NULL;
    OFFP_TRY(name_of(request, name));
    if (fstat(request->real, &real) != 0)
        return offp_io_failure("examine", request->path, errno);
    offp_status status = own(request, name, &cache);
    if (status != OFFP_OK) {
        destroy(cache);
        return status;
    }
    offp_cache_header *header = cache->header;
    header->is_open = true;
    header->nodes = request->nodes;
    header->inode = real.st_ino;
    header->born_at = birth_of(request->real);
    header->writes_through = false;
    header->alive_at = offp_wall_nanoseconds();
    snprintf(header->path, sizeof header->path, "%s", request->path);
    offp_cache_renew(cache, offp_cache_stamp(cache->real = request->real, NULL));
    *claimed = cache;
    return OFFP_OK;
}

offp_status offp_cache_join(const offp_cache_request *request, offp_cache **joined)
{
    char name[PATH_MAX];
    *joined = NULL;
    OFFP_TRY(name_of(request, name));
    offp_cache *cache = recall(request, name);
    /* Its owner may have formatted it anew. */
    if (cache && !offp_cache_is_as_mapped(cache))
        offp_cache_unmap(cache);
    offp_status status = cache ? OFFP_OK : open_cache(name, 0, &cache);
    if (status == OFFP_OK && !cache->header)
        status = offp_cache_map(cache);
    if (status != OFFP_OK) {
        destroy(cache);
        return status;
    }
    snprintf(cache->name, sizeof cache->name, "%s", name);
    cache->real = request->real;
    *joined = cache;
    return OFFP_OK;
}
