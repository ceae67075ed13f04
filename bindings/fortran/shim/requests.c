/* Communicators, messages and collectives. */
#include "shim.h"

int offp_f_comm_create(MPI_Fint mpi, offp_f_comm *comm)
{
    MPI_Comm converted = offp_f_mpi_is_running() ? MPI_Comm_f2c(mpi) : MPI_COMM_NULL;
    offp_status status = offp_comm_create(converted ? converted : MPI_COMM_NULL, &comm->handle);
    if (status == OFFP_OK) {
        MPI_Comm_rank(converted, &comm->rank);
        MPI_Comm_size(converted, &comm->size);
    }
    return (int)status;
}

/* The library's three arguments for a buffer. After a refusal the count makes the call fail. */
#define OPERAND(buffer, verdict)                                                                   \
    offp_f_address_of(buffer), (verdict) ? -1 : (buffer)->count, offp_f_type((buffer)->type)

static int check_message(const offp_f_buffer *buffer, int peer, const char *role)
{
    if (buffer->array.form == OFFP_F_IN_PLACE)
        return offp_f_refuse("MPI_IN_PLACE cannot stand for the %s buffer here", role);
    return peer == MPI_PROC_NULL ? OFFP_OK : offp_f_check_buffer(buffer, 1, role);
}

int offp_f_send_init(const offp_f_buffer *buffer, int peer, int tag, const offp_f_comm *comm,
                     offp_request **request)
{
    if (check_message(buffer, peer, "send"))
        return OFFP_F_REFUSED;
    return (int)offp_send_init(OPERAND(buffer, OFFP_OK), peer, tag, comm->handle, request);
}

int offp_f_rsend_init(const offp_f_buffer *buffer, int peer, int tag, const offp_f_comm *comm,
                      offp_request **request)
{
    if (check_message(buffer, peer, "send"))
        return OFFP_F_REFUSED;
    return (int)offp_rsend_init(OPERAND(buffer, OFFP_OK), peer, tag, comm->handle, request);
}

int offp_f_recv_init(const offp_f_buffer *buffer, int peer, int tag, const offp_f_comm *comm,
                     offp_request **request)
{
    if (check_message(buffer, peer, "receive"))
        return OFFP_F_REFUSED;
    return (int)offp_recv_init(OPERAND(buffer, OFFP_OK), peer, tag, comm->handle, request);
}

/* A buffer of no blocks is one that MPI ignores on this rank. */
static int check_both(const offp_f_buffer *send, int send_blocks, const offp_f_buffer *receive,
                      int receive_blocks)
{
    if (send_blocks > 0 && offp_f_check_buffer(send, send_blocks, "send"))
        return OFFP_F_REFUSED;
    return receive_blocks > 0 ? offp_f_check_buffer(receive, receive_blocks, "receive") : OFFP_OK;
}

int offp_f_bcast_init(const offp_f_buffer *buffer, int root, const offp_f_comm *comm,
                      offp_request **request)
{
    int verdict = offp_f_check_buffer(buffer, 1, comm->rank == root ? "send" : "receive");
    offp_status status = offp_bcast_init(OPERAND(buffer, verdict), root, comm->handle, request);
    return offp_f_share_refusal(comm, verdict, status);
}

int offp_f_reduce_init(const offp_f_buffer *send, const offp_f_buffer *receive, MPI_Fint op,
                       int root, const offp_f_comm *comm, offp_request **request)
{
    int verdict = check_both(send, 1, receive, comm->rank == root);
    offp_status status = offp_reduce_init(offp_f_address_of(send), OPERAND(receive, verdict),
                                          offp_f_op(op), root, comm->handle, request);
    return offp_f_share_refusal(comm, verdict, status);
}

int offp_f_allreduce_init(const offp_f_buffer *send, const offp_f_buffer *receive, MPI_Fint op,
                          const offp_f_comm *comm, offp_request **request)
{
    int verdict = check_both(send, 1, receive, 1);
    offp_status status = offp_allreduce_init(offp_f_address_of(send), OPERAND(receive, verdict),
                                             offp_f_op(op), comm->handle, request);
    return offp_f_share_refusal(comm, verdict, status);
}

int offp_f_gather_init(const offp_f_buffer *send, const offp_f_buffer *receive, int root,
                       const offp_f_comm *comm, offp_request **request)
{
    int verdict = check_both(send, 1, receive, comm->rank == root ? comm->size : 0);
    offp_status status = offp_gather_init(OPERAND(send, verdict), OPERAND(receive, verdict), root,
                                          comm->handle, request);
    return offp_f_share_refusal(comm, verdict, status);
}

int offp_f_scatter_init(const offp_f_buffer *send, const offp_f_buffer *receive, int root,
                        const offp_f_comm *comm, offp_request **request)
{
    int verdict = check_both(send, comm->rank == root ? comm->size : 0, receive, 1);
    offp_status status = offp_scatter_init(OPERAND(send, verdict), OPERAND(receive, verdict), root,
                                           comm->handle, request);
    return offp_f_share_refusal(comm, verdict, status);
}

int offp_f_allgather_init(const offp_f_buffer *send, const offp_f_buffer *receive,
                          const offp_f_comm *comm, offp_request **request)
{
    int verdict = check_both(send, 1, receive, comm->size);
    offp_status status = offp_allgather_init(OPERAND(send, verdict), OPERAND(receive, verdict),
                                             comm->handle, request);
    return offp_f_share_refusal(comm, verdict, status);
}

int offp_f_alltoall_init(const offp_f_buffer *send, const offp_f_buffer *receive,
                         const offp_f_comm *comm, offp_request **request)
{
    int verdict = check_both(send, comm->size, receive, comm->size);
    offp_status status = offp_alltoall_init(OPERAND(send, verdict), OPERAND(receive, verdict),
                                            comm->handle, request);
    return offp_f_share_refusal(comm, verdict, status);
}
