/* The communicator's insides. */
#ifndef OFFP_COMM_COMM_H
#define OFFP_COMM_COMM_H

#include "base/settings.h"
#include "comm/mailbox.h"
#include "comm/node.h"
#include "comm/placement.h"
#include "fabric/fabric.h"

#include <offpath/comm.h>

struct offp_comm {
    MPI_Comm mpi;
    int rank, size;
    offp_settings settings;
    offp_node_peers node;
    offp_placement placement;
    offp_fabric *fabric; /* NULL unless all ranks have one, of the same provider */
    offp_mailbox mailbox;
    atomic_int users;    /* requests, grids, checkpoints and histories */
    int64_t collectives; /* collective set-ups so far; keeps their messages apart */
    bool broken;         /* an agreement timed out, and is still pending inside MPI */

    /* The layer above keeps its matching state here. */
    void *matcher;
    void (*free_matcher)(void *matcher);
};

#endif
