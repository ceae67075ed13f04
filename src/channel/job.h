/* Under `offpath run -n N --offload`, hosts and services are one MPI job. Only the interception
 * library knows MPI; this is how the offload runtime and the service reach it. */
#ifndef OFFP_CHANNEL_JOB_H
#define OFFP_CHANNEL_JOB_H

#include "channel/channel.h"

#include <stdint.h>

/* Set for a host of such a job, until it has joined. */
#define OFFP_JOB_VARIABLE "_OFFPATH_JOB"

/* What the runtime offers in return. Each gives 0 if there is none. */
typedef struct {
    /* Keeps a window's copy on the device in one place until it is unpinned: at `device`, unless
     * that is 0. If it `holds`, that counts as being mapped. */
    uint64_t (*pin)(void *base, size_t bytes, uint64_t device, bool holds);
    void (*unpin)(void *base, bool holds);
    bool (*offloads)(void); /* to the default device */
    void *(*host_address_of)(uint64_t device, size_t bytes);
    uint64_t (*device_function_of)(uint64_t function);
    void (*await_tasks)(void); /* a taskwait */
    void (*before_finalize)(void);
} offp_runtime_hooks;

typedef struct {
    bool (*is_running)(void);

    /* For a host. The second starts MPI if the program has not; NULL outside such a job. */
    void (*offer)(const offp_runtime_hooks *runtime);
    offp_channel *(*join)(void);
    /* Before any work on the device, without its lock: that learns of the host's MPI objects. */
    void (*settle)(void);
    /* The device's value for a predefined handle that is a pointer; any other is left as it is. */
    uint64_t (*translate)(uint64_t pointer);

    /* For a service. The second returns once MPI has been finalized. */
    offp_channel *(*start_service)(void);
    void (*serve)(void);
    /* So far, in MPI's and Offpath's calls. */
    uint64_t (*ticks_communicating)(void);
    double (*seconds_a_tick)(void);
} offp_job_hooks;

/* The number changes with the types above, so that libraries of two versions do not meet. */
#define OFFP_JOB_HOOKS offp_job_hooks_1
#define OFFP_JOB_HOOKS_NAME "offp_job_hooks_1"
extern const offp_job_hooks OFFP_JOB_HOOKS __attribute__((weak, visibility("default")));

#endif
