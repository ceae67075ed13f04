/* Dry compressible flow in a vertical plane, over a hydrostatic background: periodic in x, with
 * walls below and above. Finite volumes, fourth-order interpolation to the faces, hyperviscosity,
 * and three Runge-Kutta stages for one direction after the other. Units are SI. */
#ifndef WEATHER_MODEL_H
#define WEATHER_MODEL_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first and the last are departures from the background. */
enum { DENSITY, X_MOMENTUM, Z_MOMENTUM, DENSITY_THETA, VARIABLES };
enum { HALO = 2, PRESSURE_TERMS = 12 };

#define GRAVITY 9.8

typedef struct {
    int64_t columns, rows;
    double dx, dz, dt, end_time;
    int64_t steps;
    double pressure_series[PRESSURE_TERMS]; /* of (1 + x)^gamma - 1, from x^1 on */
} weather_model;

typedef struct {
    double density, density_theta, pressure;
} weather_air;

/* One for each row from -HALO on, up to rows + HALO. */
typedef struct {
    weather_air cell, lower_face;
} weather_level;

/* Some columns, with a halo on all sides: variable by variable, and row by row. */
typedef struct {
    int64_t columns, rows;
    double *cells;
    MPI_Comm comm;
    int left, right;
} weather_strip;

#pragma omp declare target

static inline size_t weather_strip_size(const weather_strip *strip)
{
    return (size_t)(VARIABLES * (strip->rows + 2L * HALO) * (strip->columns + 2L * HALO));
}

/* At column 0. */
static inline double *weather_row(const weather_strip *strip, int variable, int64_t row)
{
    return strip->cells +
           (variable * (strip->rows + 2L * HALO) + row + HALO) * (strip->columns + 2L * HALO) +
           HALO;
}

/* dynamics.c, for host and device alike. Returns the seconds spent on other than messages. */
double weather_advance(const weather_model *model, const weather_level levels[],
                       const weather_strip *strip, int64_t first_step, int64_t steps);

#pragma omp end declare target

/* atmosphere.c */
typedef enum { WEATHER_THERMAL, WEATHER_COLLISION } weather_case;

weather_model weather_model_of(int64_t columns, int64_t rows, double seconds);
void weather_find_levels(const weather_model *model, weather_level levels[]);
void weather_start_cell(const weather_model *model, weather_case which, int64_t row, int64_t column,
                        double cell[VARIABLES]);

/* A cell's departures from the background: of potential temperature, and of kinetic, internal and
 * potential energy together. */
double weather_theta(const weather_air *air, const double cell[VARIABLES]);
double weather_energy(const weather_air *air, double height, const double cell[VARIABLES]);
double weather_background_energy(const weather_air *air, double height);

#endif
