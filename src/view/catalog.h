/* The whole steps of a history, as this machine's tiers and the store have them right now. */
#ifndef OFFP_VIEW_CATALOG_H
#define OFFP_VIEW_CATALOG_H

#include "ckpt/names.h"
#include "ckpt/part.h"

typedef struct {
    int64_t serial;
    offp_ckpt_tag tag;
    size_t order; /* of its directory: tiers come first */
    char *path;
} offp_found_part;

typedef struct {
    int64_t serial, step;
    const offp_found_part *parts; /* by rank, and a rank's copies by `order` */
    size_t count;
} offp_history_step;

/* Set the first three, and zero the rest. */
typedef struct {
    const char *name, *tier_setting;
    offp_ckpt_realm realm;
    OFFP_ARRAY(offp_found_part) parts;
    OFFP_ARRAY(offp_history_step) steps; /* oldest first */
} offp_history_catalog;

/* Visits the history's directories that exist; with the name "", those that hold all histories. */
offp_status offp_history_visit(const offp_history_catalog *catalog,
                               offp_status (*visit)(void *, const char *directory), void *context);

offp_status offp_history_catalog_read(offp_history_catalog *catalog);
void offp_history_catalog_clear(offp_history_catalog *catalog);

/* Visits one copy of each rank's part, or the next if that is damaged or has been reused. The first
 * stops after rank 0. OFFP_ERR_CORRUPT if a rank has none left. */
typedef offp_status (*offp_part_visitor)(void *context, offp_part *part);
offp_status offp_step_visit_first(const offp_history_step *step, offp_part_visitor visit,
                                  void *context);
offp_status offp_step_visit(const offp_history_step *step, offp_part_visitor visit, void *context);

#endif
