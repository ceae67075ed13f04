/* The device table. A device runs calls in the order in which they were submitted. */
#ifndef OFFP_DEVICE_DEVICE_H
#define OFFP_DEVICE_DEVICE_H

#include "base/bell.h"

#include <offpath/status.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    void (*run)(void *context, void (*function)(void *), void *argument);
    void *context;
    offp_bell *drained; /* rung when the stream runs out of work */
} offp_stream_client;

typedef struct {
    const char *name;
    const char *summary;
    /* The stream runs each call as client.run(client.context, function, argument). */
    offp_status (*open)(offp_stream_client client, void **stream);
    /* Makes sure that the next `count` calls can be submitted. */
    offp_status (*reserve)(void *stream, size_t count);
    void (*submit)(void *stream, void (*function)(void *), void *argument);
    /* Whether all that was submitted has run. */
    bool (*is_drained)(void *stream);
    /* Whether the caller is itself one of the stream's calls. */
    bool (*is_inside)(void *stream);
    void (*close)(void *stream);
    bool asynchronous; /* calls run on a thread of the library's */
} offp_device;

extern const offp_device offp_inline_device, offp_thread_device;

/* A device name of the interface; `device` is NULL if this build has no such back end. */
typedef struct {
    const char *name;
    const offp_device *device;
} offp_device_entry;

extern const offp_device_entry offp_device_table[];
extern const size_t offp_device_count;

offp_status offp_device_find(const char *name, const offp_device **device);

#endif
