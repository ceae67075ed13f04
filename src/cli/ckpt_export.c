/* offpath ckpt export: a saved field as one array, slab by slab. */
#include "base/error.h"
#include "cli/ckpt.h"
#include "grid/frame.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    const char *label, *path;
    offp_item_shape shape; /* as the first part has it */
    offp_frame frame;
    offp_draft draft;
    int64_t cells;
    offp_error failure; /* that no other copy or version would mend */
} exporting;

static offp_status begin_file(exporting *job, const offp_item_shape *shape)
{
    char text[OFFP_ITEM_TEXT];
    if (shape->kind != OFFP_ITEM_FIELD || !shape->number)
        return OFFP_FAIL(OFFP_ERR_UNSUPPORTED,
                         "\"%s\" is %s; only a field of integers or reals has a file format",
                         job->label, offp_shape_describe(shape, text));
    job->shape = *shape;
    offp_frame *frame = &job->frame;
    *frame = (offp_frame){
        .array = {.scalar = {shape->number, (int)shape->value_bytes}, .ndims = shape->ndims},
        .ndims = shape->ndims};
    for (int axis = 0; axis < shape->ndims; axis++) {
        frame->array.shape[axis] = shape->extent[axis];
        frame->staggered[axis] = shape->staggered[axis];
    }
    if (shape->components > 1)
        frame->array.shape[frame->array.ndims++] = shape->components;
    OFFP_TRY(offp_frame_build(frame, job->path, job->label));
    return offp_frame_begin(frame, job->path, &job->draft);
}

static offp_status write_slab(void *context, const offp_box *slab, const char *values)
{
    exporting *job = context;
    offp_cursor from;
    offp_cursor_begin_flat(&from, values,
                           offp_box_cells(slab) * job->shape.components * job->shape.value_bytes);
    offp_status status =
        offp_frame_write(&job->frame, job->draft.descriptor, job->path, slab, &from);
    offp_error_keep(&job->failure, status);
    return status;
}

static offp_status export_part(exporting *job, offp_part *part, const offp_stored *version,
                               int rank)
{
    if (part->record.header.serial != version->serial || part->tag.rank != rank)
        return OFFP_FAIL(OFFP_ERR_CORRUPT, "%s belongs to another rank or version",
                         part->record.path);
    const offp_item *item = offp_part_find(part, job->label);
    if (!item)
        offp_error_keep(&job->failure,
                        OFFP_FAIL(OFFP_ERR_ARG,
                                  "step %" PRId64
                                  " has no \"%s\"; offpath ckpt list shows its labels",
                                  version->step, job->label));
    else if (job->draft.descriptor < 0)
        offp_error_keep(&job->failure, begin_file(job, &item->shape));
    if (!item || job->failure.status != OFFP_OK)
        return job->failure.status;
    if (!offp_shapes_match(&item->shape, &job->shape))
        return OFFP_FAIL(OFFP_ERR_CORRUPT, "%s does not go with the other parts",
                         part->record.path);
    OFFP_TRY(offp_part_walk(part, item, write_slab, job));
    job->cells += offp_box_cells(&item->shape.box);
    return OFFP_OK;
}

static bool export_copy(void *context, const offp_stored *version, int rank, const char *path)
{
    exporting *job = context;
    offp_part part;
    offp_status status = offp_part_open(&part, path);
    if (status == OFFP_OK)
        status = export_part(job, &part, version, rank);
    offp_part_close(&part);
    if (status != OFFP_ERR_CORRUPT && status != OFFP_ERR_IO)
        offp_error_keep(&job->failure, status);
    else if (job->failure.status == OFFP_OK)
        offp_warn("%s", offp_last_error());
    return status == OFFP_OK || job->failure.status != OFFP_OK;
}

/* Sets *is_whole, and writes the file if it is. */
static offp_status export_version(const offp_ckpt_request *asked, const offp_catalog *catalog,
                                  const offp_stored *version, bool *is_whole)
{
    exporting job = {.label = asked->words[1], .path = asked->words[2], .draft.descriptor = -1};
    *is_whole = true;
    for (int rank = 0; rank < version->ranks && *is_whole && job.failure.status == OFFP_OK; rank++)
        *is_whole = offp_catalog_visit(catalog, version, rank, OFFP_ANYWHERE, export_copy, &job);
    *is_whole &= job.cells == job.shape.extent[0] * job.shape.extent[1] * job.shape.extent[2];
    offp_status status = offp_error_raise(&job.failure);
    if (status == OFFP_OK && *is_whole)
        status = offp_draft_publish(&job.draft);
    offp_draft_discard(&job.draft);
    offp_frame_free(&job.frame);
    return status;
}

offp_status offp_ckpt_command_export(const offp_ckpt_request *asked, offp_catalog *catalog)
{
    const char *path = asked->words[2];
    if (!offp_path_has_extension(path, ".npy") && !offp_path_has_extension(path, ".vti"))
        return OFFP_FAIL(OFFP_ERR_ARG, "cannot write %s: its name must end in .npy or .vti", path);
    OFFP_TRY(offp_catalog_read(catalog));
    for (size_t i = 0; i < catalog->versions.count; i++) {
        const offp_stored *version = &catalog->versions.items[i].stored;
        bool is_whole;
        if (asked->step >= 0 && asked->step != version->step)
            continue;
        OFFP_TRY(export_version(asked, catalog, version, &is_whole));
        if (is_whole) {
            printf("wrote step %" PRId64 " to ", version->step);
            offp_ckpt_say(path);
            putchar('\n');
            return OFFP_OK;
        }
        offp_warn("step %" PRId64 " is not whole, as far as this machine can see", version->step);
    }
    return OFFP_FAIL(OFFP_ERR_CORRUPT, "\"%s\" has no whole version%s that this machine can see",
                     catalog->name, asked->step < 0 ? "" : " of that step");
}
