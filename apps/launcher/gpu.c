/* CUDA's driver API; and HIP, for all but kernels. */
#include "launcher.h"

#include <dlfcn.h>

enum { BLOCK_THREADS = 128, MOST_BLOCKS_Y = 65535, PIN_PORTABLE = 1 };

/* A program uses one of the two. */
static struct {
    int (*init)(unsigned), (*count)(int *), (*device)(int *), (*name)(char *, int, int);
    int (*allocate)(void **, size_t), (*release)(void *), (*finish)(void *);
    int (*pin)(void *, size_t, unsigned), (*unpin)(void *);
    int (*read)(void *, const void *, size_t, void *),
        (*write)(void *, const void *, size_t, void *);
    int (*stream_context)(void *, void **), (*set_context)(void *);
    int (*load)(void **, const void *), (*function)(void **, void *, const char *);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                  void *, void **, void **);
} driver;

static bool bind(bool is_hip)
{
    static const char *const hips[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"};
    void *library = is_hip ? NULL : dlopen("libcuda.so.1", RTLD_NOW);
    for (int from_disk = 0; from_disk < 2 && is_hip; from_disk++)
        for (size_t i = 0; i < sizeof hips / sizeof *hips && !library; i++)
            library = dlopen(hips[i], RTLD_NOW | (from_disk ? 0 : RTLD_NOLOAD));
#define BIND(member, cuda, hip)                                                                    \
    launcher_bind(library, is_hip ? #hip : #cuda, (void *)&driver.member)
    BIND(stream_context, cuStreamGetCtx, none);
    BIND(set_context, cuCtxSetCurrent, none);
    BIND(load, cuModuleLoadData, none);
    BIND(function, cuModuleGetFunction, none);
    BIND(launch, cuLaunchKernel, none);
    return BIND(init, cuInit, hipInit) && BIND(count, cuDeviceGetCount, hipGetDeviceCount) &&
           BIND(device, cuCtxGetDevice, hipCtxGetDevice) &&
           BIND(name, cuDeviceGetName, hipDeviceGetName) &&
           BIND(allocate, cuMemAlloc_v2, hipMalloc) && BIND(release, cuMemFree_v2, hipFree) &&
           BIND(finish, cuStreamSynchronize, hipStreamSynchronize) &&
           BIND(pin, cuMemHostRegister_v2, hipHostRegister) &&
           BIND(unpin, cuMemHostUnregister, hipHostUnregister) &&
           BIND(read, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync) &&
           BIND(write, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync);
}

static bool check(launcher *self, int code, const char *what)
{
    return code == 0 || launcher_fail(self, "the driver's %s failed with error %d", what, code);
}

#define CALL(function, ...) check(self, driver.function(__VA_ARGS__), #function)

static bool load(launcher *self, const launcher_program *program)
{
    void *module;
    if (!driver.load)
        return launcher_fail(self, "this program has no kernels for hip; use opencl or cuda");
    bool loaded = CALL(load, &module, program->ptx);
    for (int i = 0; i < LAUNCHER_MOST_KERNELS && program->names[i] && loaded; i++)
        loaded = CALL(function, &self->kernels[i], module, program->names[i]);
    return loaded;
}

static bool run(launcher *self, int kernel, int64_t x, int64_t y, int count,
                const launcher_argument arguments[])
{
    static const int64_t no_offset = 0;
    const void *pointers[2 * LAUNCHER_MOST_ARGUMENTS], **next = pointers;
    for (int i = 0; i < count; i++) {
        if (arguments[i].memory)
            *next++ = &arguments[i].memory;
        *next++ = arguments[i].memory ? &no_offset : &arguments[i].whole;
    }
    return CALL(launch, self->kernels[kernel], (unsigned)((x + BLOCK_THREADS - 1) / BLOCK_THREADS),
                (unsigned)(y < MOST_BLOCKS_Y ? y : MOST_BLOCKS_Y), 1, BLOCK_THREADS, 1, 1, 0,
                self->stream, (void **)pointers, NULL);
}

static bool read_bytes(launcher *self, void *host, const void *memory, size_t bytes)
{
    return CALL(read, host, memory, bytes, self->stream);
}

static bool write_bytes(launcher *self, void *memory, const void *host, size_t bytes)
{
    return CALL(write, memory, host, bytes, self->stream);
}

static bool finish(launcher *self)
{
    return CALL(finish, self->stream);
}

static bool allocate(launcher *self, size_t bytes, void **memory)
{
    return CALL(allocate, memory, bytes);
}

static void release(launcher *self, void *memory)
{
    CALL(release, memory);
}

static bool pin(launcher *self, void *host, size_t bytes, bool pinned)
{
    return pinned ? CALL(pin, host, bytes, PIN_PORTABLE) : CALL(unpin, host);
}

int launcher_count_gpus(bool is_hip)
{
    int count;
    return bind(is_hip) && driver.init(0) == 0 && driver.count(&count) == 0 ? count : 0;
}

bool launcher_open_gpu(launcher *self, bool is_hip)
{
    static const launcher_table table = {load,     run,     read_bytes, write_bytes, finish,
                                         allocate, release, pin,        NULL};
    void *context;
    int device;
    if (!bind(is_hip))
        return launcher_fail(self, "the driver lacks a function");
    self->table = &table;
    self->shares_memory = false;
    return (is_hip ||
            (CALL(stream_context, self->stream, &context) && CALL(set_context, context))) &&
           CALL(device, &device) && CALL(name, self->name, sizeof self->name, device);
}
