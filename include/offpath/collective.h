/* Collective operations as requests. */
#ifndef OFFPATH_COLLECTIVE_H
#define OFFPATH_COLLECTIVE_H

#include <offpath/request.h>

OFFP_BEGIN_DECLS

/* Collective, blocks; the request is already matched. The arguments are MPI_Allreduce's,
 * MPI_IN_PLACE included. Every rank gets the same bits, and gets them in every run on that many
 * ranks. A user-defined op must outlive the request.
 * Fails with OFFP_ERR_MISMATCH if the ranks disagree on size or op, and with OFFP_ERR_ARG if the op
 * is not defined for the type. */
OFFP_API offp_status offp_allreduce_init(const void *send, void *receive, MPI_Count count,
                                         MPI_Datatype type, MPI_Op op, offp_comm *comm,
                                         offp_request **request);

OFFP_END_DECLS

#endif
