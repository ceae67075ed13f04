/* Whether a checkpoint is due. Each rank has its own clock and signals; the most urgent one wins.
 */
#include "base/clock.h"
#include "base/thread.h"
#include "base/timing.h"
#include "ckpt/background.h"
#include "ckpt/signals.h"

#include <math.h>

/* Of the time between two questions, this much may go to the redundancy. */
static const double REDUNDANCY_SHARE = 0.1;

static offp_ckpt_reason own_reason(offp_ckpt *ckpt, double now, unsigned signals)
{
    double node_bytes = (double)ckpt->bindings.data_bytes * offp_ckpt_node_ranks(ckpt);
    if (offp_schedule_nears_limit(&ckpt->schedule, now, node_bytes))
        return OFFP_CKPT_TIME_LIMIT;
    if (signals != ckpt->signals_heeded)
        return OFFP_CKPT_SIGNAL;
    return offp_schedule_interval_is_over(&ckpt->schedule, now) ? OFFP_CKPT_INTERVAL
                                                                : OFFP_CKPT_NOT_DUE;
}

/* Where no thread may do it, the redundancy would otherwise wait for the next save. */
static offp_status lend_a_hand(offp_ckpt *ckpt, double gap)
{
    if (!ckpt->redundancy || !offp_redundancy_is_running(ckpt->redundancy))
        return OFFP_OK;
    offp_visit visit;
    bool timed = offp_timing_begin(&visit, "offp_ckpt_due (redundancy)", OFFP_CALL_CHECKPOINT);
    double seconds = offp_threads_may_call_mpi() ? 0 : fmax(REDUNDANCY_SHARE * gap, 0);
    offp_status status = offp_redundancy_advance(ckpt->redundancy, seconds);
    if (timed)
        offp_timing_end(&visit, 0);
    return status;
}

offp_status offp_ckpt_due(offp_ckpt *ckpt, offp_ckpt_reason *reason)
{
    if (reason)
        *reason = OFFP_CKPT_NOT_DUE;
    OFFP_TRY(offp_ckpt_check_usable(ckpt, __func__));
    double now = offp_now(), gap = now - ckpt->schedule.asked_at;
    unsigned signals = offp_signal_count(ckpt->settings.ckpt.signal);
    offp_fact own = {"", offp_max(ckpt->due, own_reason(ckpt, now, signals)), OFFP_TALLY};
    offp_spread found;
    offp_status status =
        reason ? OFFP_OK : OFFP_FAIL(OFFP_ERR_ARG, "offp_ckpt_due has nowhere to put its answer");
    OFFP_TRY(offp_background_confer(ckpt, __func__, status, 1, &own, &found));
    ckpt->due = (offp_ckpt_reason)found.most;
    ckpt->signals_heeded = signals;
    if (reason)
        *reason = ckpt->due;
    OFFP_TRY(offp_background_report(ckpt, __func__, ""));
    return lend_a_hand(ckpt, gap);
}
