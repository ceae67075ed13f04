/* When to save, and which versions go to the store. Plain arithmetic: the caller tells the time. */
#ifndef OFFP_CKPT_SCHEDULE_H
#define OFFP_CKPT_SCHEDULE_H

#include "base/settings.h"

typedef struct {
    offp_ckpt_settings settings;
    bool has_store, has_tried;  /* the latter to save */
    double deadline;            /* infinite once a save has been made for it */
    double span;                /* from the beginning to the deadline */
    double saved_at, stored_at; /* when the last save ended; the last for the store */
    double save_seconds;
    double drain_seconds;         /* negative until it is measured */
    double asked_at, longest_gap; /* between two questions */
} offp_schedule;

/* `now` is offp_now's, and `epoch` the same moment in seconds since 1970. */
offp_schedule offp_schedule_begin(const offp_ckpt_settings *settings, bool has_store, double now,
                                  double epoch);

/* Notes that the program has asked. `node_bytes` is for a guess at a drain not yet measured. */
bool offp_schedule_nears_limit(offp_schedule *schedule, double now, double node_bytes);

void offp_schedule_note_save(offp_schedule *schedule, double began, double ended, bool for_limit);

bool offp_schedule_interval_is_over(const offp_schedule *schedule, double now);
bool offp_schedule_wants_store(const offp_schedule *schedule, double now);

#endif
