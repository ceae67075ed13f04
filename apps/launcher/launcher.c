#include "launcher.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool is_kind(const char *device, const char *kind)
{
    return strncasecmp(device + strspn(device, " \t"), kind, strlen(kind)) == 0;
}

bool launcher_open(launcher *self, const char *device, offp_queue *queue)
{
    *self = (launcher){.queue = queue, .shares_memory = true};
    offp_queue_stream(queue, &self->stream);
#ifdef OFFP_HAVE_OPENCL
    if (is_kind(device, "opencl"))
        return launcher_open_opencl(self);
#endif
    return !self->stream || launcher_open_gpu(self, is_kind(device, "hip"));
}

void launcher_close(launcher *self)
{
    if (self->table && self->table->close)
        self->table->close(self);
    self->table = NULL;
}

void launcher_choose(const char *device, MPI_Comm comm, char *chosen, size_t size)
{
    MPI_Comm node;
    int rank;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank);
    MPI_Comm_free(&node);
    bool is_hip = strcasecmp(device, "hip") == 0;
    int gpus = is_hip || strcasecmp(device, "cuda") == 0 ? launcher_count_gpus(is_hip) : 0;
    if (gpus > 0)
        snprintf(chosen, size, "%s:%d", device, rank % gpus);
    else
        snprintf(chosen, size, "%s", device);
}

bool launcher_fail(launcher *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->failure, sizeof self->failure, format, arguments);
    va_end(arguments);
    return false;
}

bool launcher_bind(void *library, const char *name, void *pointer)
{
    void *found = library ? dlsym(library, name) : NULL;
    memcpy(pointer, &found, sizeof found);
    return found != NULL;
}
