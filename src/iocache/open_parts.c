/* Opening a file of the tiers' file system: which node has which of its parts. */
#include "base/error.h"
#include "base/numbers.h"
#include "comm/runtime.h"
#include "iocache/file.h"
#include "tier/lock.h"
#include "tier/place.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char OPEN[] = "MPI_File_open";

static offp_status search_tier(void *context, const char *tier)
{
    offp_mpi_file *file = context;
    char directory[PATH_MAX];
    OFFP_TRY(offp_mpi_file_directory(tier, directory));
    return offp_file_parts_find(directory, file->path, &file->holding.parts);
}

/* Collective. No rank changes a part while another still looks. */
static offp_status look(offp_mpi_file *file, offp_status status)
{
    OFFP_TRY(offp_mpi_file_agree(file, OPEN, 0, status));
    offp_file_parts_close(&file->holding.parts);
    status = file->searches_machine
                 ? offp_tier_visit(file->comm.settings.tier, search_tier, file)
                 : offp_file_parts_find(file->directory, file->path, &file->holding.parts);
    return offp_mpi_file_agree(file, OPEN, 0, status);
}

typedef struct {
    uint64_t deleted, id; /* 0: none */
    bool is_one_file;
    int parts;
    int64_t block_bytes;
} finding;

static offp_status survey(offp_mpi_file *file, finding *found)
{
    enum { DELETED, ID, NOT_ID, PARTS, BLOCK, COUNT };
    uint64_t most[COUNT] = {0};
    for (size_t i = 0; i < file->holding.parts.count; i++) {
        const offp_file_part_header *header = &file->holding.parts.items[i].header;
        const uint64_t own[] = {header->is_deleted ? header->id : 0, header->id,
                                INT64_MAX - header->id, (uint64_t)header->parts,
                                (uint64_t)header->block_bytes};
        for (int j = 0; j < COUNT; j++)
            most[j] = own[j] > most[j] ? own[j] : most[j];
    }
    OFFP_TRY(
        OFFP_MPI(MPI_Allreduce, MPI_IN_PLACE, most, COUNT, MPI_INT64_T, MPI_MAX, file->comm.mpi));
    *found = (finding){most[DELETED], most[ID], most[ID] == INT64_MAX - most[NOT_ID],
                       (int)most[PARTS], (int64_t)most[BLOCK]};
    return OFFP_OK;
}

/* Collective. Also finishes a deletion that one node has begun. */
static offp_status find(offp_mpi_file *file, finding *found)
{
    OFFP_TRY(look(file, OFFP_OK));
    OFFP_TRY(survey(file, found));
    while (found->deleted) {
        OFFP_TRY(look(file, offp_file_parts_remove(&file->holding.parts, found->deleted)));
        OFFP_TRY(survey(file, found));
    }
    return OFFP_OK;
}

static offp_status create(offp_mpi_file *file)
{
    offp_file_part_header shape = {.id = offp_lock_new_job() >> 1 | 1,
                                   .block_bytes = file->block_bytes,
                                   .index = file->node,
                                   .parts = file->nodes};
    memcpy(shape.path, file->path, sizeof shape.path);
    char *hosts = calloc((size_t)file->nodes, OFFP_HOST_BYTES);
    if (hosts && file->leads)
        gethostname(hosts + (size_t)file->node * OFFP_HOST_BYTES, OFFP_HOST_BYTES - 1);
    offp_status status = offp_mpi_file_agree(file, OPEN, 0, hosts ? OFFP_OK : OFFP_FAIL_NOMEM());
    if (status == OFFP_OK)
        status = OFFP_MPI(MPI_Bcast, &shape.id, 1, MPI_UINT64_T, 0, file->comm.mpi);
    if (status == OFFP_OK)
        status = OFFP_MPI(MPI_Allreduce, MPI_IN_PLACE, hosts, file->nodes * OFFP_HOST_BYTES,
                          MPI_BYTE, MPI_BOR, file->comm.mpi);
    if (status == OFFP_OK)
        status =
            offp_mpi_file_agree(file, OPEN, 0,
                                file->leads ? offp_file_parts_create(file->directory, shape, hosts,
                                                                     &file->holding.parts)
                                            : OFFP_OK);
    free(hosts);
    offp_error error = {0};
    offp_error_keep(&error, status);
    if (status != OFFP_OK)
        offp_file_parts_remove(&file->holding.parts, shape.id);
    return offp_error_raise(&error);
}

/* A part that several nodes see goes to the one with its number, or else to the first. */
static offp_status find_homes(offp_mpi_file *file)
{
    enum { ITS_OWN = -1, NOWHERE = INT_MAX };
    offp_file_parts *parts = &file->holding.parts;
    int *homes = file->homes = malloc((size_t)file->parts * sizeof *homes);
    OFFP_TRY(offp_mpi_file_agree(file, OPEN, 0, homes ? OFFP_OK : OFFP_FAIL_NOMEM()));
    for (int index = 0; index < file->parts; index++)
        homes[index] = NOWHERE;
    for (size_t i = 0; i < parts->count; i++)
        homes[parts->items[i].header.index] =
            parts->items[i].header.index == file->node ? ITS_OWN : file->node;
    OFFP_TRY(OFFP_MPI(MPI_Allreduce, MPI_IN_PLACE, homes, file->parts, MPI_INT, MPI_MIN,
                      file->comm.mpi));
    offp_status status = OFFP_OK;
    for (int index = file->parts - 1; index >= 0; index--) {
        char host[OFFP_HOST_BYTES];
        homes[index] = homes[index] == ITS_OWN ? index : homes[index];
        if (homes[index] != NOWHERE || parts->count == 0)
            continue;
        offp_file_part_host(parts->items, index, host);
        status = OFFP_FAIL(
            OFFP_ERR_CORRUPT,
            "%s lies on %d nodes, and node %d (%s) is not among these ranks' or has lost its part",
            file->path, file->parts, index, host);
    }
    for (size_t i = parts->count; i-- > 0;) {
        if (homes[parts->items[i].header.index] != file->node) {
            close(parts->items[i].descriptor);
            parts->items[i] = parts->items[--parts->count];
        }
    }
    return offp_mpi_file_agree(file, OPEN, 0, status);
}

offp_status offp_mpi_file_attach_parts(offp_mpi_file *file, bool *is_elsewhere)
{
    finding found;
    OFFP_TRY(find(file, &found));
    if ((*is_elsewhere = !found.id && !(file->amode & MPI_MODE_CREATE)))
        return OFFP_OK;
    offp_status status = found.id ? OFFP_ERR_STATE : create(file);
    if (status == OFFP_ERR_STATE && file->amode & MPI_MODE_CREATE && file->amode & MPI_MODE_EXCL)
        return OFFP_REFUSE(MPI_ERR_FILE_EXISTS, "%s exists", file->path);
    OFFP_TRY(status == OFFP_ERR_STATE ? OFFP_OK : status);
    if (status == OFFP_OK && file->comm.rank == 0 && !file->searches_machine &&
        access(file->path, F_OK) == 0)
        offp_warn("%s is now a new file in the tier, which hides the one on the file system",
                  file->path);
    OFFP_TRY(found.id ? OFFP_OK : find(file, &found));
    if (!found.id || !found.is_one_file)
        return OFFP_FAIL(
            OFFP_ERR_CORRUPT,
            "the nodes have different files called %s; create a file on all the ranks that use it",
            file->path);
    file->parts = found.parts;
    file->block_bytes = found.block_bytes;
    OFFP_TRY(find_homes(file));
    return offp_mpi_file_connect(file);
}
