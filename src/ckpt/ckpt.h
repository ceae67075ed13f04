/* The checkpoint's insides. What is not marked as a rank's own is the same on all ranks. */
#ifndef OFFP_CKPT_CKPT_H
#define OFFP_CKPT_CKPT_H

#include "ckpt/bindings.h"
#include "ckpt/drain.h"
#include "ckpt/names.h"
#include "ckpt/redundancy.h"
#include "ckpt/schedule.h"
#include "comm/agree.h"

#include <offpath/ckpt.h>

typedef struct {
    char *path;
    int lock;
} offp_held_directory;

/* A version on its way to the store. */
typedef struct {
    int64_t ticket;
    offp_stored version;
} offp_shipment;

/* The oldest that some rank has not finished, and the newest. Those between are called off, so a
 * slow store gets fewer versions, but whole ones. */
enum { OFFP_SHIPMENTS = 2 };

struct offp_ckpt {
    offp_comm *comm;
    MPI_Comm mpi; /* for messages */
    char name[OFFP_CKPT_NAME_MAX + 1];
    offp_settings settings; /* without its texts */
    uint64_t job;
    char store[PATH_MAX]; /* the checkpoint's directory there; empty: none */
    offp_ring ring;

    /* This rank's own. */
    OFFP_ARRAY(offp_held_directory)
    tiers; /* its node's, then any of nodes that are not in the job */
    int store_lock;
    int reminder_key; /* of an attribute of MPI_COMM_SELF; invalid once the closing has begun */
    offp_bindings bindings;
    offp_shelf shelf;
    offp_spares spares;
    offp_redundancy *redundancy; /* NULL: none */
    offp_drain *drain;           /* NULL: no store */
    offp_schedule schedule;
    unsigned signals_heeded;
    bool is_marked; /* durably, as saved */

    /* Versions, by their serials. */
    int64_t next_serial, pruned;
    OFFP_ARRAY(int64_t) kept; /* the most valuable first; has room for one more than are kept */
    int64_t secured;          /* the last with all its redundancy; it stays, whatever is kept */
    int64_t given_up;         /* the last that had to go all the same, from a full tier */
    /* Until one is known to be: earlier jobs' versions with parities, which may be incomplete. */
    OFFP_ARRAY(int64_t) fallbacks;
    offp_stored newest; /* that this job has saved or restored; serial 0: none */
    bool newest_is_stored;
    offp_shipment shipments[OFFP_SHIPMENTS];
    int shipment_count;
    int64_t last_ticket;
    offp_store_rule rule;
    bool has_trouble; /* some rank has a failure from the background to report */
    offp_ckpt_reason due;
};

/* Collective. An agreement within the checkpoint's time-out. */
static inline offp_status offp_ckpt_agree(offp_ckpt *ckpt, const char *call, offp_status status)
{
    return offp_agree_to(ckpt->comm, &(offp_motion){.call = call, .limits = &ckpt->settings},
                         status);
}

/* What every collective call checks first. */
offp_status offp_ckpt_check_usable(const offp_ckpt *ckpt, const char *call);

static inline int offp_ckpt_node_ranks(const offp_ckpt *ckpt)
{
    return ckpt->ring.first[ckpt->ring.node + 1] - ckpt->ring.first[ckpt->ring.node];
}

#endif
