#include "base/draft.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/error.h"
#include "base/io.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Unlike realpath, follows a link whose target does not exist yet. */
static offp_status follow_links(offp_draft *draft)
{
    if (snprintf(draft->target, PATH_MAX, "%s", draft->path) >= PATH_MAX)
        return offp_io_failure("write", draft->path, ENAMETOOLONG);
    for (int links = 0; links < MOST_LINKS; links++) {
        char link[PATH_MAX];
        ssize_t length = readlink(draft->target, link, sizeof link);
        if (length <= 0)
            return OFFP_OK;
        int kept = link[0] == '/' ? 0 : directory_length(draft->target);
        if (kept + length >= PATH_MAX)
            return offp_io_failure("write", draft->path, ENAMETOOLONG);
        memcpy(draft->target + kept, link, (size_t)length);
        draft->target[kept + length] = '\0';
    }
    return offp_io_failure("write", draft->path, ELOOP);
}

/* Sets *mode to that of the file which will be replaced, or to 0. */
static offp_status check_target(const offp_draft *draft, mode_t *mode)
{
    struct stat old;
    *mode = 0;
    if (stat(draft->target, &old) != 0)
        return errno == ENOENT ? OFFP_OK : offp_io_failure("write", draft->path, errno);
    if (!S_ISREG(old.st_mode))
        return OFFP_FAIL(OFFP_ERR_IO, "cannot write %s: it is %s", draft->path,
                         S_ISDIR(old.st_mode) ? "a directory" : "not a regular file");
    *mode = old.st_mode & ACCESSPERMS;
    return access(draft->target, W_OK) == 0 ? OFFP_OK
                                            : offp_io_failure("write", draft->path, errno);
}

offp_status offp_draft_check_limit(const char *path, int64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || (rlim_t)bytes <= limit.rlim_cur)
        return OFFP_OK;
    return OFFP_FAIL(OFFP_ERR_NOSPACE,
                     "cannot write %s: its %" PRId64
                     " bytes are over the file size limit (ulimit -f)",
                     path, bytes);
}

offp_status offp_draft_create(offp_draft *draft, const char *path, int64_t bytes)
{
    draft->path = path;
    draft->descriptor = -1;
    mode_t mode;
    OFFP_TRY(follow_links(draft));
    OFFP_TRY(check_target(draft, &mode));
    OFFP_TRY(offp_draft_check_limit(path, bytes));

    uint64_t unique = offp_mix((uint64_t)getpid(), (uint64_t)(offp_now() * 1e9));
    if (snprintf(draft->name, PATH_MAX, "%.*s.offpath-%016" PRIx64 ".part",
                 directory_length(draft->target), draft->target, unique) >= PATH_MAX)
        return offp_io_failure("write", path, ENAMETOOLONG);
    draft->descriptor = open(draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (draft->descriptor < 0)
        return offp_io_failure("write", path, errno);
    if (mode)
        fchmod(draft->descriptor, mode | S_IWUSR);

    /* Where a file system cannot reserve, the writes themselves will tell. */
    if (fallocate(draft->descriptor, 0, 0, bytes) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
        offp_status status = offp_io_failure("write", path, errno);
        offp_draft_discard(draft);
        return status;
    }
    return OFFP_OK;
}

offp_status offp_draft_publish(offp_draft *draft)
{
    if (fsync(draft->descriptor) != 0 || rename(draft->name, draft->target) != 0) {
        offp_status status = offp_io_failure("write", draft->path, errno);
        offp_draft_discard(draft);
        return status;
    }
    close(draft->descriptor);
    draft->descriptor = -1;
    offp_directory_sync_entry(draft->target);
    return OFFP_OK;
}

void offp_draft_discard(offp_draft *draft)
{
    if (draft->descriptor < 0)
        return;
    close(draft->descriptor);
    unlink(draft->name);
    draft->descriptor = -1;
}

offp_status offp_draft_save(const char *path, const void *data, int64_t bytes)
{
    offp_draft draft;
    OFFP_TRY(offp_draft_create(&draft, path, bytes));
    offp_status status = offp_io_write(draft.descriptor, path, data, bytes, 0);
    if (status == OFFP_OK)
        status = offp_draft_publish(&draft);
    offp_draft_discard(&draft);
    return status;
}
