/* offpath-heat: an ordinary MPI program on Offpath's public interface. */
#include "progress.h"
#include "solver.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, TOLERANCE_INTERVAL = 100, FIRST_BATCH = 16 };
static const double SECONDS_A_BATCH = 0.5;

/* Sums of six values must not overflow. */
static const double LARGEST_VALUE = DBL_MAX / 8;

typedef struct {
    int rank, ranks;
    heat_options options;
    offp_comm *comm;
    heat_solver solver;
    double seconds;     /* spent stepping */
    double change;      /* at the last test of the tolerance; negative before */
    double best_change; /* at best_step, when it last fell noticeably */
    int64_t best_step;
} job;

/* Every rank fails alike, so rank 0 speaks for all. Returns false. */
__attribute__((format(printf, 2, 3))) static bool refuse(const job *run, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (run->rank == 0)
        fprintf(stderr, "offpath-heat: %s\n", message);
    return false;
}

static bool succeeded(const job *run, offp_status status)
{
    const char *message = offp_last_error();
    if (status == OFFP_ERR_TIMEOUT || status == OFFP_ERR_MPI) { /* the others may not know */
        fprintf(stderr, "offpath-heat: %s\n", message);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    if (strncmp(message, "rank 0: ", strlen("rank 0: ")) == 0)
        message += strlen("rank 0: ");
    return status == OFFP_OK || refuse(run, "%s", message);
}

static double largest_of_all(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

static bool read_size(job *run)
{
    int ndims;
    if (!succeeded(run, offp_file_shape(run->comm, run->options.init, &ndims, run->options.size)))
        return false;
    return ndims == 3 || refuse(run, "%s has %d %s; the solver needs an array with 3",
                                run->options.init, ndims, ndims == 1 ? "axis" : "axes");
}

static bool check_values(const job *run)
{
    offp_block block = heat_solver_block(&run->solver);
    const int64_t *size = run->options.size;
    int64_t first_bad = INT64_MAX;
    for (int64_t row = 0; row < block.count[0] * block.count[1] && first_bad == INT64_MAX; row++) {
        int64_t i = row / block.count[1], j = row % block.count[1], k = 0;
        const double *u = (const double *)block.origin + i * block.stride[0] + j * block.stride[1];
        while (k < block.count[2] && fabs(u[k]) <= LARGEST_VALUE)
            k++;
        if (k < block.count[2])
            first_bad = ((block.start[0] + i) * size[1] + block.start[1] + j) * size[2] +
                        block.start[2] + k;
    }
    MPI_Allreduce(MPI_IN_PLACE, &first_bad, 1, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD);
    return first_bad == INT64_MAX || refuse(run,
                                            "%s: the value at [%" PRId64 ", %" PRId64 ", %" PRId64
                                            "] is NaN, infinite or too large to add up",
                                            run->options.init, first_bad / size[2] / size[1],
                                            first_bad / size[2] % size[1], first_bad % size[2]);
}

static bool set_up(job *run)
{
    const heat_options *options = &run->options;
    heat_solver *solver = &run->solver;
    if (!succeeded(run, offp_comm_create(MPI_COMM_WORLD, &run->comm)) ||
        (options->init && !read_size(run)) ||
        !succeeded(run, heat_solver_open(solver, run->comm, options)))
        return false;
    offp_field *field = heat_solver_field(solver);
    for (int i = 0; i < options->output_count; i++)
        if (!succeeded(run, offp_field_check_write(field, "u", options->outputs[i])))
            return false;
    if (options->init)
        return succeeded(run, offp_field_read(field, options->init)) && check_values(run);
    offp_block block = heat_solver_block(solver);
    return largest_of_all(!heat_waves_start(&solver->problem, &block)) == 0 ||
           refuse(run, "not enough memory");
}

static void describe(const job *run)
{
    const heat_options *options = &run->options;
    offp_sweep_desc tuning = {.size = sizeof tuning};
    offp_sweep_tuning(run->solver.sweep, &tuning);
    printf("grid      %" PRId64 " x %" PRId64 " x %" PRId64 ", %s boundary, alpha %g\n",
           options->size[0], options->size[1], options->size[2],
           options->periodic ? "periodic" : "zero", options->alpha);
    printf("ranks     %d, with %d thread%s each\n", run->ranks, tuning.threads,
           tuning.threads == 1 ? "" : "s");
    printf("kernel    %s, %d step%s a pass, tiles of %" PRId64 " x %" PRId64 " x %" PRId64 "\n",
           options->kernel->name, tuning.steps_per_pass, tuning.steps_per_pass == 1 ? "" : "s",
           tuning.tile[0], tuning.tile[1], tuning.tile[2]);
    fflush(stdout);
}

static bool has_converged(const job *run)
{
    return run->change >= 0 && run->change <= run->options.tolerance;
}

/* In this many steps even the longest wave dies down. What is left then is rounding, or the
 * checkerboard pattern, which an alpha of 1/6 only flips. */
static bool has_stalled(const job *run)
{
    const int64_t *size = run->options.size;
    double longest = 1 + fmax((double)size[0], fmax((double)size[1], (double)size[2]));
    double patience = fmax(2 * longest * longest / run->options.alpha, 10 * TOLERANCE_INTERVAL);
    return run->options.steps == INT64_MAX && !has_converged(run) &&
           (double)(run->solver.step - run->best_step) > patience;
}

static void measure_change(job *run)
{
    run->change = largest_of_all(heat_solver_last_change(&run->solver));
    if (run->best_step == 0 || run->change < 0.99 * run->best_change) {
        run->best_change = run->change;
        run->best_step = run->solver.step;
    }
}

/* Steps until the next look at the tolerance or the progress line; the same on all ranks. */
static int64_t next_batch(const job *run, bool watched)
{
    int64_t done = run->solver.step, batch = run->options.steps - done;
    if (run->options.tolerance > 0 && batch > TOLERANCE_INTERVAL - done % TOLERANCE_INTERVAL)
        batch = TOLERANCE_INTERVAL - done % TOLERANCE_INTERVAL;
    if (!watched)
        return batch;
    double in_time = done > 0 ? largest_of_all(SECONDS_A_BATCH * (double)done / run->seconds) : 0;
    return (int64_t)fmin((double)batch, fmax(in_time, FIRST_BATCH));
}

static bool solve(job *run)
{
    heat_solver *solver = &run->solver;
    bool shows = run->rank == 0 && heat_progress_is_watched(), watched = largest_of_all(shows) > 0;
    offp_status status = OFFP_OK;
    double began = MPI_Wtime(), shown_at = 0;
    while (status == OFFP_OK && solver->step < run->options.steps && !has_converged(run) &&
           !has_stalled(run)) {
        status = heat_solver_advance(solver, next_batch(run, watched));
        if (status == OFFP_OK && run->options.tolerance > 0 &&
            (solver->step % TOLERANCE_INTERVAL == 0 || solver->step == run->options.steps))
            measure_change(run);
        run->seconds = MPI_Wtime() - began;
        if (shows && status == OFFP_OK && run->seconds - shown_at > SECONDS_A_BATCH / 4) {
            heat_progress_show(solver->step, run->options.steps, run->seconds, run->change);
            shown_at = run->seconds;
        }
    }
    if (shown_at > 0)
        heat_progress_clear();
    if (!succeeded(run, status))
        return false;
    run->seconds = largest_of_all(run->seconds);
    return true;
}

static void report_steps(const job *run)
{
    const int64_t *size = run->options.size;
    double updates = (double)size[0] * (double)size[1] * (double)size[2] * (double)run->solver.step;
    printf("steps     %" PRId64 " in %.3f s\n", run->solver.step, run->seconds);
    if (updates > 0)
        printf("rate      %.0f million cell updates/s\n", updates / run->seconds / 1e6);
    if (run->change >= 0)
        printf("change    %.3e in the last step: %s the tolerance\n", run->change,
               has_converged(run) ? "within" : "still above");
}

static bool check_against_waves(const job *run)
{
    offp_block block = heat_solver_block(&run->solver);
    double error, allowed = heat_waves_allowance(run->solver.step);
    if (largest_of_all(!heat_waves_error(&run->solver.problem, &block, run->solver.step, &error)) >
        0)
        return refuse(run, "not enough memory");
    error = largest_of_all(error);
    if (error > allowed)
        return refuse(run, "the result is %.3e from the analytic solution; rounding explains %.1e",
                      error, allowed);
    if (run->rank == 0)
        printf("check     passed: within %.1e of the analytic solution\n", error);
    return true;
}

static bool run_job(job *run)
{
    if (!set_up(run))
        return false;
    if (run->rank == 0)
        describe(run);
    if (!solve(run))
        return false;
    if (run->rank == 0)
        report_steps(run);
    if (!run->options.init && !check_against_waves(run))
        return false;
    for (int i = 0; i < run->options.output_count; i++) {
        const char *path = run->options.outputs[i];
        if (!succeeded(run, offp_field_write(heat_solver_field(&run->solver), "u", path)))
            return false;
        if (run->rank == 0)
            printf("wrote     %s\n", path);
    }
    return !has_stalled(run) ||
           refuse(
               run,
               "the change has stopped falling at %.3e; use a larger tolerance or a smaller alpha",
               run->change);
}

int main(int argc, char **argv)
{
    job run = {.change = -1};
    char message[HEAT_MESSAGE_MAX] = "the options do not suit every rank's processor";
    bool parsed = heat_options_parse(argc, argv, &run.options, message);
    /* The thread queue can then hand its exchanges to MPI while the sweep computes. */
    int level =
        strcmp(run.options.device, "inline") == 0 ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &run.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &run.ranks);

    int exit_status = EXIT_SUCCESS;
    if (largest_of_all(!parsed) > 0) {
        refuse(&run, "%s", message);
        exit_status = EXIT_USAGE;
    } else if (run.options.help || run.options.version) {
        if (run.rank == 0 && run.options.help)
            fputs(heat_usage, stdout);
        else if (run.rank == 0)
            printf("offpath-heat %s\n", offp_version());
    } else if (!run_job(&run)) {
        exit_status = EXIT_FAILURE;
    }
    fflush(stdout);
    heat_solver_close(&run.solver);
    offp_comm_free(run.comm);
    MPI_Finalize();
    return exit_status;
}
