/* offpath-weather: host and device each advance their own columns, and exchange halos with MPI. */
#include "options.h"
#include "sharing.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { EXIT_USAGE = 2 };

typedef struct {
    int rank, ranks;
    weather_options options;
    weather_sharing sharing;
    offp_field *state, *picture;
} job;

/* Every rank fails alike, so rank 0 speaks for all. */
_Noreturn static void refuse(const job *run, int status, const char *message)
{
    if (run->rank == 0)
        fprintf(stderr, "offpath-weather: %s\n", message);
    MPI_Finalize();
    exit(status);
}

static void require(const job *run, offp_status status)
{
    if (status == OFFP_ERR_TIMEOUT || status == OFFP_ERR_MPI) { /* the others may not know */
        fprintf(stderr, "offpath-weather: %s\n", offp_last_error());
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    if (status != OFFP_OK)
        refuse(run, EXIT_FAILURE, offp_last_error());
}

static void choose_share(job *run)
{
    int64_t narrowest = run->options.columns / run->ranks;
    double asked = run->options.share;
    bool can_split = narrowest >= 2L * HALO;
    run->sharing.tunes = asked < 0 && can_split && offp_regions_have_mpi();
    run->sharing.share = run->sharing.tunes ? 0.5 : fmax(asked, 0);
    if (asked > 0 && !offp_regions_have_mpi())
        refuse(run, EXIT_USAGE,
               "--share needs devices: start it with offpath run -n RANKS --offload ARCH");
    if (narrowest < HALO || (asked > 0 && asked < 1 && !can_split))
        refuse(run, EXIT_USAGE,
               "there are too many ranks: each host and each device needs two columns");
}

static void set_up(job *run)
{
    const weather_options *options = &run->options;
    weather_sharing *sharing = &run->sharing;
    offp_comm *comm;
    offp_queue *queue;
    offp_grid *grid;
    offp_grid_desc plane = {
        sizeof plane, 2, {options->rows, options->columns}, .ranks = {1, run->ranks}};
    offp_field_desc state = {sizeof state, MPI_DOUBLE, .components = VARIABLES},
                    one = {sizeof one, .type = MPI_DOUBLE};
    require(run, offp_comm_create(MPI_COMM_WORLD, &comm));
    require(run, offp_queue_create("inline", NULL, &queue));
    require(run, offp_grid_create(comm, &plane, &grid));
    require(run, offp_field_create(grid, queue, &state, &run->state));
    require(run, offp_field_create(grid, queue, &one, &run->picture));
    require(run, offp_field_block(run->state, &sharing->block));
    sharing->model = weather_model_of(options->columns, options->rows, options->seconds);
    sharing->levels = calloc((size_t)(options->rows + 2L * HALO), sizeof *sharing->levels);
    if (!sharing->levels)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    weather_find_levels(&sharing->model, sharing->levels);
    for (int64_t row = 0; row < options->rows; row++)
        for (int64_t i = 0; i < sharing->block.count[1]; i++)
            weather_start_cell(&sharing->model, options->which, row, sharing->block.start[1] + i,
                               weather_cell(&sharing->block, row, i));
    weather_sharing_open(sharing);
}

/* A picture has its first row at the top. */
static void paint(const job *run)
{
    const weather_sharing *sharing = &run->sharing;
    offp_block picture;
    offp_field_block(run->picture, &picture);
    for (int64_t row = 0, rows = picture.count[0]; row < rows; row++)
        for (int64_t i = 0; i < picture.count[1]; i++)
            *weather_cell(&picture, rows - 1 - row, i) = weather_theta(
                &sharing->levels[row + HALO].cell, weather_cell(&sharing->block, row, i));
}

/* With a negative number, under their plain names. */
static void write_outputs(const job *run, int64_t number,
                          offp_status (*write)(offp_field *, const char *, const char *))
{
    paint(run);
    for (int i = 0; i < run->options.output_count; i++) {
        const char *name = run->options.outputs[i], *dot = strrchr(name, '.');
        char numbered[PATH_MAX + 32];
        bool is_picture = dot && strcasecmp(dot, ".png") == 0;
        if (number >= 0 && dot)
            snprintf(numbered, sizeof numbered, "%.*s-%04" PRId64 "%s", (int)(dot - name), name,
                     number, dot);
        require(run, write(is_picture ? run->picture : run->state, is_picture ? "theta" : "state",
                           number >= 0 && dot ? numbered : name));
    }
}

/* The departures are summed apart from the background, which would drown their last digits. */
typedef struct {
    double mass, energy, background_mass, background_energy;
} totals;

static totals add_up(const weather_sharing *sharing)
{
    totals sum = {0};
    for (int64_t row = 0; row < sharing->model.rows; row++) {
        const weather_air *air = &sharing->levels[row + HALO].cell;
        double height = ((double)row + 0.5) * sharing->model.dz;
        for (int64_t i = 0; i < sharing->block.count[1]; i++) {
            sum.mass += weather_cell(&sharing->block, row, i)[DENSITY];
            sum.energy += weather_energy(air, height, weather_cell(&sharing->block, row, i));
            sum.background_mass += air->density;
            sum.background_energy += weather_background_energy(air, height);
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, sizeof sum / sizeof sum.mass, MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    return sum;
}

/* Returns the seconds spent stepping. */
static double simulate(job *run)
{
    weather_sharing *sharing = &run->sharing;
    double seconds = 0, between = fmax(run->options.every / sharing->model.dt, 1);
    for (int64_t frame = 0; frame == 0 || sharing->step < sharing->model.steps; frame++) {
        double due = run->options.every > 0 ? round((double)frame * between) : INFINITY,
               began = MPI_Wtime();
        weather_run_to(sharing, (int64_t)fmin(due, (double)sharing->model.steps));
        seconds += MPI_Wtime() - began;
        if ((double)sharing->step == due)
            write_outputs(run, frame, offp_field_write);
    }
    return seconds;
}

static void run_job(job *run)
{
    choose_share(run);
    set_up(run);
    write_outputs(run, -1, offp_field_check_write);
    totals before = add_up(&run->sharing);
    double seconds = simulate(run);
    totals after = add_up(&run->sharing);
    int64_t offloaded = weather_device_columns(&run->sharing), steps = run->sharing.step;
    MPI_Allreduce(MPI_IN_PLACE, &offloaded, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (!isfinite(after.energy))
        refuse(run, EXIT_FAILURE, "the flow has become unstable");
    write_outputs(run, -1, offp_field_write);
    if (run->rank == 0)
        printf("grid           %" PRId64 " x %" PRId64 " on %d rank%s\n"
               "on devices     %" PRId64 " columns%s\n"
               "steps          %" PRId64 " in %.3f s\n"
               "mass change    %.3e\n"
               "energy change  %.6e\n",
               run->options.columns, run->options.rows, run->ranks, run->ranks == 1 ? "" : "s",
               offloaded, run->sharing.tunes ? " (tuned)" : "", steps, seconds,
               (after.mass - before.mass) / (before.mass + before.background_mass),
               (after.energy - before.energy) / (before.energy + before.background_energy));
    weather_sharing_close(&run->sharing);
}

int main(int argc, char **argv)
{
    static job run;
    char message[WEATHER_MESSAGE_MAX];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &run.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &run.ranks);
    if (!weather_options_parse(argc, argv, &run.options, message))
        refuse(&run, EXIT_USAGE, message);
    if (!run.options.help && !run.options.version)
        run_job(&run);
    else if (run.rank == 0 && run.options.help)
        fputs(weather_usage, stdout);
    else if (run.rank == 0)
        printf("offpath-weather %s\n", offp_version());
    return MPI_Finalize();
}
