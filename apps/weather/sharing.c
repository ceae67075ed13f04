#include "sharing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The share is tuned between legs, which grow as the run goes on. */
enum { FIRST_LEG = 16, LONGEST_LEG = 2048 };

static bool uses_both(const weather_sharing *self)
{
    return self->share > 0 && self->share < 1;
}

void weather_sharing_open(weather_sharing *self)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, OFFP_HETEROGENEOUS, uses_both(self) ? "true" : "false");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &self->across);
    MPI_Info_free(&info);
}

void weather_sharing_close(weather_sharing *self)
{
    MPI_Comm_free(&self->across);
}

/* A strip is at least as wide as the halo that it fills. */
int64_t weather_device_columns(const weather_sharing *self)
{
    double all = (double)self->block.count[1], wanted = round(self->share * all);
    return (int64_t)(uses_both(self) ? fmin(fmax(wanted, HALO), all - HALO) : wanted);
}

static void copy_strip(const offp_block *block, int64_t first_column, const weather_strip *strip,
                       bool fills_it)
{
    for (int64_t row = 0; row < strip->rows; row++) {
        for (int variable = 0; variable < VARIABLES; variable++) {
            double *own = weather_row(strip, variable, row);
            for (int64_t i = 0; i < strip->columns; i++) {
                double *whole = weather_cell(block, row, first_column + i) + variable;
                *(fills_it ? &own[i] : whole) = fills_it ? *whole : own[i];
            }
        }
    }
}

/* With both sides at work, a host's neighbours are devices, and a device's are hosts. */
static weather_strip cut_strip(const weather_sharing *self, bool is_devices)
{
    int rank, ranks;
    MPI_Comm_rank(self->across, &rank);
    MPI_Comm_size(self->across, &ranks);
    int64_t hosts_columns = self->block.count[1] - weather_device_columns(self);
    weather_strip strip = {is_devices ? weather_device_columns(self) : hosts_columns,
                           self->model.rows, .comm = self->across,
                           .left =
                               uses_both(self) && is_devices ? rank : (rank + ranks - 1) % ranks,
                           .right = uses_both(self) && !is_devices ? rank : (rank + 1) % ranks};
    if (!(strip.cells = calloc(weather_strip_size(&strip), sizeof *strip.cells))) {
        fputs("offpath-weather: out of memory\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        exit(EXIT_FAILURE);
    }
    copy_strip(&self->block, is_devices ? hosts_columns : 0, &strip, true);
    return strip;
}

static void run_leg(weather_sharing *self, int64_t steps)
{
    weather_strip host = cut_strip(self, false), device = cut_strip(self, true);
    weather_model model = self->model;
    const weather_level *levels = self->levels;
    double *cells = device.cells, hosts_seconds = 0, devices_seconds = 0;
    int64_t step = self->step;
    if (device.columns > 0) {
#pragma omp target nowait firstprivate(model, device) map(to                                       \
                                                          : levels [0:model.rows + 2L * HALO])     \
    map(cells [0:weather_strip_size(&device)], devices_seconds)
        {
            device.cells = cells;
            devices_seconds = weather_advance(&model, levels, &device, step, steps);
        }
    }
    if (host.columns > 0)
        hosts_seconds = weather_advance(&model, levels, &host, step, steps);
#pragma omp taskwait
    copy_strip(&self->block, 0, &host, false);
    copy_strip(&self->block, host.columns, &device, false);
    free(host.cells);
    free(device.cells);
    self->step += steps;

    /* Halfway to the share at which both would have taken as long. */
    double hosts_pace = (double)host.columns / hosts_seconds,
           devices_pace = (double)device.columns / devices_seconds;
    if (self->tunes && hosts_seconds > 0 && devices_seconds > 0)
        self->share = (self->share + devices_pace / (devices_pace + hosts_pace)) / 2;
}

void weather_run_to(weather_sharing *self, int64_t step)
{
    while (self->step < step) {
        double leg =
            self->tunes ? fmin(fmax((double)self->step, FIRST_LEG), LONGEST_LEG) : INFINITY;
        run_leg(self, (int64_t)fmin(leg, (double)(step - self->step)));
    }
}
