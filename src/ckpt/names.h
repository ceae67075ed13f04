/* Where a checkpoint's files are, and the two marks among them. */
#ifndef OFFP_CKPT_NAMES_H
#define OFFP_CKPT_NAMES_H

#include "base/settings.h"

#include <limits.h>

enum { OFFP_CKPT_NAME_MAX = 200 };

/* Refuses what is not one plain file name. `kind` is "checkpoint" or the like. */
offp_status offp_check_stored_name(const char *kind, const char *name);

/* What tells checkpoints of one name apart in a tier. */
typedef struct {
    bool has_store;
    enum {
        OFFP_CHECKPOINTS,
        OFFP_HISTORIES,
        OFFP_WINDOWS,
        OFFP_STAGED_ENTRIES
    } area;              /* each has its directories */
    char text[PATH_MAX]; /* the store's path; or "none", perhaps with " in " and a directory */
} offp_ckpt_realm;

offp_status offp_realm_find(const offp_settings *settings, offp_ckpt_realm *realm);

/* A checkpoint's directory; with the name "", the one that holds all. `tier` is offp_tier_find's.
 */
offp_status offp_realm_in_tier(const offp_ckpt_realm *realm, const char *tier, const char *name,
                               char path[PATH_MAX]);
offp_status offp_realm_in_store(const offp_ckpt_realm *realm, const char *name,
                                char path[PATH_MAX]);

/* Notes in the tier which realm its directory stands for, for offp_realm_visit. */
void offp_realm_announce(const offp_ckpt_realm *realm, const char *tier);
offp_status offp_realm_visit(const char *tier,
                             offp_status (*visit)(void *, const offp_ckpt_realm *realm),
                             void *context);

/* That this file exists says that a save has succeeded; its content, which was the last. */
#define OFFP_MARK_SAVED "saved"
/* In the store: versions up to this one were pruned, and are void in every tier. */
#define OFFP_MARK_PRUNED "pruned"

typedef struct {
    int64_t serial, step; /* 0 and -1 if the file cannot be read */
} offp_mark;

offp_status offp_mark_write(const char *directory, const char *name, offp_mark mark, bool durably);

/* False if there is no such file. */
bool offp_mark_read(const char *directory, const char *name, offp_mark *mark);

/* Whether the directory knows of a save that was not pruned. Raises *last to it. */
bool offp_mark_read_saved(const char *directory, int64_t pruned, offp_mark *last);

/* Above `newest`, and above those of all earlier jobs as far as clocks can tell. */
int64_t offp_serial_after(int64_t newest);

#endif
