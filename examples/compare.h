/* Runs one kernel in a plain time loop and in the sweep, and compares bytes and times. */
#ifndef EXAMPLES_COMPARE_H
#define EXAMPLES_COMPARE_H

#include <offpath.h>

typedef struct {
    int ndims;
    int64_t default_size;
    MPI_Datatype type;
    void (*kernel)(const offp_tile *tile, void *context); /* of radius 1 */
    void (*start)(void *cell, uint64_t random_bits);
} example;

/* The program's main, with the arguments [SIZE [STEPS]]. The grid is periodic. */
int example_compare(const example *stencil, int argc, char **argv);

#endif
