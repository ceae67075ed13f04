/* The background, the start, and what is measured. The two cases are miniWeather's. */
#include "model.h"

#include <math.h>

static const double WIDTH = 2e4, HEIGHT = 1e4, THETA = 300, GROUND_PRESSURE = 1e5;
static const double CP = 1004, CV = 717, GAS_CONSTANT = 287;
static const double COURANT = 1.5, FASTEST_WAVE = 450;

/* Gauss and Legendre's, on a cell of width 1. */
enum { POINTS = 3 };
static const double PLACES[POINTS] = {0.1127016653792583, 0.5, 0.8872983346207417};
static const double WEIGHTS[POINTS] = {5.0 / 18, 8.0 / 18, 5.0 / 18};

weather_model weather_model_of(int64_t columns, int64_t rows, double seconds)
{
    weather_model model = {columns, rows, WIDTH / (double)columns, HEIGHT / (double)rows,
                           .end_time = seconds};
    model.dt = COURANT * fmin(model.dx, model.dz) / FASTEST_WAVE;
    model.steps = (int64_t)ceil(seconds / model.dt - 1e-6);
    double coefficient = 1;
    for (int n = 0; n < PRESSURE_TERMS; n++)
        model.pressure_series[n] = coefficient *= (CP / CV - n) / (n + 1);
    return model;
}

static double pressure_of(double density_theta)
{
    return GROUND_PRESSURE * pow(GAS_CONSTANT * density_theta / GROUND_PRESSURE, CP / CV);
}

/* With the same potential temperature at all heights. */
static weather_air air_at(double height)
{
    double exner = 1 - GRAVITY * height / (CP * THETA);
    double density = GROUND_PRESSURE * pow(exner, CV / GAS_CONSTANT) / (GAS_CONSTANT * THETA);
    return (weather_air){density, density * THETA, pressure_of(density * THETA)};
}

void weather_find_levels(const weather_model *model, weather_level levels[])
{
    for (int64_t row = -HALO; row < model->rows + HALO; row++) {
        double density = 0;
        for (int i = 0; i < POINTS; i++)
            density += WEIGHTS[i] * air_at(((double)row + PLACES[i]) * model->dz).density;
        levels[row + HALO] =
            (weather_level){{density, density * THETA, pressure_of(density * THETA)},
                            air_at((double)row * model->dz)};
    }
}

/* From 1 in the middle to 0 at its edge. */
static double bubble(double x, double z, double height)
{
    static const double radius = 2000;
    double distance = hypot(x - WIDTH / 2, z - height) / radius;
    return distance < 1 ? pow(cos(M_PI / 2 * distance), 2) : 0;
}

void weather_start_cell(const weather_model *model, weather_case which, int64_t row, int64_t column,
                        double cell[VARIABLES])
{
    cell[DENSITY] = cell[X_MOMENTUM] = cell[Z_MOMENTUM] = cell[DENSITY_THETA] = 0;
    for (int k = 0; k < POINTS; k++) {
        double z = ((double)row + PLACES[k]) * model->dz, density = air_at(z).density;
        for (int i = 0; i < POINTS; i++) {
            double x = ((double)column + PLACES[i]) * model->dx;
            double warmth = which == WEATHER_THERMAL
                                ? 3 * bubble(x, z, 2000)
                                : 20 * (bubble(x, z, 2000) - bubble(x, z, 8000));
            cell[DENSITY_THETA] += WEIGHTS[k] * WEIGHTS[i] * density * warmth;
        }
    }
}

double weather_theta(const weather_air *air, const double cell[VARIABLES])
{
    return (air->density_theta + cell[DENSITY_THETA]) / (air->density + cell[DENSITY]) - THETA;
}

double weather_background_energy(const weather_air *air, double height)
{
    return CV / GAS_CONSTANT * air->pressure + air->density * GRAVITY * height;
}

double weather_energy(const weather_air *air, double height, const double cell[VARIABLES])
{
    double momentum = hypot(cell[X_MOMENTUM], cell[Z_MOMENTUM]);
    return momentum * momentum / (2 * (air->density + cell[DENSITY])) +
           cell[DENSITY] * GRAVITY * height +
           CV / GAS_CONSTANT *
               (pressure_of(air->density_theta + cell[DENSITY_THETA]) - air->pressure);
}
