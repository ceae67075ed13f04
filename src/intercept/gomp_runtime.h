/* Finds the libgomp that a piece of code was bound to. A process can have several: Python packages
 * bring their own, and a team started in the wrong one would have every thread do all the work. */
#ifndef OFFP_INTERCEPT_GOMP_RUNTIME_H
#define OFFP_INTERCEPT_GOMP_RUNTIME_H

#include <stdbool.h>

/* The loops that start a team, by whether they take a chunk size. */
#define OFFP_GOMP_CHUNKED_LOOPS(X)                                                                 \
    X(parallel_loop_static)                                                                        \
    X(parallel_loop_dynamic) X(parallel_loop_guided) X(parallel_loop_nonmonotonic_dynamic)         \
        X(parallel_loop_nonmonotonic_guided)
#define OFFP_GOMP_RUNTIME_LOOPS(X)                                                                 \
    X(parallel_loop_runtime)                                                                       \
    X(parallel_loop_nonmonotonic_runtime) X(parallel_loop_maybe_nonmonotonic_runtime)

/* Where a thread waits for others, by whether they can be cancelled. */
#define OFFP_GOMP_WAITS(X)                                                                         \
    X(barrier)                                                                                     \
    X(loop_end) X(sections_end) X(taskwait) X(taskgroup_end) X(critical_start) X(ordered_start)
#define OFFP_GOMP_CANCELLABLE_WAITS(X) X(barrier_cancel) X(loop_end_cancel) X(sections_end_cancel)

#define OFFP_GOMP_FUNCTIONS(X)                                                                     \
    OFFP_GOMP_CHUNKED_LOOPS(X)                                                                     \
    OFFP_GOMP_RUNTIME_LOOPS(X) OFFP_GOMP_WAITS(X) OFFP_GOMP_CANCELLABLE_WAITS(X) X(parallel)       \
        X(parallel_sections) X(parallel_reductions) X(critical_name_start) X(single_copy_start)    \
            X(task) X(taskloop) X(taskloop_ull)

typedef struct {
#define OFFP_GOMP_MEMBER(name) void (*name)(void); /* NOLINT(bugprone-macro-parentheses) */
    OFFP_GOMP_FUNCTIONS(OFFP_GOMP_MEMBER)
    bool measured; /* not if it is LLVM's runtime in GCC's dress, which tells of itself by OMPT */
} offp_gomp;

/* NULL for an address in this library. */
const offp_gomp *offp_gomp_of(const void *code);

#endif
