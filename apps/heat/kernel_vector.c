/* The vector kernel. The build compiles it once for each instruction set, with HEAT_KERNEL as its
 * name and HEAT_LANES doubles to a vector. */
#include "kernels.h"

#include <string.h>

typedef double vector __attribute__((vector_size(HEAT_LANES * sizeof(double))));

typedef struct {
    vector centre, neighbor;
} vector_weights;

#define INLINE static inline __attribute__((always_inline))

INLINE vector load(const double *from)
{
    vector values;
    memcpy(&values, from, sizeof values);
    return values;
}

/* One vector in each of `planes` planes. Each plane's values also serve the planes beside it, which
 * saves loads and, more so, trips to the outer caches. */
INLINE void update_stack(vector_weights w, const double *u, double *next, int64_t plane,
                         int64_t row, int planes)
{
    vector up = load(u - plane), here = load(u);
#pragma GCC unroll 4
    for (int i = 0; i < planes; i++, u += plane, next += plane) {
        vector down = load(u + plane);
        vector result =
            HEAT_UPDATE(w, here, up, down, load(u - row), load(u + row), load(u - 1), load(u + 1));
        memcpy(next, &result, sizeof result);
        up = here;
        here = down;
    }
}

/* The first and last vector of a row may overlap their neighbours, so that the rest is aligned. */
INLINE void update_planes(vector_weights w, const offp_tile *tile, int64_t i, int planes)
{
    const int64_t plane = tile->in->stride[0], row = tile->in->stride[1];
    const int64_t last = tile->upper[2] - tile->lower[2] - HEAT_LANES;
    const int64_t first = i * plane + tile->lower[1] * row + tile->lower[2];
    const double *u = (const double *)tile->in->origin + first;
    double *next = (double *)tile->out->origin + first;
    for (int64_t rows = tile->upper[1] - tile->lower[1]; rows > 0; rows--, u += row, next += row) {
        int64_t k = (int64_t)(-(uintptr_t)next / sizeof(double) % HEAT_LANES);
        if (k > 0)
            update_stack(w, u, next, plane, row, planes);
        for (; k < last; k += HEAT_LANES)
            update_stack(w, u + k, next + k, plane, row, planes);
        update_stack(w, u + last, next + last, plane, row, planes);
    }
}

void HEAT_KERNEL(const offp_tile *tile, void *weights)
{
    if (tile->upper[2] - tile->lower[2] < HEAT_LANES) {
        heat_reference(tile, weights);
        return;
    }
    const heat_weights *scalars = weights;
    vector_weights w;
    for (int lane = 0; lane < HEAT_LANES; lane++) {
        w.centre[lane] = scalars->centre;
        w.neighbor[lane] = scalars->neighbor;
    }
    int64_t i = tile->lower[0];
    for (; i + 2 <= tile->upper[0]; i += 2)
        update_planes(w, tile, i, 2);
    if (i < tile->upper[0])
        update_planes(w, tile, i, 1);
}
