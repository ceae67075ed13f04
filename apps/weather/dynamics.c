/* Only the four basic operations are used here, and none is fused. So a cell gets the same bits on
 * any processor, whichever strip it lies in. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma omp declare target

static const double HYPERVISCOSITY = 0.05;

typedef struct {
    const weather_model *model;
    const weather_level *levels; /* at row 0 */
    double *fluxes[2];           /* through a row of faces, variable by variable */
    double *messages;
    double waiting;
} workspace;

/* One stage: `to` is `start` plus `dt` times the tendency of `from`. */
typedef struct {
    const weather_strip *start, *from, *to;
    double dt;
} stage;

/* Face i lies between cells[-step + i] and cells[i]. */
typedef struct {
    const double *cells;
    int64_t count, step, to_next_variable;
    weather_air air;
    double damping;
    int normal;     /* the momentum through them */
    double is_open; /* 0 at a wall, and else 1 */
} faces;

static inline double interpolate(const double *cell, int64_t step)
{
    return (7 * (cell[-step] + cell[0]) - (cell[-2 * step] + cell[step])) * (1.0 / 12);
}

static inline double third_difference(const double *cell, int64_t step)
{
    return (cell[step] - cell[-2 * step]) - 3 * (cell[0] - cell[-step]);
}

static void find_fluxes(const weather_model *model, faces at, double *restrict fluxes)
{
    int along = X_MOMENTUM + Z_MOMENTUM - at.normal;
    const double *mass = at.cells, *through = mass + at.normal * at.to_next_variable;
    const double *sideways = mass + along * at.to_next_variable,
                 *heat = mass + DENSITY_THETA * at.to_next_variable;
    double per_background = 1 / at.air.density_theta;
#pragma omp simd
    for (int64_t i = 0; i < at.count; i++) {
        double momentum = at.is_open * interpolate(through + i, at.step),
               excess = interpolate(heat + i, at.step);
        double speed = momentum / (at.air.density + interpolate(mass + i, at.step)), rise = 0;
#pragma unroll
        for (int n = PRESSURE_TERMS - 1; n >= 0; n--)
            rise = (rise + model->pressure_series[n]) * (excess * per_background);
        fluxes[i] = momentum + at.is_open * at.damping * third_difference(mass + i, at.step);
        fluxes[at.normal * at.count + i] = speed * momentum + at.air.pressure * rise +
                                           at.damping * third_difference(through + i, at.step);
        fluxes[along * at.count + i] = speed * interpolate(sideways + i, at.step) +
                                       at.damping * third_difference(sideways + i, at.step);
        fluxes[DENSITY_THETA * at.count + i] = speed * (at.air.density_theta + excess) +
                                               at.damping * third_difference(heat + i, at.step);
    }
}

static faces faces_of(const stage *now, int64_t row, double width)
{
    const double *cells = weather_row(now->from, DENSITY, row);
    return (faces){cells, .to_next_variable = weather_row(now->from, DENSITY + 1, row) - cells,
                   .damping = HYPERVISCOSITY * width / (16 * now->dt), .is_open = 1};
}

static void update_row(const stage *now, int variable, int64_t row, const double *in,
                       const double *out, double width)
{
    const double *start = weather_row(now->start, variable, row);
    double *to = weather_row(now->to, variable, row), rate = now->dt / width;
    int64_t columns = now->to->columns;
#pragma omp simd
    for (int64_t i = 0; i < columns; i++)
        to[i] = start[i] + rate * (in[i] - out[i]);
}

static void exchange_halos(workspace *work, const weather_strip *strip)
{
    enum { LEFTWARDS, RIGHTWARDS };
    int count = (int)(strip->rows * VARIABLES * HALO);
    double *to_left = work->messages, *to_right = to_left + count, *from_left = to_right + count,
           *from_right = from_left + count;
    MPI_Request requests[4];
    for (int64_t line = 0; line < VARIABLES * strip->rows; line++) {
        const double *row = weather_row(strip, (int)(line / strip->rows), line % strip->rows);
        memcpy(to_left + line * HALO, row, HALO * sizeof *row);
        memcpy(to_right + line * HALO, row + strip->columns - HALO, HALO * sizeof *row);
    }
    double began = MPI_Wtime();
    MPI_Irecv(from_left, count, MPI_DOUBLE, strip->left, RIGHTWARDS, strip->comm, &requests[0]);
    MPI_Irecv(from_right, count, MPI_DOUBLE, strip->right, LEFTWARDS, strip->comm, &requests[1]);
    MPI_Isend(to_left, count, MPI_DOUBLE, strip->left, LEFTWARDS, strip->comm, &requests[2]);
    MPI_Isend(to_right, count, MPI_DOUBLE, strip->right, RIGHTWARDS, strip->comm, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    work->waiting += MPI_Wtime() - began;
    for (int64_t line = 0; line < VARIABLES * strip->rows; line++) {
        double *row = weather_row(strip, (int)(line / strip->rows), line % strip->rows);
        memcpy(row - HALO, from_left + line * HALO, HALO * sizeof *row);
        memcpy(row + strip->columns, from_right + line * HALO, HALO * sizeof *row);
    }
}

static void move_in_x(workspace *work, const stage *now)
{
    exchange_halos(work, now->from);
    for (int64_t row = 0; row < now->from->rows; row++) {
        faces at = faces_of(now, row, work->model->dx);
        at.count = now->from->columns + 1, at.step = 1, at.normal = X_MOMENTUM;
        at.air = work->levels[row].cell;
        find_fluxes(work->model, at, work->fluxes[0]);
        for (int variable = 0; variable < VARIABLES; variable++) {
            const double *fluxes = work->fluxes[0] + variable * at.count;
            update_row(now, variable, row, fluxes, fluxes + 1, work->model->dx);
        }
    }
}

/* Behind a wall the air stands still vertically, and is otherwise as just inside it. */
static void fill_behind_wall(const workspace *work, const weather_strip *strip, int64_t row,
                             int64_t inside)
{
    double ratio = work->levels[row].cell.density / work->levels[inside].cell.density;
    for (int variable = 0; variable < VARIABLES; variable++) {
        double factor = variable == Z_MOMENTUM ? 0 : variable == X_MOMENTUM ? ratio : 1;
        const double *from = weather_row(strip, variable, inside);
        double *to = weather_row(strip, variable, row);
        for (int64_t i = 0; i < strip->columns; i++)
            to[i] = factor * from[i];
    }
}

static void move_in_z(workspace *work, const stage *now)
{
    int64_t rows = now->from->rows, columns = now->from->columns;
    for (int depth = 1; depth <= HALO; depth++) {
        fill_behind_wall(work, now->from, -depth, 0);
        fill_behind_wall(work, now->from, rows - 1 + depth, rows - 1);
    }
    for (int64_t face = 0; face <= rows; face++) {
        double *below = work->fluxes[(face + 1) % 2], *above = work->fluxes[face % 2];
        faces at = faces_of(now, face, work->model->dz);
        at.count = columns, at.step = columns + 2L * HALO, at.normal = Z_MOMENTUM;
        at.air = work->levels[face].lower_face;
        at.is_open = face > 0 && face < rows;
        find_fluxes(work->model, at, above);
        if (face == 0)
            continue;
        for (int variable = 0; variable < VARIABLES; variable++)
            update_row(now, variable, face - 1, below + variable * columns,
                       above + variable * columns, work->model->dz);
        const double *excess = weather_row(now->from, DENSITY, face - 1);
        double *momentum = weather_row(now->to, Z_MOMENTUM, face - 1), pull = now->dt * GRAVITY;
        for (int64_t i = 0; i < columns; i++)
            momentum[i] -= pull * excess[i];
    }
}

static double *allocate(size_t count)
{
    double *values = calloc(count, sizeof *values);
    if (!values) {
        printf("offpath-weather: out of memory\n");
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        exit(EXIT_FAILURE);
    }
    return values;
}

double weather_advance(const weather_model *model, const weather_level levels[],
                       const weather_strip *strip, int64_t first_step, int64_t steps)
{
    size_t faces_count = VARIABLES * ((size_t)strip->columns + 1), size = weather_strip_size(strip);
    double *memory =
        allocate(2 * size + 2 * faces_count + 4 * (size_t)strip->rows * VARIABLES * HALO);
    weather_strip third = *strip, half = *strip;
    third.cells = memory, half.cells = memory + size;
    double *fluxes = memory + 2 * size, began = MPI_Wtime();
    workspace work = {
        model, levels + HALO, {fluxes, fluxes + faces_count}, .messages = fluxes + 2 * faces_count};
    for (int64_t step = first_step; step < first_step + steps; step++) {
        double dt =
            step + 1 < model->steps ? model->dt : model->end_time - (double)step * model->dt;
        const stage stages[] = {{strip, strip, &third, dt / 3},
                                {strip, &third, &half, dt / 2},
                                {strip, &half, strip, dt}};
        /* The directions take turns to go first, which keeps the splitting of second order. */
        for (int turn = 0; turn < 2; turn++)
            for (int i = 0; i < 3; i++)
                ((step + turn) % 2 == 0 ? move_in_x : move_in_z)(&work, &stages[i]);
    }
    free(memory);
    return MPI_Wtime() - began - work.waiting;
}

#pragma omp end declare target
