/* Shares a rank's columns between its host and its device, which takes the right-hand ones. */
#ifndef WEATHER_SHARING_H
#define WEATHER_SHARING_H

#include "model.h"

#include <offpath.h>

typedef struct {
    weather_model model;
    weather_level *levels;
    offp_block block; /* the rank's cells, with a component for each variable */
    double share;     /* the device's. If it is 0 or 1 on one rank, it is so on all */
    bool tunes;
    MPI_Comm across;
    int64_t step;
} weather_sharing;

static inline double *weather_cell(const offp_block *block, int64_t row, int64_t column)
{
    return (double *)block->origin + row * block->stride[0] + column * block->stride[1];
}

/* All are collective. */
void weather_sharing_open(weather_sharing *self);
void weather_sharing_close(weather_sharing *self);
void weather_run_to(weather_sharing *self, int64_t step);

int64_t weather_device_columns(const weather_sharing *self);

#endif
