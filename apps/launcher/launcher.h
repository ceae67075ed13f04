/* A program's side of a device queue: its own kernels, copies and memory. An ordinary program would
 * link one vendor's library for this; Offpath's programs and tests load it, to start anywhere.
 * What returns false leaves the reason in `failure`. */
#ifndef LAUNCHER_H
#define LAUNCHER_H

#include <offpath.h>

enum { LAUNCHER_MOST_ARGUMENTS = 16, LAUNCHER_MOST_KERNELS = 4 };

/* A kernel takes memory as two arguments: a pointer, and a long with the bytes to add to it. */
typedef struct {
    const void *memory; /* NULL: one of the others */
    union {
        int64_t whole;
        double real;
    };
} launcher_argument;

typedef struct {
    const char *source, *ptx;
    const char *names[LAUNCHER_MOST_KERNELS];
} launcher_program;

typedef struct launcher launcher;

/* Only `finish` blocks. Work goes into the queue's stream. */
typedef struct {
    /* OpenCL C sees ON_A_CPU defined if the device is one. */
    bool (*load)(launcher *self, const launcher_program *program);
    /* Kernels must cope with more threads along x than were asked for. */
    bool (*run)(launcher *self, int kernel, int64_t x, int64_t y, int count,
                const launcher_argument arguments[]);
    bool (*read)(launcher *self, void *host, const void *memory, size_t bytes);
    bool (*write)(launcher *self, void *memory, const void *host, size_t bytes);
    bool (*finish)(launcher *self);
    /* The driver's own memory, not offp_alloc's. */
    bool (*allocate)(launcher *self, size_t bytes, void **memory);
    void (*release)(launcher *self, void *memory);
    /* Copies keep their order only with pinned memory. `host` is on a page boundary. */
    bool (*pin)(launcher *self, void *host, size_t bytes, bool pinned);
    void (*close)(launcher *self);
} launcher_table;

struct launcher {
    const launcher_table *table; /* NULL for a queue on the host */
    offp_queue *queue;
    void *stream;
    void *kernels[LAUNCHER_MOST_KERNELS];
    bool is_cpu;
    bool shares_memory; /* the host may touch what offp_alloc returns */
    char name[128], failure[512];
};

/* `device` is the name that the queue was created with. Close it even if this fails. */
bool launcher_open(launcher *self, const char *device, offp_queue *queue);
void launcher_close(launcher *self);

/* Gives a plain "cuda" or "hip" a number, so that a node's ranks share out its GPUs. Collective. */
void launcher_choose(const char *device, MPI_Comm comm, char *chosen, size_t size);

/* For the tables. */
bool launcher_fail(launcher *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool launcher_bind(void *library, const char *name, void *pointer);
bool launcher_open_opencl(launcher *self);
bool launcher_open_gpu(launcher *self, bool is_hip);
int launcher_count_gpus(bool is_hip);

#endif
