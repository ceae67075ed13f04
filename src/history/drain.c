#include "history/drain.h"

#include "base/thread.h"
#include "ckpt/part.h"

static offp_status copy_part(offp_reel *store, offp_part *part)
{
    offp_record *record = &part->record;
    offp_frame_slot *slot;
    OFFP_TRY(offp_reel_begin(store, &record->header, 0, &slot));
    for (int64_t block = 0; block < offp_slot_blocks(&record->header); block++) {
        const char *data;
        offp_cursor from;
        OFFP_TRY(offp_record_view(record, block, &data));
        offp_cursor_begin_flat(&from, data, offp_slot_block_bytes(&record->header, block));
        OFFP_TRY(offp_slot_put(&slot->slot, block, &from));
    }
    OFFP_TRY(offp_slot_commit(&slot->slot, record->note));
    offp_reel_keep(store, slot, part->tag.step, 0);
    return OFFP_OK;
}

static offp_status copy(offp_history_drain *drain)
{
    offp_part part;
    offp_status status = offp_part_open(&part, drain->source);
    if (status == OFFP_OK)
        status = copy_part(&drain->store, &part);
    offp_part_close(&part);
    offp_reel_rest(&drain->store);
    return status;
}

static void copy_behind(void *argument)
{
    offp_history_drain *drain = argument;
    offp_status status = copy(drain);
    if (status != OFFP_OK && drain->failure.status == OFFP_OK)
        offp_warn("a step of the history has not reached the store: %s", offp_last_cause());
    offp_error_keep(&drain->failure, status);
    drain->busy = 0;
}

static void join(offp_history_drain *drain)
{
    if (drain->has_thread)
        pthread_join(drain->thread, NULL);
    drain->has_thread = false;
}

/* A step that is skipped is copied at the end, if it is still kept then. */
void offp_history_drain_start(offp_history_drain *drain, const offp_reel *tier,
                              const offp_frame_slot *slot)
{
    join(drain);
    drain->busy = slot->serial;
    drain->has_thread =
        offp_reel_path(tier, slot, drain->source) == OFFP_OK &&
        offp_thread_start("offpath-history", copy_behind, drain, &drain->thread) == OFFP_OK;
    if (!drain->has_thread)
        drain->busy = 0;
}

offp_status offp_history_drain_finish(offp_history_drain *drain, const offp_reel *tier)
{
    join(drain);
    for (const offp_frame_slot *slot = offp_reel_after(tier, 0); slot;
         slot = offp_reel_after(tier, slot->serial)) {
        if (slot->is_foreign || offp_reel_find(&drain->store, slot->serial))
            continue;
        OFFP_TRY(offp_reel_path(tier, slot, drain->source));
        OFFP_TRY(copy(drain));
    }
    return OFFP_OK;
}
