/* Halo exchanges and boundary fills. */
#include "shim.h"

#include <inttypes.h>

int offp_f_halo_init(int n, offp_field *const fields[], int shape, const MPI_Fint *op,
                     MPI_Fint hints, offp_request **request)
{
    MPI_Info info = offp_f_info(hints);
    if (op)
        return (int)offp_halo_scatter_init(n, fields, (offp_shape)shape, offp_f_op(*op), info,
                                           request);
    return (int)offp_halo_gather_init(n, fields, (offp_shape)shape, info, request);
}

static int check_fill_values(const offp_f_field *field, const CFI_cdesc_t *values)
{
    offp_f_array array;
    offp_f_describe(values, &array);
    if (offp_f_check_whole(&array) ||
        offp_f_check_values(field, offp_f_number_of_array(values), (int64_t)values->elem_len))
        return OFFP_F_REFUSED;
    if (array.bytes != field->value_bytes * field->components * 2 * field->ndims)
        return offp_f_refuse("values must have the shape (%d, 2, %d)", field->components,
                             field->ndims);
    return OFFP_OK;
}

int offp_f_halo_fill_init(const offp_f_field *field, const int shape[2], const int fills[],
                          const CFI_cdesc_t *values, offp_request **request)
{
    if (!field->handle)
        return offp_f_refuse("the field has not been created, or has been freed");
    if (shape[0] != 2 || shape[1] != field->ndims)
        return offp_f_refuse("sides must have the shape (2, %d)", field->ndims);
    if (values && check_fill_values(field, values))
        return OFFP_F_REFUSED;

    offp_boundary sides[OFFP_F_AXES][2] = {0};
    for (int i = 0; i < 2 * field->ndims; i++) {
        if (fills[i] < OFFP_FILL_NONE || fills[i] > OFFP_FILL_MIRROR)
            return offp_f_refuse("sides(%d, %d) is no OFFP_FILL_ constant", i % 2 + 1, i / 2 + 1);
        offp_boundary *side = &sides[field->ndims - 1 - i / 2][i % 2];
        side->fill = (offp_fill)fills[i];
        if (values)
            side->value = (char *)values->base_addr + field->value_bytes * field->components * i;
    }
    return (int)offp_halo_fill_init(field->handle, sides, request);
}

/* The library checks this too, but its message would count from 0. */
static int check_list(const int64_t list[], int64_t count, const char *name, int peer,
                      int64_t entries)
{
    for (int64_t i = 0; i < count; i++)
        if (list[i] < 0 || list[i] >= entries)
            return offp_f_refuse("%s has %" PRId64
                                 " for peers(%d), but the entries are 1 to %" PRId64,
                                 name, list[i] + 1, peer + 1, entries);
    return OFFP_OK;
}

static int measure_mesh(const offp_f_array *data, offp_index_desc *desc)
{
    if (offp_f_check_whole(data))
        return OFFP_F_REFUSED;
    int64_t entry_bytes = desc->components * offp_f_extent_of(desc->type);
    if (desc->components < 1 || entry_bytes < 1)
        return offp_f_refuse("an entry needs a datatype with data, and at least 1 component");
    if (data->bytes % entry_bytes != 0)
        return offp_f_refuse("the array's %" PRId64 " bytes are no whole number of entries of "
                             "%" PRId64,
                             data->bytes, entry_bytes);
    desc->entries = data->bytes / entry_bytes;
    for (int p = 0; p < desc->peer_count; p++) {
        const offp_index_peer *peer = &desc->peers[p];
        if (check_list(peer->owned, peer->owned_count, "owned", p, desc->entries) ||
            check_list(peer->ghosts, peer->ghost_count, "ghosts", p, desc->entries))
            return OFFP_F_REFUSED;
    }
    return OFFP_OK;
}

int offp_f_index_init(int verdict, const offp_f_comm *comm, const offp_f_array *data, MPI_Fint type,
                      const int *components, int peer_count, const offp_index_peer peers[],
                      const MPI_Fint *op, MPI_Fint hints, offp_request **request)
{
    offp_index_desc desc = {.size = sizeof desc,
                            .data = data->address,
                            .type = offp_f_type(type),
                            .components = components ? *components : 1,
                            .peer_count = peer_count,
                            .peers = peers};
    if (verdict == OFFP_OK)
        verdict = measure_mesh(data, &desc);
    const offp_index_desc *given = verdict ? NULL : &desc;
    MPI_Info info = offp_f_info(hints);
    offp_status status =
        op ? offp_index_scatter_init(comm->handle, given, offp_f_op(*op), info, request)
           : offp_index_gather_init(comm->handle, given, info, request);
    return offp_f_share_refusal(comm, verdict, status);
}
