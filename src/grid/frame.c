#include "grid/frame.h"

#include "base/error.h"
#include "base/io.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { BATCH_BYTES = 1 << 20 };

bool offp_path_has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

offp_status offp_frame_build(offp_frame *frame, const char *path, const char *name)
{
    if (offp_path_has_extension(path, ".vti"))
        OFFP_TRY(offp_vti_frame(frame, name));
    else
        offp_npy_write_header(&frame->array, &frame->head);
    frame->value_bytes = frame->array.scalar.bytes;
    for (int axis = 0; axis < frame->array.ndims; axis++)
        frame->value_bytes *= frame->array.shape[axis];
    return frame->head.failed || frame->tail.failed ? OFFP_FAIL_NOMEM() : OFFP_OK;
}

void offp_frame_free(offp_frame *frame)
{
    free(frame->head.bytes.items);
    free(frame->tail.bytes.items);
}

int64_t offp_frame_file_bytes(const offp_frame *frame)
{
    return (int64_t)(frame->head.bytes.count + frame->tail.bytes.count) + frame->value_bytes;
}

offp_status offp_frame_begin(const offp_frame *frame, const char *path, offp_draft *draft)
{
    int64_t head = (int64_t)frame->head.bytes.count, tail = (int64_t)frame->tail.bytes.count;
    OFFP_TRY(offp_draft_create(draft, path, offp_frame_file_bytes(frame)));
    OFFP_TRY(offp_io_write(draft->descriptor, path, frame->head.bytes.items, head, 0));
    return offp_io_write(draft->descriptor, path, frame->tail.bytes.items, tail,
                         head + frame->value_bytes);
}

offp_status offp_frame_write(const offp_frame *frame, int descriptor, const char *path,
                             const offp_box *box, offp_cursor *values)
{
    const offp_npy *array = &frame->array;
    int64_t components = array->ndims > frame->ndims ? array->shape[frame->ndims] : 1;
    int64_t stride[OFFP_AXES], run = components * array->scalar.bytes, step = run;
    int64_t outer[OFFP_AXES] = {1, 1, 1}; /* lengths of the axes that a run does not cover */
    for (int axis = OFFP_AXES - 1; axis >= 0; axis--) {
        stride[axis] = step;
        if (run == step)
            run *= offp_box_length(box, axis);
        else
            outer[axis] = offp_box_length(box, axis);
        step *= axis < frame->ndims ? array->shape[axis] : 1;
    }
    char *batch = malloc(BATCH_BYTES);
    offp_status status = batch ? OFFP_OK : OFFP_FAIL_NOMEM();
    for (int64_t i = 0; i < outer[0] * outer[1] && status == OFFP_OK; i++) {
        int64_t at = (int64_t)frame->head.bytes.count + (box->lower[0] + i / outer[1]) * stride[0] +
                     (box->lower[1] + i % outer[1]) * stride[1] + box->lower[2] * stride[2];
        for (int64_t done = 0; done < run && status == OFFP_OK; done += BATCH_BYTES) {
            int64_t bytes = offp_min(run - done, BATCH_BYTES);
            offp_cursor_pack(batch, values, bytes);
            status = offp_io_write(descriptor, path, batch, bytes, at + done);
        }
    }
    free(batch);
    return status;
}
