/* How deep a pass goes and how large a tile is. No choice here changes a result. */
#include "base/machine.h"
#include "grid/sweep.h"

#include <math.h>

bool offp_sweep_is_split(const offp_grid *grid, int axis)
{
    return offp_split_thinnest(&grid->split, axis) < grid->split.extent[axis];
}

int offp_sweep_choose_depth(const offp_grid *grid, const offp_sweep_desc *desc, int64_t cell_bytes)
{
    (void)grid, (void)cell_bytes;
    return desc->steps_per_pass ? desc->steps_per_pass : 8;
}

void offp_sweep_choose_tiles(offp_sweep *sweep, int cores_in_use)
{
    (void)cores_in_use;
    int64_t tile[] = {4, 32, INT32_MAX};
    for (int axis = 0; axis < OFFP_AXES; axis++)
        if (sweep->axes[axis].tile == 0)
            sweep->axes[axis].tile = tile[axis];
}
