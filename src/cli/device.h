/* The kind of device that a program's regions are for, and where its files are. */
#ifndef OFFP_CLI_DEVICE_H
#define OFFP_CLI_DEVICE_H

#include <limits.h>
#include <offpath/status.h>

typedef struct {
    unsigned machine; /* as in ELF */
    const char *name, *triple;
    char sysroot[PATH_MAX]; /* empty: this machine's own files */
} offp_device_kind;

/* From x86_64, aarch64, another name of theirs, or a triple that begins so. */
offp_status offp_machine_parse(const char *text, unsigned *machine);

/* OFFPATH_SYSROOT counts only if it is for that machine, and any other machine than this needs it.
 */
offp_status offp_device_kind_find(unsigned machine, offp_device_kind *kind);

/* Sets OFFPATH_SERVICE to an emulator, unless it is set or this machine will do. */
offp_status offp_device_prepare_service(unsigned machine);

#endif
