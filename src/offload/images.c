#include "offload/images.h"

#include "base/error.h"
#include "channel/architecture.h"
#include "offload/fail.h"
#include "offload/table.h"

#include <dlfcn.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    void *address;
    const char *name;
    uint64_t bytes;      /* 0: a region, or an indirect function */
    offp_region *region; /* each NULL if another symbol has the same address */
    offp_mapping *mapping;
} symbol;

typedef struct {
    const offp_linked_image *linked;
    OFFP_ARRAY(symbol) symbols;
    uint64_t handle;
} image;

/* In the order of their constructors, so a library comes before those that need it. */
static OFFP_ARRAY(image) images;
static size_t loaded;
static void *regions;

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
char *__cxa_demangle(const char *name, char *buffer, size_t *bytes, int *status)
    __attribute__((weak));

static const char *file_of(const image *self)
{
    Dl_info file;
    return dladdr(self->linked, &file) && *file.dli_fname ? file.dli_fname
                                                          : program_invocation_name;
}

static void add_symbol(image *self, symbol added, uint32_t flags, uint64_t data)
{
    added.bytes = flags & OFFP_SYMBOL_INDIRECT ? 0 : added.bytes;
    if (!(flags & OFFP_SYMBOL_REQUIRES))
        offp_need_memory(OFFP_PUSH(self->symbols, added));
    else if (data & OFFP_REQUIRES_SHARED_MEMORY &&
             __kmpc_get_target_offload() != OFFP_OFFLOAD_DISABLED)
        OFFP_FATAL("%s requires unified_shared_memory, but the device is a process with memory of "
                   "its own; map the data, or set OMP_TARGET_OFFLOAD=disabled",
                   file_of(self));
}

void offp_images_add(const offp_linked_image *linked)
{
    image self = {.linked = linked};
    for (const offp_symbol_19 *it = linked->symbols_19; it != linked->end_19; it++)
        add_symbol(&self, (symbol){it->address, it->name, .bytes = it->bytes}, it->flags, it->data);
    for (const offp_symbol_22 *it = linked->symbols_22; it != linked->end_22; it++) {
        if (it->reserved != 0 || it->version != 1)
            OFFP_FATAL("%s lists its regions in version %d of clang's format, and Offpath knows "
                       "version 1; compile it with clang 19 or 22",
                       file_of(&self), it->version);
        add_symbol(&self, (symbol){it->address, it->name, .bytes = it->bytes}, it->flags, it->data);
    }
    offp_need_memory(OFFP_PUSH(images, self));
}

static int compare(const void *one, const void *other)
{
    uintptr_t a = (uintptr_t)((const offp_region *)one)->key,
              b = (uintptr_t)((const offp_region *)other)->key;
    return (a > b) - (a < b);
}

const offp_region *offp_images_find_region(const void *key)
{
    offp_region **found = tfind(&(offp_region){.key = key}, &regions, compare);
    return found ? *found : NULL;
}

const offp_region *offp_images_find_function(uint64_t host_address)
{
    const void *key;
    memcpy(&key, &host_address, sizeof key);
    return offp_images_find_region(key);
}

/* From __omp_offloading_DEVICE_FILE_FUNCTION_lLINE, with _COUNT if a line has several. */
static char *name_region(const char *symbol_name)
{
    int skipped = 0;
    sscanf(symbol_name, "__omp_offloading_%*x_%*x_%n", &skipped);
    const char *function = symbol_name + skipped, *line = NULL;
    for (const char *mark = function; (mark = strstr(mark, "_l")); mark++)
        line = mark;
    if (!line)
        return strdup(symbol_name);
    char *name = NULL, *raw = strndup(function, (size_t)(line - function));
    char *plain = raw && __cxa_demangle && strncmp(raw, "_Z", 2) == 0
                      ? __cxa_demangle(raw, NULL, NULL, NULL)
                      : NULL;
    if (raw && asprintf(&name, "%s:%ld", plain ? plain : raw, strtol(line + 2, NULL, 10)) < 0)
        name = NULL;
    free(plain);
    free(raw);
    return name;
}

static void enter_symbol(const image *self, symbol *it, uint64_t address)
{
    if (!address && it->bytes > 0)
        OFFP_FATAL("the device code of %s lacks the variable %s", file_of(self), it->name);
    const offp_mapping *known = it->bytes > 0 ? offp_table_find(it->address, it->bytes) : NULL;
    if (known && known->device != address)
        offp_warn("%s and a library both define %s, and on the device each has its own; define it "
                  "in one file",
                  file_of(self), it->name);
    if (it->bytes > 0 && !known) {
        it->mapping = offp_table_add((offp_mapping){it->address, (char *)it->address + it->bytes,
                                                    address, .origin = OFFP_DECLARED});
    } else if (it->bytes == 0 && !offp_images_find_region(it->address)) {
        it->region = malloc(sizeof *it->region);
        offp_need_memory(it->region);
        *it->region = (offp_region){it->address, address, .name = name_region(it->name)};
        offp_need_memory(it->region->name &&
                         asprintf(&it->region->what, "the region at %s", it->region->name) >= 0 &&
                         tsearch(it->region, &regions, compare));
    }
}

static void check_machine(const image *self)
{
    Elf64_Ehdr head;
    memcpy(&head, self->linked->begin, sizeof head);
    unsigned machine = offp_connection_open()->greeting.machine;
    if (head.e_machine != machine)
        OFFP_FATAL("the regions of %s are compiled for %s, but the offload service runs on %s; "
                   "start it with offpath run --offload %s, or compile it with --arch %s",
                   file_of(self), offp_machine_name(head.e_machine), offp_machine_name(machine),
                   offp_machine_name(head.e_machine), offp_machine_name(machine));
}

static void load(image *self)
{
    char what[512];
    size_t count = self->symbols.count;
    uint64_t image_bytes = (uint64_t)(self->linked->end - self->linked->begin), name_bytes = 0;
    uint64_t *found = calloc(count + 1, sizeof *found);
    offp_need_memory(found);
    check_machine(self);
    snprintf(what, sizeof what, "the loading of the device code of %s", file_of(self));
    offp_piece answer = {.host = (char *)found, .bytes = (count + 1) * sizeof *found};
    offp_call call = {what, &answer, .read_count = 1};
    for (size_t i = 0; i < count; i++)
        name_bytes += strlen(self->symbols.items[i].name) + 1;
    offp_wire_out *out = offp_connection_begin(&call, OFFP_ORDER_LOAD,
                                               sizeof image_bytes + image_bytes + name_bytes);
    offp_wire_put(out, &image_bytes, sizeof image_bytes);
    offp_wire_put(out, self->linked->begin, image_bytes);
    for (size_t i = 0; i < count; i++)
        offp_wire_put(out, self->symbols.items[i].name, strlen(self->symbols.items[i].name) + 1);
    offp_connection_send();
    offp_connection_await(&call);
    if (call.failure)
        OFFP_FATAL("the device cannot load the regions of %s: %s", file_of(self), call.failure);
    self->handle = found[0];
    for (size_t i = 0; i < count; i++)
        enter_symbol(self, &self->symbols.items[i], found[i + 1]);
    free(found);
}

void offp_images_load(void)
{
    for (; loaded < images.count; loaded++)
        load(&images.items[loaded]);
}

static void order_unload(const image *self)
{
    offp_call call = {.what = "the destructors of the device code"};
    offp_wire_put(offp_connection_begin(&call, OFFP_ORDER_UNLOAD, sizeof self->handle),
                  &self->handle, sizeof self->handle);
    offp_connection_send();
    offp_connection_await(&call);
}

/* At exit a region may still be running, and then needs both its code and its name. */
static void unload(image *self)
{
    bool is_idle = offp_connection_is_idle();
    for (size_t i = 0; i < self->symbols.count; i++) {
        symbol *it = &self->symbols.items[i];
        if (it->mapping)
            offp_table_remove(it->mapping);
        if (it->region)
            tdelete(it->region, &regions, compare);
        if (it->region && is_idle) {
            free(it->region->name);
            free(it->region->what);
            free(it->region);
        }
    }
    if (is_idle)
        order_unload(self);
}

void offp_images_remove(const offp_linked_image *linked)
{
    size_t at = 0;
    while (at < images.count && images.items[at].linked != linked)
        at++;
    if (at == images.count)
        return;
    if (at < loaded) {
        unload(&images.items[at]);
        loaded--;
    }
    free(images.items[at].symbols.items);
    memmove(images.items + at, images.items + at + 1, (--images.count - at) * sizeof(image));
}

void offp_images_unload_all(void)
{
    for (size_t at = loaded; at-- > 0;)
        order_unload(&images.items[at]);
}
