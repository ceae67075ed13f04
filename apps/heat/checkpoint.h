/* Saving a heat run, and going on with it. */
#ifndef HEAT_CHECKPOINT_H
#define HEAT_CHECKPOINT_H

#include "solver.h"

/* How near the run is to its tolerance. */
typedef struct {
    double change;      /* at the last test; negative before */
    double best_change; /* at best_step, when it last fell noticeably */
    int64_t best_step;
} heat_convergence;

/* What makes it the same run; without padding, as shared data must be. */
typedef struct {
    double alpha;
    int64_t periodic;
    uint64_t start; /* a fingerprint of the first values from a file; 0 for the waves */
} heat_identity;

/* Zero-initialise. */
typedef struct {
    offp_ckpt *ckpt;
    heat_identity identity;
    int64_t saved_step; /* -1: none */
} heat_checkpoint;

/* All are collective. The solver holds the run's first values. If the checkpoint has a version, it
 * replaces them and the convergence; `objection` is then NULL, or says why it is another run's. */
offp_status heat_checkpoint_resume(heat_checkpoint *self, offp_comm *comm,
                                   const heat_options *options, heat_solver *solver,
                                   heat_convergence *convergence, const char **objection);

offp_status heat_checkpoint_save(heat_checkpoint *self, const heat_solver *solver);

#endif
