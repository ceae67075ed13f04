#include "options.h"

#include "../numbers.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char heat_usage[] =
    "Usage: mpirun -n RANKS offpath-heat [OPTION]...\n"
    "Solves the heat equation on a 3D grid: u' = (1 - 6B) u + B (sum of the six neighbours).\n"
    "\n"
    "  --size N|NxNxN       cells of the grid (default 128); starts from a sum of waves, and\n"
    "                       checks the result against their analytic solution\n"
    "  --init FILE.npy      start from this 3D array instead\n"
    "  --steps S            the step to stop at (default 100; no limit with --tolerance)\n"
    "  --tolerance T        stop once no cell changes by more than T in a step; tested every\n"
    "                       100 steps\n"
    "  --alpha B            from 0 to 1/6 (default 0.125)\n"
    "  --boundary KIND      periodic (default), or zero: the cells outside the grid are 0\n"
    "  --out FILE           write the result as .npy, .vti or .png; may be repeated\n"
    "  --checkpoint NAME    save under this name whenever a checkpoint is due, and at the end;\n"
    "                       when run again, on any number of ranks, go on from there\n"
    "  --checkpoint-every N also save at every Nth step\n"
    "  --history NAME       keep the last steps under this name, for offpath view NAME\n"
    "  --history-every N    steps between two that are kept (default 10)\n"
    "  --history-steps K    how many are kept (default 8)\n"
    "\n"
    "These change the speed, never the result:\n"
    "  --device NAME        opencl[:N] or cuda[:N] to solve there; or, on the host, the queue\n"
    "                       that runs the exchanges: inline (default) or thread\n"
    "  --memory BYTES       keep the grid on the tier (OFFPATH_TIER), and use that much DRAM for "
    "it\n"
    "                       on each rank; also 512M or 2GiB\n"
    "  --kernel NAME        auto (default), avx512, avx2, portable or reference\n"
    "  --steps-per-pass N   steps in one trip through memory (default: chosen)\n"
    "  --tile N|NxNxN       cells of a tile (default: chosen from the caches)\n"
    "\n"
    "  --help, --version\n";

static const double STABLE_ALPHA = 1.0 / 6;

static bool parse_box(const char *text, int64_t box[3])
{
    for (int axis = 0; axis < 3; axis++) {
        char *end;
        errno = 0;
        box[axis] = strtoll(text, &end, 10);
        if (errno || end == text || box[axis] < 1)
            return false;
        if (is_blank(end)) {
            if (axis == 0)
                box[1] = box[2] = box[0];
            return axis != 1;
        }
        text = end + strspn(end, " ");
        if (strncmp(text, "×", strlen("×")) == 0)
            text += strlen("×");
        else if (*text == 'x' || *text == 'X')
            text++;
        else
            return false;
    }
    return false;
}

/* Each returns NULL, or completes "--option VALUE ...". */

static const char *set_alpha(const char *text, heat_options *options)
{
    if (!parse_real(text, &options->alpha))
        return "is not a number such as 0.125 or 1/6";
    if (options->alpha < 0 || options->alpha > STABLE_ALPHA)
        return "is unstable; alpha must be from 0 to 1/6";
    return NULL;
}

static const char *set_kernel(const char *text, heat_options *options)
{
    options->kernel = heat_kernel_find(text);
    if (!options->kernel)
        return "is not a kernel of this build; see --help";
    return options->kernel->runs_here() ? NULL : "needs instructions that this processor lacks";
}

enum {
    SIZE = 256,
    INIT,
    STEPS,
    TOLERANCE,
    ALPHA,
    BOUNDARY,
    OUT,
    CHECKPOINT,
    EVERY,
    HISTORY,
    HISTORY_EVERY,
    HISTORY_STEPS,
    DEVICE,
    MEMORY,
    KERNEL,
    PASS,
    TILE,
    VERSION
};

static const char *set(int option, const char *text, heat_options *options)
{
    int64_t number = 0;
    switch (option) {
    case SIZE:
    case TILE:
        return parse_box(text, option == SIZE ? options->size : options->tile)
                   ? NULL
                   : "is not N or NxNxN with whole numbers from 1 up";
    case INIT:
        options->init = text;
        return NULL;
    case STEPS:
        return parse_whole(text, 0, 0x1p53, &options->steps) ? NULL
                                                             : "is not a whole number from 0 up";
    case TOLERANCE:
        return parse_real(text, &options->tolerance) && options->tolerance > 0
                   ? NULL
                   : "is not a number above 0";
    case ALPHA:
        return set_alpha(text, options);
    case BOUNDARY:
        options->periodic = strcasecmp(text, "periodic") == 0;
        return options->periodic || strcasecmp(text, "zero") == 0 ? NULL
                                                                  : "is not periodic or zero";
    case OUT:
        if (options->output_count == HEAT_MOST_OUTPUTS)
            return "is one too many; the limit is 64 files";
        options->outputs[options->output_count++] = text;
        return NULL;
    case CHECKPOINT:
        options->checkpoint = text;
        return NULL;
    case HISTORY:
        options->history = text;
        return NULL;
    case HISTORY_STEPS:
        return parse_whole(text, 1, 256, &options->history_steps)
                   ? NULL
                   : "is not a whole number from 1 to 256";
    case EVERY:
    case HISTORY_EVERY:
        return parse_whole(text, 1, 0x1p53,
                           option == EVERY ? &options->checkpoint_every : &options->history_every)
                   ? NULL
                   : "is not a whole number from 1 up";
    case DEVICE:
        options->device = text;
        return NULL;
    case MEMORY:
        options->has_budget = true;
        return parse_bytes(text, &options->budget) ? NULL
                                                   : "is not a size such as 512M, 1.5GB or 2GiB";
    case KERNEL:
        return set_kernel(text, options);
    default:
        if (!parse_whole(text, 1, 1024, &number))
            return "is not a whole number from 1 to 1024";
        options->steps_per_pass = (int)number;
        return NULL;
    }
}

static bool read_arguments(int argc, char **argv, heat_options *options, char *message)
{
    static const struct option known[] = {
        {"size", required_argument, NULL, SIZE},
        {"init", required_argument, NULL, INIT},
        {"steps", required_argument, NULL, STEPS},
        {"tolerance", required_argument, NULL, TOLERANCE},
        {"alpha", required_argument, NULL, ALPHA},
        {"boundary", required_argument, NULL, BOUNDARY},
        {"out", required_argument, NULL, OUT},
        {"checkpoint", required_argument, NULL, CHECKPOINT},
        {"checkpoint-every", required_argument, NULL, EVERY},
        {"history", required_argument, NULL, HISTORY},
        {"history-every", required_argument, NULL, HISTORY_EVERY},
        {"history-steps", required_argument, NULL, HISTORY_STEPS},
        {"device", required_argument, NULL, DEVICE},
        {"memory", required_argument, NULL, MEMORY},
        {"kernel", required_argument, NULL, KERNEL},
        {"steps-per-pass", required_argument, NULL, PASS},
        {"tile", required_argument, NULL, TILE},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, VERSION},
        {0},
    };
    opterr = 0;
    for (int at = optind, index = 0, option;
         (option = getopt_long(argc, argv, "+:h", known, &index)) != -1; at = optind) {
        options->help |= option == 'h';
        options->version |= option == VERSION;
        if (option == '?' || option == ':') {
            snprintf(message, HEAT_MESSAGE_MAX, "%.100s %s; see --help", argv[at],
                     option == ':' ? "needs a value" : "is not an option");
            return false;
        }
        const char *problem =
            option == 'h' || option == VERSION ? NULL : set(option, optarg, options);
        if (problem) {
            snprintf(message, HEAT_MESSAGE_MAX, "--%s %.200s %s", known[index].name, optarg,
                     problem);
            return false;
        }
    }
    if (optind < argc)
        snprintf(message, HEAT_MESSAGE_MAX, "%.100s is not an option; see --help", argv[optind]);
    return optind == argc;
}

bool heat_options_parse(int argc, char **argv, heat_options *options,
                        char message[HEAT_MESSAGE_MAX])
{
    *options = (heat_options){.steps = -1,
                              .alpha = 0.125,
                              .periodic = true,
                              .device = "inline",
                              .kernel = heat_kernel_find("auto")};
    if (!read_arguments(argc, argv, options, message))
        return false;
    if (options->init && options->size[0] > 0) {
        snprintf(message, HEAT_MESSAGE_MAX,
                 "--size and --init exclude each other: the file has a size");
        return false;
    }
    if (options->checkpoint_every > 0 && !options->checkpoint) {
        snprintf(message, HEAT_MESSAGE_MAX, "--checkpoint-every needs --checkpoint NAME");
        return false;
    }
    if ((options->history_every > 0 || options->history_steps > 0) && !options->history) {
        snprintf(message, HEAT_MESSAGE_MAX,
                 "--history-every and --history-steps need --history NAME");
        return false;
    }
    if (options->has_budget && strcasecmp(options->device, "inline") != 0 &&
        strcasecmp(options->device, "thread") != 0) {
        snprintf(message, HEAT_MESSAGE_MAX, "--memory is for the host, not for --device %.100s",
                 options->device);
        return false;
    }
    options->history_every = options->history_every > 0 ? options->history_every : 10;
    options->history_steps = options->history_steps > 0 ? options->history_steps : 8;
    if (options->size[0] == 0)
        options->size[0] = options->size[1] = options->size[2] = 128;
    if (options->steps < 0)
        options->steps = options->tolerance > 0 ? INT64_MAX : 100;
    return true;
}
