#include "history/reel.h"

#include "base/directory.h"
#include "base/error.h"
#include "ckpt/part.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static offp_frame_slot *end_of(const offp_reel *reel)
{
    return reel->slots ? reel->slots + reel->count : NULL;
}

static offp_status path_of(const offp_reel *reel, ptrdiff_t index, char path[PATH_MAX])
{
    return offp_path_print(path, "%s/%d.%td.slot", reel->directory, reel->rank, index);
}

offp_status offp_reel_path(const offp_reel *reel, const offp_frame_slot *slot, char path[PATH_MAX])
{
    return path_of(reel, slot - reel->slots, path);
}

offp_status offp_reel_open(offp_reel *reel)
{
    char path[PATH_MAX];
    for (reel->count = reel->keep + 2;; reel->count++) {
        OFFP_TRY(path_of(reel, reel->count, path));
        if (access(path, F_OK) != 0)
            break;
    }
    if (!(reel->slots = calloc((size_t)reel->count, sizeof *reel->slots)))
        return OFFP_FAIL_NOMEM();
    for (offp_frame_slot *slot = reel->slots; slot != end_of(reel); slot++) {
        offp_part part;
        OFFP_TRY(offp_reel_path(reel, slot, path));
        offp_status status = offp_part_open(&part, path);
        if (status == OFFP_OK)
            *slot = (offp_frame_slot){part.record.header.serial, part.tag.step,
                                      .is_foreign = part.tag.ranks != reel->ranks};
        offp_part_close(&part);
        if (status == OFFP_ERR_UNSUPPORTED)
            return status;
    }
    return offp_medium_probe(reel->directory, &reel->medium);
}

void offp_reel_rest(offp_reel *reel)
{
    for (offp_frame_slot *slot = reel->slots; slot != end_of(reel); slot++) {
        if (slot->is_open)
            offp_slot_close(&slot->slot);
        slot->is_open = false;
    }
}

void offp_reel_close(offp_reel *reel)
{
    offp_reel_rest(reel);
    free(reel->slots);
    reel->slots = NULL;
}

offp_frame_slot *offp_reel_after(const offp_reel *reel, int64_t serial)
{
    offp_frame_slot *oldest = NULL;
    for (offp_frame_slot *slot = reel->slots; slot != end_of(reel); slot++)
        if (slot->serial > serial && (!oldest || slot->serial < oldest->serial))
            oldest = slot;
    return oldest;
}

offp_frame_slot *offp_reel_find(const offp_reel *reel, int64_t serial)
{
    offp_frame_slot *slot = offp_reel_after(reel, serial - 1);
    return slot && slot->serial == serial ? slot : NULL;
}

static offp_status open_slot(const offp_reel *reel, offp_frame_slot *slot)
{
    char path[PATH_MAX];
    if (slot->is_open && offp_tier_file_is_in_place(&slot->slot.file))
        return OFFP_OK;
    if (slot->is_open)
        offp_slot_close(&slot->slot);
    slot->is_open = false;
    OFFP_TRY(offp_reel_path(reel, slot, path));
    offp_status status = offp_slot_open(&slot->slot, &reel->medium, path, reel->mode);
    slot->is_open = status == OFFP_OK;
    if (!slot->is_open)
        offp_slot_close(&slot->slot);
    return status;
}

/* The first vacant one, so that the last file is made only if a copy holds another. */
offp_status offp_reel_begin(offp_reel *reel, const offp_slot_header *shape, int64_t busy,
                            offp_frame_slot **taken)
{
    if (!(*taken = reel->slots))
        return OFFP_FAIL(OFFP_ERR_STATE, "the history is not open");
    for (offp_frame_slot *slot = reel->slots; slot != end_of(reel); slot++)
        if ((busy > 0 && (*taken)->serial == busy) ||
            (slot->serial < (*taken)->serial && (busy == 0 || slot->serial != busy)))
            *taken = slot;
    OFFP_TRY(open_slot(reel, *taken));
    OFFP_TRY(offp_slot_begin(&(*taken)->slot, shape));
    (*taken)->serial = 0;
    return OFFP_OK;
}

/* If that fails, the history is only longer than it should be. */
static void vacate(const offp_reel *reel, offp_frame_slot *slot)
{
    if (open_slot(reel, slot) == OFFP_OK)
        offp_slot_vacate(&slot->slot);
    slot->serial = 0;
}

/* The first two vacant slots are the ones that get used. The others stay as empty files, so that
 * the numbers have no gap. */
static void shed_surplus(offp_reel *reel)
{
    int vacant = 0;
    for (offp_frame_slot *slot = reel->slots; slot != end_of(reel); slot++) {
        if (slot->serial > 0 || ++vacant <= 2 || !slot->is_open)
            continue;
        offp_tier_file_extend(&slot->slot.file, 0);
        offp_slot_close(&slot->slot);
        slot->is_open = false;
    }
}

void offp_reel_keep(offp_reel *reel, offp_frame_slot *newest, int64_t step, int64_t busy)
{
    newest->serial = newest->slot.header.serial;
    newest->step = step;
    newest->is_foreign = false;
    int held = 0;
    for (offp_frame_slot *slot = reel->slots; slot != end_of(reel); slot++) {
        bool is_overtaken =
            slot->is_foreign || (slot->serial < newest->serial && slot->step >= step);
        if (slot->serial > 0 && slot->serial != busy && is_overtaken)
            vacate(reel, slot);
        held += slot->serial > 0;
    }
    for (int64_t serial = 0; held > reel->keep; held--) {
        offp_frame_slot *oldest = offp_reel_after(reel, serial);
        serial = oldest->serial;
        if (serial != busy)
            vacate(reel, oldest);
    }
    shed_surplus(reel);
}

static offp_status remove_if_stray(void *context, const char *name)
{
    const offp_reel *reel = context;
    char path[PATH_MAX];
    int rank, index, length = 0;
    sscanf(name, "%9d.%9d.slot%n", &rank, &index, &length);
    if (length > 0 && !name[length] && rank >= reel->ranks &&
        offp_path_print(path, "%s/%s", reel->directory, name) == OFFP_OK)
        unlink(path);
    return OFFP_OK;
}

void offp_reel_sweep(const offp_reel *reel)
{
    offp_directory_visit(reel->directory, remove_if_stray, (void *)reel);
}
