#include "checkpoint.h"

#include <string.h>

static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9U;
    return x ^ x >> 32;
}

/* A sum over the cells, so that it is the same for every split. */
typedef struct {
    const int64_t *size;
    uint64_t sum;
} fingerprint;

static void add_to_fingerprint(const offp_block piece[], void *context)
{
    const offp_block block = *piece;
    const int64_t *size = ((fingerprint *)context)->size;
    uint64_t sum = 0;
    for (int64_t row = 0; row < block.count[0] * block.count[1]; row++) {
        int64_t i = row / block.count[1], j = row % block.count[1];
        int64_t first =
            ((block.start[0] + i) * size[1] + block.start[1] + j) * size[2] + block.start[2];
        const double *u = (const double *)block.origin + i * block.stride[0] + j * block.stride[1];
        for (int64_t k = 0; k < block.count[2]; k++) {
            uint64_t bits;
            memcpy(&bits, &u[k], sizeof bits);
            sum += scramble(bits ^ scramble((uint64_t)(first + k + 1)));
        }
    }
    ((fingerprint *)context)->sum += sum;
}

offp_status heat_checkpoint_resume(heat_checkpoint *self, offp_comm *comm,
                                   const heat_options *options, heat_solver *solver,
                                   heat_convergence *convergence, const char **objection)
{
    fingerprint start = {options->size, 0};
    offp_status status =
        options->init ? heat_solver_visit(solver, HEAT_READ, add_to_fingerprint, &start) : OFFP_OK;
    if (status != OFFP_OK)
        return status;
    MPI_Allreduce(MPI_IN_PLACE, &start.sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    heat_identity own = {options->alpha, options->periodic, options->init ? start.sum | 1 : 0};
    self->identity = own;
    self->saved_step = -1;
    status = offp_ckpt_open(comm, options->checkpoint, MPI_INFO_NULL, &self->ckpt);
    if (status == OFFP_OK)
        status = offp_ckpt_protect_shared(self->ckpt, "problem", &self->identity, sizeof own);
    if (status == OFFP_OK)
        status =
            offp_ckpt_protect_shared(self->ckpt, "convergence", convergence, sizeof *convergence);
    if (status == OFFP_OK)
        status = offp_ckpt_protect_field(self->ckpt, "u", heat_solver_field(solver));
    if (status == OFFP_OK)
        status = offp_ckpt_restore(self->ckpt, &self->saved_step);
    if (status == OFFP_OK && self->saved_step >= 0)
        solver->step = solver->first_step = self->saved_step;
    *objection = self->identity.alpha != own.alpha         ? "another --alpha"
                 : self->identity.periodic != own.periodic ? "another --boundary"
                 : self->identity.start != own.start       ? "other first values"
                                                           : NULL;
    return status;
}

offp_status heat_checkpoint_save(heat_checkpoint *self, const heat_solver *solver)
{
    /* The two fields take turns. */
    offp_status status = offp_ckpt_protect_field(self->ckpt, "u", heat_solver_field(solver));
    if (status == OFFP_OK)
        status = offp_ckpt_save(self->ckpt, solver->step);
    offp_ckpt_last_step(self->ckpt, &self->saved_step);
    return status;
}
