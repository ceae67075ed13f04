/* Every format is a head, then the raw values in C order (none for a picture), then a tail. Rank 0
 * makes the draft and writes head and tail; each rank writes its own values into it. */
#include "base/cursor.h"
#include "base/draft.h"
#include "base/error.h"
#include "base/io.h"
#include "base/timing.h"
#include "comm/agree.h"
#include "comm/runtime.h"
#include "grid/file.h"

#include <errno.h>
#include <fcntl.h>
#include <offpath/file.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { BATCH_BYTES = 1 << 20 };

typedef struct {
    const offp_field *field;
    const char *path;
    offp_npy array;
    bool is_picture;
    offp_writer head, tail;
    int64_t value_bytes; /* of all ranks */
    offp_draft draft;
} output;

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static offp_status choose_format(output *out, const char *name)
{
    if (!out->path)
        return OFFP_FAIL(OFFP_ERR_ARG, "the path is NULL");
    OFFP_TRY(offp_field_as_array(out->field, out->path, &out->array));
    out->is_picture = has_extension(out->path, ".png");
    if (has_extension(out->path, ".npy"))
        offp_npy_write_header(&out->array, &out->head);
    else if (has_extension(out->path, ".vti"))
        OFFP_TRY(offp_vti_frame(out->field, &out->array, name, &out->head, &out->tail));
    else if (!out->is_picture)
        return OFFP_FAIL(OFFP_ERR_ARG, "cannot write %s: its name must end in .npy, .vti or .png",
                         out->path);
    out->value_bytes = out->is_picture ? 0 : out->array.scalar.bytes;
    for (int axis = 0; axis < out->array.ndims; axis++)
        out->value_bytes *= out->array.shape[axis];
    return out->head.failed || out->tail.failed ? OFFP_FAIL_NOMEM() : OFFP_OK;
}

static int64_t tail_at(const output *out)
{
    return (int64_t)out->head.bytes.count + out->value_bytes;
}

static offp_status begin_draft(output *out)
{
    const offp_writer *head = &out->head, *tail = &out->tail;
    int64_t bytes = tail_at(out) + (int64_t)tail->bytes.count;
    if (out->field->grid->comm->rank != 0)
        return offp_draft_check_limit(out->path, bytes);
    OFFP_TRY(offp_draft_create(&out->draft, out->path, bytes));
    int descriptor = out->draft.descriptor;
    OFFP_TRY(
        offp_io_write(descriptor, out->path, head->bytes.items, (int64_t)head->bytes.count, 0));
    return offp_io_write(descriptor, out->path, tail->bytes.items, (int64_t)tail->bytes.count,
                         tail_at(out));
}

static offp_status write_runs(const output *out, int descriptor, offp_cursor *values, char *batch)
{
    const offp_field *field = out->field;
    const offp_box *box = &field->box;
    int64_t stride[OFFP_AXES], run = field->components * field->value_extent, step = run;
    int64_t outer[OFFP_AXES] = {1, 1, 1}; /* lengths of the axes that a run does not cover */
    for (int axis = OFFP_AXES - 1; axis >= 0; axis--) {
        stride[axis] = step;
        if (run == step)
            run *= offp_box_length(box, axis);
        else
            outer[axis] = offp_box_length(box, axis);
        step *= offp_field_extent(field, axis);
    }
    for (int64_t i = 0; i < outer[0] * outer[1]; i++) {
        int64_t at = (int64_t)out->head.bytes.count + (box->lower[0] + i / outer[1]) * stride[0] +
                     (box->lower[1] + i % outer[1]) * stride[1] + box->lower[2] * stride[2];
        for (int64_t done = 0; done < run; done += BATCH_BYTES) {
            int64_t bytes = offp_min(run - done, BATCH_BYTES);
            offp_cursor_pack(batch, values, bytes);
            OFFP_TRY(offp_io_write(descriptor, out->path, batch, bytes, at + done));
        }
    }
    return OFFP_OK;
}

static offp_status write_own_values(const output *out, int descriptor)
{
    offp_layout layout = {0};
    offp_field_add_box(out->field, &out->field->box, false, &layout);
    char *batch = malloc(BATCH_BYTES);
    offp_status status = batch ? layout.status : OFFP_FAIL_NOMEM();
    if (status == OFFP_OK) {
        offp_cursor values;
        offp_cursor_begin(&values, &layout);
        status = write_runs(out, descriptor, &values, batch);
    }
    free(batch);
    offp_layout_clear(&layout);
    return status;
}

/* Collective, behind an agreement. A rehearsal only opens the draft. */
static offp_status fill_draft(output *out, bool rehearsal)
{
    OFFP_TRY(
        OFFP_MPI(MPI_Bcast, out->draft.name, PATH_MAX, MPI_CHAR, 0, out->field->grid->comm->mpi));
    if (out->is_picture || offp_box_is_empty(&out->field->box))
        return OFFP_OK;
    int descriptor = open(out->draft.name, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT)
        return OFFP_FAIL(OFFP_ERR_IO,
                         "cannot write %s: it is not on a file system that all ranks share",
                         out->path);
    if (descriptor < 0)
        return offp_io_failure("write", out->path, errno);
    offp_status status = rehearsal ? OFFP_OK : write_own_values(out, descriptor);
    if (status == OFFP_OK && !rehearsal && fsync(descriptor) != 0)
        status = offp_io_failure("write", out->path, errno);
    if (close(descriptor) != 0 && status == OFFP_OK)
        status = offp_io_failure("write", out->path, errno);
    return status;
}

static offp_status run_steps(output *out, const char *call, const char *name, bool rehearsal,
                             offp_status status)
{
    offp_comm *comm = out->field->grid->comm;
    if (status == OFFP_OK)
        status = choose_format(out, name);
    offp_fact facts[] = {
        {"the path", (int64_t)offp_mix_text(0, out->path ? out->path : ""), OFFP_FINGERPRINT},
        {"the name", (int64_t)out->head.bytes.count, OFFP_FINGERPRINT},
        {"the field", out->field->id, OFFP_FINGERPRINT},
    };
    OFFP_TRY(offp_agree_on(comm, call, status, OFFP_COUNT_OF(facts), facts));

    if (out->is_picture)
        status = offp_field_picture(out->field, out->array.scalar, &out->head);
    OFFP_TRY(offp_agree(comm, call, status == OFFP_OK ? begin_draft(out) : status));
    OFFP_TRY(offp_agree(comm, call, fill_draft(out, rehearsal)));
    if (rehearsal)
        offp_draft_discard(&out->draft);
    else if (comm->rank == 0)
        status = offp_draft_publish(&out->draft);
    return offp_agree(comm, call, status);
}

static offp_status write_field(const char *call, const offp_field *field, const char *name,
                               const char *path, bool rehearsal)
{
    if (!field)
        return OFFP_FAIL(OFFP_ERR_ARG, "the field is NULL");
    output out = {.field = field, .path = path, .draft.descriptor = -1};
    offp_status status = offp_queue_wait(field->queue);
    offp_visit visit;
    bool timed = offp_timing_begin(&visit, call, OFFP_CALL_FILE);
    status = run_steps(&out, call, name, rehearsal, status);
    offp_draft_discard(&out.draft);
    if (timed)
        offp_timing_end(&visit, rehearsal || out.is_picture ? 0 : offp_field_own_bytes(field));
    free(out.head.bytes.items);
    free(out.tail.bytes.items);
    return status;
}

offp_status offp_field_write(offp_field *field, const char *name, const char *path)
{
    return write_field(__func__, field, name, path, false);
}

offp_status offp_field_check_write(offp_field *field, const char *name, const char *path)
{
    return write_field(__func__, field, name, path, true);
}
