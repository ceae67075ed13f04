#include "base/library.h"

#include "base/error.h"
#include "base/text.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

offp_status offp_library_open(const char *const names[], bool loads, void **library)
{
    *library = NULL;
    for (int from_disk = 0; from_disk <= loads; from_disk++)
        for (const char *const *name = names; *name && !*library; name++)
            *library = dlopen(*name, RTLD_NOW | RTLD_NODELETE | (from_disk ? 0 : RTLD_NOLOAD));
    if (*library)
        return OFFP_OK;
    const char *cause = dlerror();
    return OFFP_FAIL(OFFP_ERR_UNSUPPORTED, "%s", cause ? cause : "its library is not loaded");
}

/* A file's name may go on behind the library's, or end before its version. */
static int match_name(struct dl_phdr_info *module, size_t size, void *names)
{
    (void)size;
    for (const char *const *name = names; *name; name++)
        if (strncmp(offp_path_leaf(module->dlpi_name), *name, strcspn(*name, ".") + 1) == 0)
            return 1;
    return 0;
}

bool offp_library_is_loaded(const char *const names[])
{
    return dl_iterate_phdr(match_name, (void *)names);
}

static int read_loads(struct dl_phdr_info *module, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = module->dlpi_adds;
    return 1;
}

unsigned long long offp_library_loads(void)
{
    unsigned long long loads = 0;
    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

offp_status offp_library_bind(void *library, const char *name, void *pointer)
{
    void *found = dlsym(library, name);
    memcpy(pointer, &found, sizeof found);
    return found ? OFFP_OK
                 : OFFP_FAIL(OFFP_ERR_UNSUPPORTED, "its library is too old to have %s", name);
}
