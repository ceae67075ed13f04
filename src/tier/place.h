/* Where the tier and the store are. `setting` is the tier's, or NULL for the default. */
#ifndef OFFP_TIER_PLACE_H
#define OFFP_TIER_PLACE_H

#include <limits.h>
#include <offpath/status.h>

/* This user's directory in a node's tier. It need not exist. */
offp_status offp_tier_find(const char *setting, int node, char path[PATH_MAX]);

/* Creates such a directory if it is missing, and refuses one that others could write to. */
offp_status offp_tier_make(const char *path);

/* Visits those that exist on this machine and are private, for any node's number. */
offp_status offp_tier_visit(const char *setting, offp_status (*visit)(void *, const char *path),
                            void *context);

/* The store's absolute path, without links. It need not exist, and is the same once it does. */
offp_status offp_store_find(const char *setting, char path[PATH_MAX]);

#endif
