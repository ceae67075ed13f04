/* The solver's steps on an OpenCL or CUDA device. */
#ifndef HEAT_DEVICE_H
#define HEAT_DEVICE_H

#include "kernels.h"
#include "launcher.h"

typedef enum { HEAT_BOUNDARY, HEAT_INTERIOR } heat_part;

/* Zero-initialise, and close it however far opening got. OFFP_ERR_DEVICE with a `failure` in the
 * launcher is the program's own. */
typedef struct {
    launcher launcher;
    heat_weights weights;
    offp_block blocks[2];
    offp_request *halos[2];
    bool has_ghosts;   /* the newer field's are up to date */
    double *copies[2]; /* the host's, with ghosts; NULL where it can touch the fields */
} heat_device;

/* Local. */
offp_status heat_device_open(heat_device *device, const char *name, offp_queue *queue);

/* Collective. The fields have one layer of ghosts. */
offp_status heat_device_attach(heat_device *device, offp_field *const fields[2],
                               heat_weights weights);
void heat_device_close(heat_device *device);

/* Enqueues one kernel, from fields[from] into the other. */
offp_status heat_device_launch(heat_device *device, heat_part part, int from);

/* Collective, blocks. The first step goes from fields[from]. */
offp_status heat_device_advance(heat_device *device, int from, int64_t steps);

/* Both block. The first sets *block to the field as the host can use it; the second takes it back.
 */
offp_status heat_device_fetch(heat_device *device, int field, offp_block *block);
offp_status heat_device_store(heat_device *device, int field);

#endif
