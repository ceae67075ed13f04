/* The command line of offpath-heat. */
#ifndef HEAT_OPTIONS_H
#define HEAT_OPTIONS_H

#include "kernels.h"

enum { HEAT_MOST_OUTPUTS = 64, HEAT_MESSAGE_MAX = 512 };

typedef struct {
    int64_t size[3];
    const char *init; /* NULL: the built-in start */
    int64_t steps;
    double alpha;
    bool periodic;
    double tolerance; /* 0: none */
    const char *outputs[HEAT_MOST_OUTPUTS];
    int output_count;
    const char *checkpoint;   /* NULL: none */
    int64_t checkpoint_every; /* 0: only when one is due */
    const char *history;      /* NULL: none */
    int64_t history_every, history_steps;
    bool has_budget;
    size_t budget; /* of DRAM, for a rank */
    const char *device;
    const heat_kernel *kernel;
    int steps_per_pass;
    int64_t tile[3];
    bool help, version;
} heat_options;

extern const char heat_usage[];

/* On failure, `message` says why. */
bool heat_options_parse(int argc, char **argv, heat_options *options,
                        char message[HEAT_MESSAGE_MAX]);

#endif
