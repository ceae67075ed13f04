/* How deep a pass goes and how large a tile is. No choice here changes a result. */
#include "base/machine.h"
#include "grid/sweep.h"

#include <math.h>

/* Two arrays of this size stay in the outer cache of most machines by themselves. */
enum { SMALL_BLOCK_BYTES = 2 << 20 };

/* What beginning a pass costs, in steps: a trip through memory, or only an exchange. */
static const double PASS_COST = 1, SMALL_PASS_COST = 0.15;

/* Deeper passes gain a few per cent at most, and their ghosts cost memory. */
enum { DEEPEST_3D = 12, DEEPEST_FLAT = 16, WIDEST_LEAN = 32 };

/* Prefetchers need about a page to get up to speed. */
enum { GOOD_ROW_BYTES = 4096, LINE_TILE_BYTES = 16384 };

bool offp_sweep_is_split(const offp_grid *grid, int axis)
{
    return offp_split_thinnest(&grid->split, axis) < grid->split.extent[axis];
}

/* A pass of n steps costs PASS_COST / n a step, and computes n * radius cells too many on each
 * split axis; the sum is least at the square root. */
int offp_sweep_choose_depth(const offp_grid *grid, const offp_sweep_desc *desc, int64_t cell_bytes)
{
    if (desc->steps_per_pass > 0)
        return desc->steps_per_pass;
    double waste = 0, bytes = (double)cell_bytes;
    int64_t deepest = grid->split.ndims == OFFP_AXES ? DEEPEST_3D : DEEPEST_FLAT;
    for (int axis = 0; axis < OFFP_AXES; axis++) {
        double cells = (double)offp_split_thinnest(&grid->split, axis);
        bytes *= cells;
        if (offp_sweep_is_split(grid, axis))
            waste += desc->radius[axis] / cells;
        deepest = offp_min(deepest, WIDEST_LEAN / offp_max(desc->radius[axis], 1));
    }
    bool small = bytes <= (double)SMALL_BLOCK_BYTES;
    double best = waste > 0 ? sqrt((small ? SMALL_PASS_COST : PASS_COST) / waste)
                  : small   ? 1
                            : INFINITY;
    return (int)fmax(1, fmin(round(best), (double)deepest));
}

typedef struct {
    int64_t cell_bytes;
    int64_t length[OFFP_AXES], lean[OFFP_AXES]; /* lean: how far a tile moves in a pass */
    int64_t level2, outer;                      /* one thread's share of the caches */
} setting;

/* One step of a tile should fit the level 2 cache, and all its steps the outer one. Cutting rows is
 * the last resort: it costs up to a third of the speed. */
static void choose_3d(const setting *given, int64_t radius, int64_t tile[OFFP_AXES])
{
    tile[0] = 2 * offp_max(radius, 1);
    int64_t row_bytes = given->length[2] * given->cell_bytes;
    int64_t planes_a_step = 2 * tile[0] + 2 * radius, planes = 2 * (tile[0] + given->lean[0]);
    int64_t least_rows = offp_max(given->lean[1], 4);
    tile[1] = offp_max(5 * given->level2 / 4 / (planes_a_step * row_bytes), 3 * least_rows);
    tile[1] = offp_max(offp_min(tile[1], given->outer / (planes * row_bytes) - given->lean[1]),
                       least_rows);
    int64_t fitting_bytes = 2 * given->outer / (planes * (tile[1] + given->lean[1]));
    tile[2] = offp_max(fitting_bytes, GOOD_ROW_BYTES) / given->cell_bytes;
}

/* All steps of a tile should fit the level 2 cache. */
static void choose_2d(const setting *given, int64_t tile[OFFP_AXES])
{
    tile[1] = offp_max(GOOD_ROW_BYTES / given->cell_bytes, 4 * given->lean[1]);
    int64_t row_bytes = offp_min(tile[1], given->length[1]) * given->cell_bytes;
    tile[0] =
        offp_max(given->level2 / 3 / row_bytes - given->lean[0], offp_max(given->lean[0] / 2, 2));
}

/* The tile that cuts an axis into equal parts, as many as a multiple of `multiple`. */
static int64_t even_out(const setting *given, int axis, int64_t tile, int64_t multiple)
{
    if (tile >= given->length[axis] && multiple == 1)
        return given->length[axis];
    int64_t length = given->length[axis] + given->lean[axis];
    return offp_ceil_div(length, offp_round_up(offp_ceil_div(length, offp_max(tile, 1)), multiple));
}

void offp_sweep_choose_tiles(offp_sweep *sweep, int cores_in_use)
{
    const offp_field *field = sweep->fields[0];
    offp_caches caches = offp_machine_caches();
    setting given = {.cell_bytes = field->value.bytes * field->components,
                     .level2 = caches.level2,
                     .outer = caches.level2 +
                              caches.last_level / offp_min(cores_in_use, caches.last_level_cores)};
    int64_t tile[OFFP_AXES];
    for (int axis = 0; axis < OFFP_AXES; axis++) {
        tile[axis] = given.length[axis] = offp_max(offp_box_length(&sweep->reach, axis), 1);
        given.lean[axis] = (sweep->depth - 1) * sweep->axes[axis].radius;
    }

    int ndims = field->grid->split.ndims;
    if (offp_box_cells(&sweep->own) * given.cell_bytes > SMALL_BLOCK_BYTES) {
        if (ndims == OFFP_AXES)
            choose_3d(&given, sweep->axes[0].radius, tile);
        else if (ndims == 2)
            choose_2d(&given, tile);
        else
            tile[0] = offp_max(LINE_TILE_BYTES / given.cell_bytes, 4 * given.lean[0]);
    }
    int shared_axis = ndims == 1 ? 0 : 1; /* the one whose tiles the threads take in turn */
    for (int axis = 0; axis < OFFP_AXES; axis++) {
        if (axis >= shared_axis)
            tile[axis] =
                even_out(&given, axis, tile[axis], axis == shared_axis ? sweep->threads : 1);
        if (sweep->axes[axis].tile == 0)
            sweep->axes[axis].tile = tile[axis];
    }
}
