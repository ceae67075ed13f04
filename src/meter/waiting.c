#include "meter/waiting.h"

#include <math.h>
#include <stdlib.h>

/* A call this short may as well have spent its time on the wire. */
static const double USUAL_LATENCY = 2e-6;

/* A receive whose sender is always late has no quick call; no network is slower than this. */
static const double WORST_LATENCY = 200e-6, WORST_BANDWIDTH = 100e6;

double offp_waiting_in_cell(const offp_profile_cell *cell, const offp_profile_cell *job)
{
    if (cell->kind == OFFP_CALL_IDLE)
        return cell->seconds;
    if (cell->kind != OFFP_CALL_BLOCKING && cell->kind != OFFP_CALL_COLLECTIVE)
        return 0;
    double bytes = cell->bytes / (double)cell->count, transfer = job->quickest;
    if (job->quickest_bytes > 0)
        transfer *= fmax(bytes / (double)job->quickest_bytes, 1);
    if (cell->kind == OFFP_CALL_BLOCKING)
        transfer = fmin(transfer, WORST_LATENCY + bytes / WORST_BANDWIDTH);
    return fmax(cell->seconds - (double)cell->count * fmax(transfer, USUAL_LATENCY), 0);
}

double offp_waiting_of_rank(const offp_profile *own, const offp_profile *job)
{
    double seconds = 0, waiting = 0;
    for (size_t i = 0; i < own->cells.count; i++) {
        const offp_profile_cell *cell = &own->cells.items[i], *same = NULL;
        if (cell->kind >= OFFP_CALL_FILE)
            continue;
        if (job->cells.count > 0)
            same = bsearch(cell, job->cells.items, job->cells.count, sizeof *cell,
                           offp_profile_cell_compare);
        seconds += cell->seconds;
        waiting += offp_waiting_in_cell(cell, same ? same : cell);
    }
    /* The calls of several threads overlap, and then add up to more than the rank lost. */
    const offp_totals *totals = &own->whole.totals;
    double lost = totals->communicating - totals->file - totals->checkpoint;
    return seconds > 0 ? fmax(lost, 0) * waiting / seconds : 0;
}
