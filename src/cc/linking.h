/* One link of a program or a shared library, with its device code. */
#ifndef OFFP_CC_LINKING_H
#define OFFP_CC_LINKING_H

#include "cc/toolchain.h"

/* In a linked file: its whole device code, as a shared library. */
#define OFFP_IMAGE_SECTION ".offpath.image"

typedef struct {
    const char *clang, *output, *soname;
    bool is_shared;
    char scratch[PATH_MAX];
    offp_command host;  /* the linker and its arguments */
    offp_command names; /* of the host's -l */
    offp_command run_paths;
    offp_command device_flags; /* of -Xoffload-linker */

    /* What offp_linking_gather finds. Spare objects are linked only if they are needed. */
    offp_command objects, spare_objects, images, plain_libraries;
    unsigned machine;
    char first_object[PATH_MAX], openmp_directory[PATH_MAX];
} offp_linking;

/* inputs.c: takes the device code out of the files that the linker has listed in `trace`. */
offp_status offp_linking_gather(offp_linking *link, char *trace);

/* image.c: links the device code, and makes an object for the host that holds and registers it. */
offp_status offp_linking_make_image(const offp_linking *link, char object[PATH_MAX]);

#endif
