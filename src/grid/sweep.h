/* The sweep's insides. Boxes here count from this rank's first cell, as the kernel does. */
#ifndef OFFP_GRID_SWEEP_H
#define OFFP_GRID_SWEEP_H

#include "base/team.h"
#include "grid/field.h"

#include <offpath/sweep.h>

/* A layer of ghosts that repeats a layer which this rank computes: a mirror image, or a periodic
 * image on an axis that is not split. */
typedef struct {
    int64_t ghost, source;
} offp_image;

typedef struct {
    int64_t count, radius;
    int64_t width; /* of the ghosts that are exchanged; 0 if the axis is not split */
    bool wraps;    /* periodic and not split: its ghosts are images */
    int64_t tile;
    OFFP_ARRAY(offp_image) images;
} offp_sweep_axis;

struct offp_sweep {
    offp_field *fields[2];
    void (*kernel)(const offp_tile *tile, void *context);
    void *context;
    offp_sweep_axis axes[OFFP_AXES];
    offp_box own, reach; /* reach: with the exchanged ghosts, as far as the grid goes */
    int depth;           /* steps a pass, at most */
    int threads;
    offp_team *team;
    offp_request *gathers[2], *fills[2];
    int64_t step;
    bool failed;
};

/* Steps a pass if the ghosts allow it. Depends on nothing that differs between ranks. */
int offp_sweep_choose_depth(const offp_grid *grid, const offp_sweep_desc *desc, int64_t cell_bytes);

/* Sets the axes' tiles that are 0. */
void offp_sweep_choose_tiles(offp_sweep *sweep, int cores_in_use);

/* Whether ranks exchange ghosts along the axis. */
bool offp_sweep_is_split(const offp_grid *grid, int axis);

offp_status offp_sweep_find_images(offp_sweep *sweep, const offp_sweep_desc *desc);

/* Brings the images of a box of fields[which] up to date. */
void offp_sweep_copy_images(const offp_sweep *sweep, int which, const offp_box *box);

/* Runs `steps` steps, at least one. The fields' queue is idle. */
offp_status offp_sweep_advance(offp_sweep *sweep, int64_t steps);

#endif
