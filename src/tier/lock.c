/* The first process takes the file's lock alone, writes who it is, and then shares the lock. The
 * locks belong to the open file, so they also keep two handles of one process apart. */
#include "tier/lock.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/error.h"
#include "base/io.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/random.h>
#include <unistd.h>

#define LOCK_NAME "%s/lock"

static const double PATIENCE = 3, RETRY = 2e-3;

static int try_lock(int descriptor, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET};
    return fcntl(descriptor, F_OFD_SETLK, &lock) == 0 ? 0 : errno == EACCES ? EAGAIN : errno;
}

static offp_lock_holder read_holder(int descriptor)
{
    offp_lock_holder holder;
    if (pread(descriptor, &holder, sizeof holder, 0) != sizeof holder)
        return (offp_lock_holder){0};
    holder.host[sizeof holder.host - 1] = '\0';
    return holder;
}

static offp_status sign(int descriptor, const char *path, uint64_t job, int rank)
{
    offp_lock_holder self = {job, rank, getpid(), ""};
    gethostname(self.host, sizeof self.host - 1);
    OFFP_TRY(offp_io_write(descriptor, path, &self, sizeof self, 0));
    fdatasync(descriptor); /* for other nodes to see */
    return OFFP_OK;
}

static offp_status hold(int descriptor, const char *path, uint64_t job, int rank)
{
    for (double began = offp_now();; offp_sleep(RETRY)) {
        int cause = try_lock(descriptor, F_WRLCK);
        bool cannot_lock = cause != 0 && cause != EAGAIN && cause != EINTR;
        offp_lock_holder holder = read_holder(descriptor);
        if (cannot_lock && holder.job != job)
            offp_warn("the file system of %s has no locks, so a second job would go unnoticed",
                      path);
        if ((cause == 0 || cannot_lock) && holder.job != job)
            OFFP_TRY(sign(descriptor, path, job, rank));
        if (cannot_lock ||
            ((cause == 0 || holder.job == job) && try_lock(descriptor, F_RDLCK) == 0))
            return OFFP_OK;
        if (offp_now() - began > PATIENCE && holder.job != job)
            return OFFP_FAIL(OFFP_ERR_STATE, "another job is using it: process %d on %s took %s",
                             holder.process, holder.host, path);
    }
}

offp_status offp_lock_take(const char *directory, mode_t mode, uint64_t job, int rank,
                           int *descriptor)
{
    char path[PATH_MAX];
    *descriptor = -1;
    OFFP_TRY(offp_path_print(path, LOCK_NAME, directory));
    int opened = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode);
    if (opened < 0)
        return offp_io_failure("write", path, errno);
    offp_status status = hold(opened, path, job, rank);
    if (status == OFFP_OK)
        *descriptor = opened;
    else
        close(opened);
    return status;
}

offp_lock_holder offp_lock_read(const char *directory)
{
    char path[PATH_MAX];
    int descriptor;
    if (offp_path_print(path, LOCK_NAME, directory) != OFFP_OK ||
        offp_io_open_to_read(path, &descriptor) != OFFP_OK)
        return (offp_lock_holder){0};
    offp_lock_holder holder = read_holder(descriptor);
    close(descriptor);
    return holder;
}

uint64_t offp_lock_new_job(void)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random = (uint64_t)getpid();
    return offp_mix(random, (uint64_t)(offp_now() * 1e9)) | 1;
}
