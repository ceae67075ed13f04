/* One rank's slots of a history, in the tier or in the store. Each holds a part, as a checkpoint's
 * slot does. There are two more than it keeps: one is being written, and one may be being copied.
 */
#ifndef OFFP_HISTORY_REEL_H
#define OFFP_HISTORY_REEL_H

#include "tier/slot.h"

#include <limits.h>

typedef struct {
    int64_t serial, step; /* 0: it is vacant */
    bool is_foreign;      /* of a run on other ranks */
    bool is_open;
    offp_slot slot;
} offp_frame_slot;

/* Set the first five, and zero the rest. */
typedef struct {
    char directory[PATH_MAX];
    mode_t mode;
    int rank, ranks, keep;
    offp_medium medium;
    offp_frame_slot *slots;
    int count; /* more if an earlier run kept more */
} offp_reel;

/* Learns what earlier runs have left, and changes none of it. Close it even if this fails. */
offp_status offp_reel_open(offp_reel *reel);
void offp_reel_close(offp_reel *reel);

/* Closes the files until they are next needed. */
void offp_reel_rest(offp_reel *reel);

offp_status offp_reel_path(const offp_reel *reel, const offp_frame_slot *slot, char path[PATH_MAX]);

/* NULL if there is none. The second gives the oldest that is newer than `serial`. */
offp_frame_slot *offp_reel_find(const offp_reel *reel, int64_t serial);
offp_frame_slot *offp_reel_after(const offp_reel *reel, int64_t serial);

/* Begins a slot that holds nothing kept, and is not the one with serial `busy`. */
offp_status offp_reel_begin(offp_reel *reel, const offp_slot_header *shape, int64_t busy,
                            offp_frame_slot **taken);

/* Notes that the slot holds that step now, and vacates what that pushes out, but for `busy`. */
void offp_reel_keep(offp_reel *reel, offp_frame_slot *newest, int64_t step, int64_t busy);

/* Removes the files in the directory that a run on more ranks has left. */
void offp_reel_sweep(const offp_reel *reel);

#endif
