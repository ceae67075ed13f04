/* Keeps a second job out of a directory, for as long as any process of the first lives. */
#ifndef OFFP_TIER_LOCK_H
#define OFFP_TIER_LOCK_H

#include <offpath/status.h>
#include <stdint.h>
#include <sys/types.h>

/* What the lock file says. */
typedef struct {
    uint64_t job; /* the same in all its processes, and never 0 */
    int32_t rank; /* that came first */
    int32_t process;
    char host[64];
} offp_lock_holder;

/* Takes the directory for the job, or joins the job's hold on it. Gives another job's processes a
 * moment to die, and then fails with OFFP_ERR_STATE. Closing *descriptor lets go. */
offp_status offp_lock_take(const char *directory, mode_t mode, uint64_t job, int rank,
                           int *descriptor);

/* Who last took the directory; zeros if that cannot be read. */
offp_lock_holder offp_lock_read(const char *directory);

/* A number that no other job has. */
uint64_t offp_lock_new_job(void);

#endif
