/* Allreduce by recursive doubling. Operands keep the order of their ranks, so an op need not
 * commute, and both partners of a round compute the same bits. */
#include "base/numbers.h"
#include "comm/datatype.h"
#include "comm/number.h"
#include "comm/operation.h"
#include "comm/runtime.h"
#include "queue/plan.h"

#include <offpath/collective.h>
#include <stdalign.h>
#include <stdlib.h>

typedef struct {
    offp_request *request;
    int64_t count;
    MPI_Datatype type;
    MPI_Op op;
    offp_type_info info;
    offp_operation operation;
    /* Two arrays of the type, as an op expects them: the result so far, and a partner's. */
    char *mine, *theirs;
} reduction;

static offp_layout elements_at(const reduction *plan, const void *buffer)
{
    offp_layout layout;
    offp_plan_note(plan->request, offp_type_flatten(buffer, plan->count, plan->type, &layout));
    return layout;
}

static char *new_array(const reduction *plan)
{
    int64_t reach = offp_saturating_mul(plan->count - 1, llabs(plan->info.extent));
    int64_t element = offp_max(plan->info.true_extent, plan->info.extent);
    int64_t alignment = alignof(max_align_t);
    char *memory =
        offp_plan_scratch(plan->request, offp_min(reach, INT64_MAX / 2) + element + alignment);
    if (!memory)
        return NULL;
    int64_t lowest = plan->info.true_low - (plan->info.extent < 0 ? reach : 0);
    return offp_address_at(offp_offset_of(memory) + offp_round_up(-lowest, alignment));
}

static void send_mine(const reduction *plan, int peer)
{
    offp_layout data = elements_at(plan, plan->mine);
    offp_plan_send(plan->request, &data, peer, 0, OFFP_STANDARD_SEND);
}

static void receive_into(const reduction *plan, char *array, int peer)
{
    offp_layout data = elements_at(plan, array);
    offp_plan_receive(plan->request, &data, peer, 0);
}

/* An op leaves its result in the operand of the higher rank. */
static void combine(reduction *plan, bool mine_is_lower)
{
    char *lower = mine_is_lower ? plan->mine : plan->theirs;
    char *higher = mine_is_lower ? plan->theirs : plan->mine;
    if (plan->operation.user_defined) {
        offp_plan_user_reduction(plan->request,
                                 (offp_user_reduction){higher, lower, plan->count,
                                                       plan->info.extent, plan->type, plan->op});
    } else {
        offp_layout into = offp_layout_of(higher, plan->count * plan->info.extent);
        offp_layout from = offp_layout_of(lower, plan->count * plan->info.extent);
        offp_plan_move(plan->request, &into, &from, plan->operation.combine);
    }
    plan->mine = higher;
    plan->theirs = lower;
}

/* Ranks beyond a power of two: the first ones pair up, and each even one sits the rounds out. */
static void plan_rounds(reduction *plan, int rank, int size)
{
    int players = 1;
    while (players <= size / 2)
        players *= 2;
    int pairs = size - players;
    bool paired = rank < 2 * pairs;
    if (paired && rank % 2 == 0) {
        receive_into(plan, plan->theirs, rank + 1);
        send_mine(plan, rank + 1);
        offp_plan_wait(plan->request);
        plan->mine = plan->theirs;
        return;
    }
    if (paired) {
        receive_into(plan, plan->theirs, rank - 1);
        offp_plan_wait(plan->request);
        combine(plan, false);
    }
    int player = paired ? rank / 2 : rank - pairs;
    for (int bit = 1; bit < players; bit *= 2) {
        int other = player ^ bit, peer = other < pairs ? 2 * other + 1 : other + pairs;
        receive_into(plan, plan->theirs, peer);
        send_mine(plan, peer);
        offp_plan_wait(plan->request);
        combine(plan, player < other);
    }
    if (paired) {
        send_mine(plan, rank - 1);
        offp_plan_wait(plan->request);
    }
}

static void plan_allreduce(reduction *plan, const void *send, void *receive)
{
    offp_request *request = plan->request;
    offp_layout input = {0}, output = elements_at(plan, receive);
    if (send == MPI_IN_PLACE) {
        offp_plan_in_place(request, &output);
        offp_layout_add(&input, &output, 0, 1, 0);
    } else {
        input = elements_at(plan, send);
        offp_plan_input(request, &input);
        offp_plan_output(request, &output);
    }
    plan->mine = new_array(plan);
    plan->theirs = new_array(plan);

    offp_layout copy = elements_at(plan, plan->mine);
    offp_plan_move(request, &copy, &input, NULL);
    plan_rounds(plan, request->comm->rank, request->comm->size);
    offp_layout result = elements_at(plan, plan->mine);
    offp_plan_move(request, &output, &result, NULL);
}

static offp_status prepare(reduction *plan, offp_comm *comm, const void *send, void *receive)
{
    OFFP_TRY(offp_type_query(plan->type, &plan->info));
    OFFP_TRY(offp_operation_find(plan->op, plan->type, &plan->operation));
    if (plan->op == MPI_REPLACE)
        return OFFP_FAIL(OFFP_ERR_ARG, "MPI_REPLACE is not a reduction");
    if (plan->count < 0)
        return OFFP_FAIL(OFFP_ERR_ARG, "the count is negative");
    if (receive == MPI_IN_PLACE)
        return OFFP_FAIL(OFFP_ERR_ARG, "MPI_IN_PLACE stands for the send buffer, not the other");

    OFFP_TRY(offp_plan_begin(comm, "allreduce", &plan->request));
    if (!plan->info.predefined) { /* the caller may free it */
        OFFP_TRY(OFFP_MPI(MPI_Type_dup, plan->type, &plan->request->own_type));
        plan->type = plan->request->own_type;
    }
    if (plan->count > 0 && plan->info.size > 0)
        plan_allreduce(plan, send == receive ? MPI_IN_PLACE : send, receive);
    return OFFP_OK;
}

offp_status offp_allreduce_init(const void *send, void *receive, MPI_Count count, MPI_Datatype type,
                                MPI_Op op, offp_comm *comm, offp_request **request)
{
    if (!comm)
        return OFFP_FAIL(OFFP_ERR_ARG, "the communicator is NULL");
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    reduction plan = {.count = count, .type = type, .op = op};
    offp_status status = prepare(&plan, comm, send, receive);
    offp_fact facts[] = {
        {"the count", count, OFFP_NUMBER},
        {"the datatype's size", plan.info.size, OFFP_NUMBER},
        {"the datatype", status == OFFP_OK ? offp_number_code(offp_number_of(type)) : 0,
         OFFP_FINGERPRINT},
        {"the op", offp_operation_code(op), OFFP_FINGERPRINT},
    };
    return offp_plan_end_together(comm, __func__, status, OFFP_COUNT_OF(facts), facts, plan.request,
                                  request);
}
