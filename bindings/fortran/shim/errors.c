/* The module's last message, which is the library's or the shim's own. */
#include "shim.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[1024];

int offp_f_refuse(const char *format, ...)
{
    int rank, used = 0;
    if (offp_f_mpi_is_running() && MPI_Comm_rank(MPI_COMM_WORLD, &rank) == MPI_SUCCESS)
        used = snprintf(message, sizeof message, "rank %d: ", rank);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - (size_t)used, format, arguments);
    va_end(arguments);
    return OFFP_F_REFUSED;
}

int offp_f_refuse_text(const char *text)
{
    return offp_f_refuse("%s", text);
}

static bool run_once(offp_request *request)
{
    offp_queue *queue = NULL;
    bool ran = offp_queue_create("inline", NULL, &queue) == OFFP_OK &&
               offp_enqueue_start(queue, 1, &request) == OFFP_OK &&
               offp_enqueue_wait(queue, 1, &request) == OFFP_OK;
    ran = queue && offp_queue_wait(queue) == OFFP_OK && ran;
    offp_request_free(request);
    offp_queue_free(queue);
    return ran;
}

/* The library's collectives, unlike MPI's, keep its requests moving and heed its time-out. */
int offp_f_share_refusal(const offp_f_comm *comm, int verdict, offp_status status)
{
    if (status != OFFP_ERR_ARG || !comm->handle)
        return (int)status;
    int own = verdict == OFFP_F_REFUSED ? comm->rank : comm->size, first = own;
    offp_request *request;
    if (offp_allreduce_init(&own, &first, 1, MPI_INT, MPI_MIN, comm->handle, &request) == OFFP_OK &&
        run_once(request) && first < comm->size &&
        offp_bcast_init(message, sizeof message, MPI_CHAR, first, comm->handle, &request) ==
            OFFP_OK &&
        run_once(request))
        return OFFP_F_REFUSED;
    return (int)status;
}

int offp_f_note_failure(int code)
{
    if (code == OFFP_F_REFUSED)
        return OFFP_ERR_ARG;
    snprintf(message, sizeof message, "%s", offp_last_error());
    return code;
}

const char *offp_f_last_error(void)
{
    return message;
}

void offp_f_abort(void)
{
    if (offp_f_mpi_is_running())
        MPI_Abort(MPI_COMM_WORLD, 1);
}
