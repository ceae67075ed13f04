/* The checkpoint calls that take an MPI handle or an array. */
#include "shim.h"

int offp_f_ckpt_open(offp_comm *comm, const char *name, MPI_Fint hints, offp_ckpt **ckpt)
{
    return (int)offp_ckpt_open(comm, name, offp_f_info(hints), ckpt);
}

int offp_f_ckpt_protect(offp_ckpt *ckpt, const char *label, const offp_f_array *data, bool shared,
                        bool plain)
{
    if (offp_f_check_whole(data))
        return OFFP_F_REFUSED;
    /* A descriptor does not tell what its type is made of. */
    if (data->is_derived && !plain)
        return offp_f_refuse(
            "\"%s\" is of a derived type, whose allocatable or pointer components "
            "would not be saved; protect each component, or pass holds=OFFP_NO_POINTERS if "
            "it has none",
            label);
    return (int)(shared ? offp_ckpt_protect_shared : offp_ckpt_protect)(ckpt, label, data->address,
                                                                        (size_t)data->bytes);
}
