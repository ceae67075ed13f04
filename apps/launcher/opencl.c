#include "launcher.h"

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <dlfcn.h>

enum { GROUP_ON_A_GPU = 64 };

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(GetCommandQueueInfo) X(GetDeviceInfo) X(CreateProgramWithSource) X(BuildProgram)             \
    X(ReleaseProgram) X(CreateKernel) X(ReleaseKernel) X(SetKernelArg) X(SetKernelArgSVMPointer)   \
    X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) X(EnqueueWriteBuffer) X(EnqueueSVMMemcpy)         \
    X(CreateBuffer) X(ReleaseMemObject) X(Finish)
/* clang-format on */
#define MEMBER(name) __typeof__(cl##name) *name; /* NOLINT(bugprone-macro-parentheses) */

static struct {
    FUNCTIONS(MEMBER)
} cl;

static bool check(launcher *self, cl_int code, const char *what)
{
    return code == CL_SUCCESS ||
           launcher_fail(self, "cl%s failed with OpenCL error %d", what, code);
}

#define CALL(function, ...) check(self, cl.function(__VA_ARGS__), #function)

static void *ask_queue(const launcher *self, cl_command_queue_info which)
{
    void *answer = NULL;
    cl.GetCommandQueueInfo(self->stream, which, sizeof answer, &answer, NULL);
    return answer;
}

static bool load(launcher *self, const launcher_program *program)
{
    cl_int code;
    cl_device_id device = ask_queue(self, CL_QUEUE_DEVICE);
    cl_program built = cl.CreateProgramWithSource(ask_queue(self, CL_QUEUE_CONTEXT), 1,
                                                  &(const char *){program->source}, NULL, &code);
    if (!check(self, code, "CreateProgramWithSource"))
        return false;
    bool loaded =
        CALL(BuildProgram, built, 1, &device, self->is_cpu ? "-w -DON_A_CPU" : "-w", NULL, NULL);
    for (int i = 0; i < LAUNCHER_MOST_KERNELS && program->names[i] && loaded; i++) {
        self->kernels[i] = cl.CreateKernel(built, program->names[i], &code);
        loaded = check(self, code, "CreateKernel");
    }
    cl.ReleaseProgram(built);
    return loaded;
}

static bool set_memory(launcher *self, cl_kernel kernel, cl_uint index, const void *memory)
{
    void *buffer;
    size_t offset;
    offp_memory_unwrap(memory, &buffer, &offset);
    return (buffer ? CALL(SetKernelArg, kernel, index, sizeof buffer, &buffer)
                   : CALL(SetKernelArgSVMPointer, kernel, index, memory)) &&
           CALL(SetKernelArg, kernel, index + 1, sizeof offset, &offset);
}

static bool run(launcher *self, int which, int64_t x, int64_t y, int count,
                const launcher_argument arguments[])
{
    cl_kernel kernel = self->kernels[which];
    cl_uint index = 0;
    for (int i = 0; i < count; index += arguments[i++].memory ? 2 : 1)
        if (!(arguments[i].memory
                  ? set_memory(self, kernel, index, arguments[i].memory)
                  : CALL(SetKernelArg, kernel, index, sizeof(int64_t), &arguments[i].whole)))
            return false;
    size_t group[2] = {self->is_cpu ? 1 : GROUP_ON_A_GPU, 1};
    size_t all[2] = {((size_t)x + group[0] - 1) / group[0] * group[0], (size_t)y};
    return CALL(EnqueueNDRangeKernel, self->stream, kernel, 2, NULL, all, group, 0, NULL, NULL);
}

static bool read_bytes(launcher *self, void *host, const void *memory, size_t bytes)
{
    void *buffer;
    size_t offset;
    offp_memory_unwrap(memory, &buffer, &offset);
    return buffer
               ? CALL(EnqueueReadBuffer, self->stream, buffer, CL_FALSE, offset, bytes, host, 0,
                      NULL, NULL)
               : CALL(EnqueueSVMMemcpy, self->stream, CL_FALSE, host, memory, bytes, 0, NULL, NULL);
}

static bool write_bytes(launcher *self, void *memory, const void *host, size_t bytes)
{
    void *buffer;
    size_t offset;
    offp_memory_unwrap(memory, &buffer, &offset);
    return buffer
               ? CALL(EnqueueWriteBuffer, self->stream, buffer, CL_FALSE, offset, bytes, host, 0,
                      NULL, NULL)
               : CALL(EnqueueSVMMemcpy, self->stream, CL_FALSE, memory, host, bytes, 0, NULL, NULL);
}

static bool finish(launcher *self)
{
    return CALL(Finish, self->stream);
}

static bool allocate(launcher *self, size_t bytes, void **memory)
{
    cl_int code;
    cl_mem buffer =
        cl.CreateBuffer(ask_queue(self, CL_QUEUE_CONTEXT), CL_MEM_READ_WRITE, bytes, NULL, &code);
    if (!check(self, code, "CreateBuffer"))
        return false;
    offp_status status = offp_memory_wrap(self->queue, buffer, bytes, memory);
    cl.ReleaseMemObject(buffer);
    return status == OFFP_OK || launcher_fail(self, "%s", offp_last_error());
}

static void release(launcher *self, void *memory)
{
    (void)self;
    offp_free(memory);
}

static bool pin(launcher *self, void *host, size_t bytes, bool pinned)
{
    (void)self, (void)host, (void)bytes, (void)pinned;
    return true;
}

static void release_kernels(launcher *self)
{
    for (int i = 0; i < LAUNCHER_MOST_KERNELS; i++)
        if (self->kernels[i])
            cl.ReleaseKernel(self->kernels[i]);
}

/* Offpath has loaded the library, and would have failed without the functions of OpenCL 1.2. */
bool launcher_open_opencl(launcher *self)
{
    static const launcher_table table = {load,     run,     read_bytes, write_bytes,    finish,
                                         allocate, release, pin,        release_kernels};
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW), *probe, *buffer;
#define BIND(name) launcher_bind(library, "cl" #name, (void *)&cl.name);
    FUNCTIONS(BIND)
    self->table = &table;
    size_t offset;
    if (offp_alloc(self->queue, 1, &probe) != OFFP_OK)
        return launcher_fail(self, "%s", offp_last_error());
    offp_memory_unwrap(probe, &buffer, &offset);
    offp_free(probe);
    self->shares_memory = !buffer;

    cl_device_id device = ask_queue(self, CL_QUEUE_DEVICE);
    cl_device_type type = 0;
    cl.GetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    cl.GetDeviceInfo(device, CL_DEVICE_NAME, sizeof self->name, self->name, NULL);
    self->is_cpu = type & CL_DEVICE_TYPE_CPU;
    return true;
}
