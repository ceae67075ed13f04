#include "ckpt/names.h"

#include "base/directory.h"
#include "base/error.h"
#include "base/io.h"
#include "base/numbers.h"
#include "tier/place.h"
#include "tier/sum.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REALM_IN_TIER "%s/%s/%016" PRIx64

offp_status offp_check_stored_name(const char *kind, const char *name)
{
    if (!name || !*name)
        return OFFP_FAIL(OFFP_ERR_ARG, "a %s needs a name", kind);
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            return OFFP_FAIL(OFFP_ERR_ARG, "a %s's name may have no control character", kind);
    if (strlen(name) > OFFP_CKPT_NAME_MAX)
        return OFFP_FAIL(OFFP_ERR_ARG, "the %s name \"%.40s...\" is longer than %d bytes", kind,
                         name, OFFP_CKPT_NAME_MAX);
    if (*name == '.' || strchr(name, '/'))
        return OFFP_FAIL(OFFP_ERR_ARG,
                         "\"%s\" is no name for a %s: it may have no slash, and no dot "
                         "first; OFFPATH_STORE sets the directory",
                         name, kind);
    return OFFP_OK;
}

static const char *area_of(const offp_ckpt_realm *realm)
{
    static const char *const names[] = {[OFFP_CHECKPOINTS] = "ckpt",
                                        [OFFP_HISTORIES] = "history",
                                        [OFFP_WINDOWS] = "window",
                                        [OFFP_STAGED_ENTRIES] = "stage"};
    return names[realm->area];
}

offp_status offp_realm_find(const offp_settings *settings, offp_ckpt_realm *realm)
{
    *realm = (offp_ckpt_realm){.has_store = settings->store != NULL, .text = "none"};
    if (settings->store)
        return offp_store_find(settings->store, realm->text);
    if (settings->tier)
        return OFFP_OK;
    /* All of a user's jobs meet in the default tier. */
    char working[PATH_MAX];
    OFFP_TRY(offp_store_find(".", working));
    return offp_path_print(realm->text, "none in %s", working);
}

static uint64_t key_of(const offp_ckpt_realm *realm)
{
    return offp_sum_of(realm->text, (int64_t)strlen(realm->text)).low;
}

offp_status offp_realm_in_tier(const offp_ckpt_realm *realm, const char *tier, const char *name,
                               char path[PATH_MAX])
{
    return offp_path_print(path, REALM_IN_TIER "/%s", tier, area_of(realm), key_of(realm), name);
}

offp_status offp_realm_in_store(const offp_ckpt_realm *realm, const char *name, char path[PATH_MAX])
{
    return offp_path_print(path, "%s/%s/%s", realm->text, area_of(realm), name);
}

void offp_realm_announce(const offp_ckpt_realm *realm, const char *tier)
{
    char path[PATH_MAX];
    if (offp_path_print(path, REALM_IN_TIER ".realm", tier, area_of(realm), key_of(realm)) !=
        OFFP_OK)
        return;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor < 0)
        return;
    if (write(descriptor, realm->text, strlen(realm->text)) < 0)
        unlink(path);
    close(descriptor);
}

typedef struct {
    char directory[PATH_MAX];
    offp_status (*visit)(void *, const offp_ckpt_realm *realm);
    void *context;
} realm_search;

static offp_status try_realm(void *context, const char *name)
{
    const realm_search *search = context;
    offp_ckpt_realm realm = {0};
    char path[PATH_MAX];
    OFFP_TRY(offp_path_print(path, "%s/%s", search->directory, name));
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return OFFP_OK;
    bool is_realm = read(descriptor, realm.text, sizeof realm.text - 1) > 0;
    close(descriptor);
    realm.has_store = *realm.text == '/';
    return is_realm ? search->visit(search->context, &realm) : OFFP_OK;
}

offp_status offp_realm_visit(const char *tier,
                             offp_status (*visit)(void *, const offp_ckpt_realm *realm),
                             void *context)
{
    realm_search search = {.visit = visit, .context = context};
    OFFP_TRY(offp_path_print(search.directory, "%s/ckpt", tier));
    return offp_directory_visit(search.directory, try_realm, &search);
}

typedef struct {
    offp_mark mark;
    uint64_t sum;
} stored_mark;

offp_status offp_mark_write(const char *directory, const char *name, offp_mark mark, bool durably)
{
    char path[PATH_MAX];
    OFFP_TRY(offp_path_print(path, "%s/%s", directory, name));
    int descriptor = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE);
    if (descriptor < 0)
        return offp_io_failure("write", path, errno);
    stored_mark stored = {mark, offp_sum_of(&mark, sizeof mark).low};
    offp_status status = offp_io_write(descriptor, path, &stored, sizeof stored, 0);
    if (status == OFFP_OK && durably && fdatasync(descriptor) != 0)
        status = offp_io_failure("write", path, errno);
    close(descriptor);
    return status == OFFP_OK && durably ? offp_directory_sync_entry(path) : status;
}

bool offp_mark_read(const char *directory, const char *name, offp_mark *mark)
{
    *mark = (offp_mark){0, -1};
    char path[PATH_MAX];
    if (offp_path_print(path, "%s/%s", directory, name) != OFFP_OK)
        return false;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return errno != ENOENT && errno != ENOTDIR;
    stored_mark stored;
    if (read(descriptor, &stored, sizeof stored) == sizeof stored &&
        stored.sum == offp_sum_of(&stored.mark, sizeof stored.mark).low &&
        stored.mark.serial <= INT64_MAX / 2)
        *mark = stored.mark;
    close(descriptor);
    return true;
}

bool offp_mark_read_saved(const char *directory, int64_t pruned, offp_mark *last)
{
    offp_mark mark;
    if (!offp_mark_read(directory, OFFP_MARK_SAVED, &mark) ||
        (mark.serial > 0 && mark.serial <= pruned))
        return false;
    *last = mark.serial > last->serial ? mark : *last;
    return true;
}

int64_t offp_serial_after(int64_t newest)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return offp_max(newest + 1, (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000);
}
