#include "device/device.h"

#include "base/error.h"
#include "base/numbers.h"

#include <string.h>
#include <strings.h>

const offp_device_entry offp_device_table[] = {
    {"inline", &offp_inline_device},
    {"thread", &offp_thread_device},
    {"opencl", NULL},
    {"cuda", NULL},
    {"hip", NULL},
};
const size_t offp_device_count = OFFP_COUNT_OF(offp_device_table);

offp_status offp_device_find(const char *name, const offp_device **device)
{
    size_t length = strcspn(name, ":");
    for (size_t i = 0; i < offp_device_count; i++) {
        const offp_device_entry *entry = &offp_device_table[i];
        if (strlen(entry->name) != length || strncasecmp(name, entry->name, length) != 0)
            continue;
        if (!entry->device)
            return OFFP_FAIL(OFFP_ERR_UNSUPPORTED,
                             "this build has no %s device; use inline or thread", entry->name);
        if (name[length] != '\0')
            return OFFP_FAIL(OFFP_ERR_ARG, "the %s device takes no number", entry->name);
        *device = entry->device;
        return OFFP_OK;
    }
    return OFFP_FAIL(OFFP_ERR_ARG, "\"%.100s\" is not a device; use inline or thread", name);
}
