#include "kernels.h"

#include <strings.h>

void heat_reference(const offp_tile *tile, void *weights)
{
    const heat_weights w = *(const heat_weights *)weights;
    const int64_t plane = tile->in->stride[0], row = tile->in->stride[1];
    for (int64_t i = tile->lower[0]; i < tile->upper[0]; i++) {
        for (int64_t j = tile->lower[1]; j < tile->upper[1]; j++) {
            const double *u = (const double *)tile->in->origin + i * plane + j * row;
            double *next = (double *)tile->out->origin + i * plane + j * row;
            for (int64_t k = tile->lower[2]; k < tile->upper[2]; k++)
                next[k] = HEAT_UPDATE(w, u[k], u[k - plane], u[k + plane], u[k - row], u[k + row],
                                      u[k - 1], u[k + 1]);
        }
    }
}

static bool always(void)
{
    return true;
}

#ifdef __x86_64__
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2");
}

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512f");
}
#endif

const heat_kernel heat_kernels[] = {
#ifdef __x86_64__
    {"avx512", heat_avx512, has_avx512}, {"avx2", heat_avx2, has_avx2},
#endif
    {"portable", heat_portable, always}, {"reference", heat_reference, always}, {0},
};

const heat_kernel *heat_kernel_find(const char *name)
{
    bool any = strcasecmp(name, "auto") == 0;
    for (const heat_kernel *kernel = heat_kernels; kernel->name; kernel++)
        if (any ? kernel->runs_here() : strcasecmp(name, kernel->name) == 0)
            return kernel;
    return NULL;
}
