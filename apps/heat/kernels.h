/* One step of the heat equation on a tile: u' = (1 - 6B) u + B (sum of the six neighbours).
 * All kernels do the same operations in the same order, and so give the same bits. */
#ifndef HEAT_KERNELS_H
#define HEAT_KERNELS_H

#include <offpath.h>

/* A kernel's context. */
typedef struct {
    double centre, neighbor;
} heat_weights;

static inline heat_weights heat_weights_for(double alpha)
{
    return (heat_weights){1 - 6 * alpha, alpha};
}

/* The order of the operations; for doubles, and for vectors of them. */
#define HEAT_UPDATE(weights, centre_value, up, down, north, south, west, east)                     \
    ((weights).centre * (centre_value) +                                                           \
     (weights).neighbor * ((((up) + (down)) + ((north) + (south))) + ((west) + (east))))

typedef struct {
    const char *name;
    void (*run)(const offp_tile *tile, void *weights);
    bool (*runs_here)(void);
} heat_kernel;

/* The fastest first; ends with a NULL name. */
extern const heat_kernel heat_kernels[];

/* "auto" is the first that runs on this processor. NULL if there is no such name. */
const heat_kernel *heat_kernel_find(const char *name);

void heat_reference(const offp_tile *tile, void *weights);
void heat_portable(const offp_tile *tile, void *weights);
void heat_avx2(const offp_tile *tile, void *weights);
void heat_avx512(const offp_tile *tile, void *weights);

#endif
