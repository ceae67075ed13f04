/* The checkpoint calls that take an MPI handle or an array. */
#include "shim.h"

int offp_f_ckpt_open(offp_comm *comm, const char *name, MPI_Fint hints, offp_ckpt **ckpt)
{
    return (int)offp_ckpt_open(comm, name, offp_f_info(hints), ckpt);
}

int offp_f_ckpt_protect(offp_ckpt *ckpt, const char *label, const offp_f_array *data, bool shared)
{
    if (offp_f_check_whole(data))
        return OFFP_F_REFUSED;
    return (int)(shared ? offp_ckpt_protect_shared : offp_ckpt_protect)(ckpt, label, data->address,
                                                                        (size_t)data->bytes);
}
