/* Opening and closing, and saying what to protect. */
#include "ckpt/ckpt.h"

#include "base/clock.h"
#include "base/timing.h"
#include "ckpt/background.h"
#include "ckpt/home.h"
#include "ckpt/signals.h"
#include "ckpt/survey.h"
#include "comm/hints.h"
#include "comm/runtime.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

offp_status offp_ckpt_check_usable(const offp_ckpt *ckpt, const char *call)
{
    if (!ckpt)
        return OFFP_FAIL(OFFP_ERR_ARG, "%s was given no checkpoint", call);
    OFFP_TRY(offp_mpi_require_unfinalized(call));
    if (ckpt->comm->broken)
        return OFFP_FAIL(OFFP_ERR_STATE, "a collective call on the checkpoint's communicator has "
                                         "timed out; the checkpoint can only be closed");
    return OFFP_OK;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. */
static int remind_of_closing(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)state;
    const offp_ckpt *ckpt = value;
    if (key == ckpt->reminder_key && ckpt->newest.serial >= ckpt->rule.first_own &&
        !ckpt->newest_is_stored)
        offp_warn("checkpoint \"%s\" was not closed, so step %" PRId64 " may be only in the tier; "
                  "closing waits for the store",
                  ckpt->name, ckpt->newest.step);
    return MPI_SUCCESS;
}

static void set_reminder(offp_ckpt *ckpt)
{
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, remind_of_closing, &ckpt->reminder_key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, ckpt->reminder_key, ckpt);
}

static void drop_reminder(offp_ckpt *ckpt)
{
    int key = ckpt->reminder_key;
    ckpt->reminder_key = MPI_KEYVAL_INVALID;
    if (key != MPI_KEYVAL_INVALID) {
        MPI_Comm_delete_attr(MPI_COMM_SELF, key);
        MPI_Comm_free_keyval(&key);
    }
}

static void destroy(offp_ckpt *ckpt)
{
    offp_error last = {0}; /* tidying up must not hide why */
    offp_error_keep(&last, OFFP_ERR_STATE);
    drop_reminder(ckpt);
    offp_drain_close(ckpt->drain);
    offp_redundancy_close(ckpt->redundancy);
    offp_spares_release(&ckpt->spares);
    offp_shelf_free(&ckpt->shelf);
    offp_home_leave(ckpt);
    offp_bindings_free(&ckpt->bindings);
    offp_ring_free(&ckpt->ring);
    if (ckpt->mpi != MPI_COMM_NULL && !ckpt->comm->broken)
        MPI_Comm_free(&ckpt->mpi);
    free(ckpt->kept.items);
    free(ckpt->fallbacks.items);
    free(ckpt);
    offp_error_raise(&last);
}

static void warn_of_few_nodes(const offp_ckpt *ckpt)
{
    offp_redundancy_kind kind = ckpt->settings.ckpt.redundancy;
    if (kind > OFFP_REDUNDANCY_NONE && ckpt->ring.nodes == 1)
        offp_warn("OFFPATH_CKPT_REDUNDANCY=%s has no effect on one node",
                  offp_redundancy_names[kind]);
    else if (kind == OFFP_REDUNDANCY_RS && ckpt->ring.nodes == 2)
        offp_warn("on two nodes, OFFPATH_CKPT_REDUNDANCY=rs survives the loss of only one");
}

static offp_status form_ring(offp_ckpt *ckpt, const char *call)
{
    offp_comm *comm = ckpt->comm;
    int nodes, *node_of = malloc((size_t)comm->size * sizeof *node_of);
    offp_status status = offp_ckpt_agree(ckpt, call, node_of ? OFFP_OK : OFFP_FAIL_NOMEM());
    if (status == OFFP_OK)
        status = OFFP_MPI(MPI_Comm_split, comm->mpi, 0, comm->rank, &ckpt->mpi);
    if (status == OFFP_OK)
        status = offp_node_number_all(comm, ckpt->settings.node_size, node_of, &nodes);
    if (status == OFFP_OK)
        status = offp_ckpt_agree(ckpt, call,
                                 offp_ring_create(&ckpt->ring, ckpt->settings.ckpt.redundancy,
                                                  node_of, comm->size, nodes, comm->rank));
    free(node_of);
    return status;
}

static offp_status start_background(offp_ckpt *ckpt)
{
    if (!OFFP_RESERVE(ckpt->kept, (size_t)ckpt->settings.ckpt.keep + 1))
        return OFFP_FAIL_NOMEM();
    offp_redundancy_setup setup = {ckpt->comm,  ckpt->mpi,    &ckpt->settings,
                                   &ckpt->ring, &ckpt->shelf, &ckpt->spares};
    if (ckpt->ring.rows > 0)
        OFFP_TRY(offp_redundancy_open(&setup, &ckpt->redundancy));
    if (!*ckpt->store)
        return OFFP_OK;
    return offp_drain_open(ckpt->store, ckpt->settings.ckpt.bandwidth / offp_ckpt_node_ranks(ckpt),
                           ckpt->comm->rank == 0, &ckpt->drain);
}

static offp_status take_over_versions(offp_ckpt *ckpt, const char *call)
{
    offp_survey survey;
    offp_status status = offp_survey_take(ckpt, call, &survey), pushed = OFFP_OK;
    int64_t newest = offp_max(ckpt->pruned, survey.last.serial);
    for (size_t i = survey.versions.count; i-- > 0;) {
        const offp_version_found *version = &survey.versions.items[i];
        newest = offp_max(newest, version->stored.serial);
        if (offp_version_is_in_tiers(version) || version->parities > 0)
            offp_background_keep(ckpt, version->stored.serial);
        if (version->parities > 0 && ckpt->redundancy &&
            !OFFP_PUSH(ckpt->fallbacks, version->stored.serial))
            pushed = OFFP_FAIL_NOMEM();
    }
    free(survey.versions.items);
    OFFP_TRY(status);
    OFFP_TRY(offp_ckpt_agree(ckpt, call, pushed));
    ckpt->next_serial = offp_serial_after(newest);
    OFFP_TRY(OFFP_MPI(MPI_Bcast, &ckpt->next_serial, 1, MPI_INT64_T, 0, ckpt->comm->mpi));
    ckpt->rule =
        (offp_store_rule){.keep = ckpt->settings.ckpt.keep, .first_own = ckpt->next_serial};
    return OFFP_OK;
}

static offp_status set_up(offp_ckpt *ckpt, const offp_settings *settings, const char *call)
{
    OFFP_TRY(form_ring(ckpt, call));
    OFFP_TRY(offp_home_enter(ckpt, settings, call));
    OFFP_TRY(offp_ckpt_agree(ckpt, call, start_background(ckpt)));
    OFFP_TRY(take_over_versions(ckpt, call));
    if (ckpt->comm->rank == 0)
        warn_of_few_nodes(ckpt);
    if (ckpt->comm->rank == 0 && ckpt->drain)
        set_reminder(ckpt);
    ckpt->schedule =
        offp_schedule_begin(&settings->ckpt, *ckpt->store, offp_now(), (double)time(NULL));
    offp_signal_listen(settings->ckpt.signal);
    ckpt->signals_heeded = offp_signal_count(settings->ckpt.signal);
    atomic_fetch_add(&ckpt->comm->users, 1);
    return OFFP_OK;
}

static offp_status agree_on_settings(offp_comm *comm, const char *call, const char *name,
                                     const offp_settings *settings, offp_status status)
{
    offp_fact facts[] = {
        {"the name", (int64_t)offp_mix_text(0, name ? name : ""), OFFP_FINGERPRINT},
        {"OFFPATH_STORE", (int64_t)offp_mix_text(0, settings->store ? settings->store : ""),
         OFFP_FINGERPRINT},
        {"OFFPATH_NODE_SIZE", settings->node_size, OFFP_NUMBER},
        {"OFFPATH_CKPT_KEEP", settings->ckpt.keep, OFFP_NUMBER},
        {"OFFPATH_CKPT_REDUNDANCY", settings->ckpt.redundancy, OFFP_FINGERPRINT},
        {"OFFPATH_CKPT_STEP", settings->ckpt.step, OFFP_NUMBER},
    };
    return offp_agree_on(comm, call, status, OFFP_COUNT_OF(facts), facts);
}

static offp_status create(offp_comm *comm, const char *name, const offp_settings *settings,
                          offp_ckpt **created)
{
    OFFP_TRY(offp_check_stored_name("checkpoint", name));
    offp_ckpt *ckpt = *created = calloc(1, sizeof *ckpt);
    if (!ckpt)
        return OFFP_FAIL_NOMEM();
    ckpt->comm = comm;
    ckpt->mpi = MPI_COMM_NULL;
    memcpy(ckpt->name, name, strlen(name) + 1);
    ckpt->settings = (offp_settings){.node_size = settings->node_size,
                                     .timeout = settings->timeout,
                                     .warn_after = settings->warn_after,
                                     .ckpt = settings->ckpt};
    ckpt->store_lock = -1;
    ckpt->reminder_key = MPI_KEYVAL_INVALID;
    ckpt->bindings.holds_shared = comm->rank == 0;
    ckpt->spares.rank = comm->rank;
    return OFFP_OK;
}

offp_status offp_ckpt_open(offp_comm *comm, const char *name, MPI_Info hints, offp_ckpt **opened)
{
    if (opened)
        *opened = NULL;
    if (!comm)
        return OFFP_FAIL(OFFP_ERR_ARG, "the communicator is NULL");
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    offp_visit visit;
    bool timed = offp_timing_begin(&visit, __func__, OFFP_CALL_CHECKPOINT);
    offp_ckpt *ckpt = NULL;
    offp_hinted_settings given;
    offp_status status = offp_hinted_settings_load(hints, comm->rank == 0, &given);
    if (status == OFFP_OK)
        status = opened
                     ? create(comm, name, &given.settings, &ckpt)
                     : OFFP_FAIL(OFFP_ERR_ARG, "offp_ckpt_open has nowhere to put the checkpoint");
    status = agree_on_settings(comm, __func__, name, &given.settings, status);
    if (status == OFFP_OK)
        status = set_up(ckpt, &given.settings, __func__);
    if (status == OFFP_OK)
        *opened = ckpt;
    else if (ckpt)
        destroy(ckpt);
    offp_hinted_settings_free(&given);
    if (timed)
        offp_timing_end(&visit, 0);
    return status;
}

static offp_status await(offp_ckpt *ckpt, const char *call)
{
    OFFP_TRY(offp_ckpt_check_usable(ckpt, call));
    offp_visit visit;
    bool timed = offp_timing_begin(&visit, call, OFFP_CALL_CHECKPOINT);
    offp_status status = offp_background_await(ckpt, call);
    if (timed)
        offp_timing_end(&visit, 0);
    return status;
}

offp_status offp_ckpt_wait(offp_ckpt *ckpt)
{
    return await(ckpt, __func__);
}

offp_status offp_ckpt_close(offp_ckpt *ckpt)
{
    if (!ckpt)
        return OFFP_OK;
    OFFP_TRY(offp_mpi_require_unfinalized(__func__));
    offp_spares_settle(&ckpt->spares, false);
    offp_status status = await(ckpt, __func__);
    offp_signal_leave(ckpt->settings.ckpt.signal);
    atomic_fetch_sub(&ckpt->comm->users, 1);
    destroy(ckpt);
    return status;
}

offp_status offp_ckpt_last_step(const offp_ckpt *ckpt, int64_t *step)
{
    if (!ckpt || !step)
        return OFFP_FAIL(OFFP_ERR_ARG, "the checkpoint or the place for its step is NULL");
    *step = ckpt->newest.serial > 0 ? ckpt->newest.step : -1;
    return OFFP_OK;
}

static offp_status prepare_for(offp_ckpt *ckpt, offp_status bound)
{
    if (bound == OFFP_OK)
        offp_background_prepare(ckpt);
    return bound;
}

offp_status offp_ckpt_protect(offp_ckpt *ckpt, const char *label, void *data, size_t bytes)
{
    OFFP_TRY(offp_ckpt_check_usable(ckpt, __func__));
    return prepare_for(ckpt, offp_bind_bytes(&ckpt->bindings, label, OFFP_ITEM_PLAIN, data, bytes));
}

offp_status offp_ckpt_protect_shared(offp_ckpt *ckpt, const char *label, void *data, size_t bytes)
{
    OFFP_TRY(offp_ckpt_check_usable(ckpt, __func__));
    return prepare_for(ckpt,
                       offp_bind_bytes(&ckpt->bindings, label, OFFP_ITEM_SHARED, data, bytes));
}

offp_status offp_ckpt_protect_field(offp_ckpt *ckpt, const char *label, offp_field *field)
{
    OFFP_TRY(offp_ckpt_check_usable(ckpt, __func__));
    if (!field)
        return OFFP_FAIL(OFFP_ERR_ARG, "the field is NULL");
    int likeness;
    OFFP_TRY(OFFP_MPI(MPI_Comm_compare, field->grid->comm->mpi, ckpt->comm->mpi, &likeness));
    if (likeness != MPI_IDENT && likeness != MPI_CONGRUENT)
        return OFFP_FAIL(OFFP_ERR_ARG, "the field lives on other ranks than the checkpoint");
    return prepare_for(ckpt, offp_bind_field(&ckpt->bindings, label, field));
}
