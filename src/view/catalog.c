#include "view/catalog.h"

#include "base/directory.h"
#include "base/error.h"
#include "base/text.h"
#include "tier/place.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const offp_history_catalog *catalog;
    offp_status (*visit)(void *, const char *directory);
    void *context;
} tour;

static offp_status visit_tier(void *context, const char *tier)
{
    const tour *self = context;
    char directory[PATH_MAX];
    OFFP_TRY(offp_realm_in_tier(&self->catalog->realm, tier, self->catalog->name, directory));
    return access(directory, F_OK) == 0 ? self->visit(self->context, directory) : OFFP_OK;
}

offp_status offp_history_visit(const offp_history_catalog *catalog,
                               offp_status (*visit)(void *, const char *directory), void *context)
{
    char directory[PATH_MAX];
    OFFP_TRY(offp_tier_visit(catalog->tier_setting, visit_tier, &(tour){catalog, visit, context}));
    if (!catalog->realm.has_store)
        return OFFP_OK;
    OFFP_TRY(offp_realm_in_store(&catalog->realm, catalog->name, directory));
    return access(directory, F_OK) == 0 ? visit(context, directory) : OFFP_OK;
}

typedef struct {
    offp_history_catalog *catalog;
    const char *directory;
    size_t order;
} scan;

/* A slot that is vacant, or being written, is no news. */
static offp_status note_file(void *context, const char *name)
{
    const scan *self = context;
    char path[PATH_MAX];
    offp_part part;
    if (!offp_text_ends_with(name, strlen(name), ".slot"))
        return OFFP_OK;
    OFFP_TRY(offp_path_print(path, "%s/%s", self->directory, name));
    offp_status status = offp_part_open(&part, path);
    offp_found_part found = {part.record.header.serial, part.tag, self->order, NULL};
    offp_part_close(&part);
    if (status != OFFP_OK)
        return status == OFFP_ERR_UNSUPPORTED ? status : OFFP_OK;
    if (!OFFP_RESERVE(self->catalog->parts, 1) || !(found.path = strdup(path)))
        return OFFP_FAIL_NOMEM();
    self->catalog->parts.items[self->catalog->parts.count++] = found;
    return OFFP_OK;
}

static offp_status note_directory(void *context, const char *directory)
{
    scan *self = context;
    self->directory = directory;
    self->order++;
    return offp_directory_visit(directory, note_file, self);
}

/* The newest first. */
static int compare(const void *one, const void *other)
{
    const offp_found_part *a = one, *b = other;
    if (a->serial != b->serial)
        return a->serial < b->serial ? 1 : -1;
    return a->tag.rank != b->tag.rank ? a->tag.rank - b->tag.rank
                                      : (a->order > b->order) - (a->order < b->order);
}

static bool is_whole(const offp_history_step *step)
{
    int next_rank = 0;
    for (size_t i = 0; i < step->count; i++) {
        const offp_ckpt_tag *tag = &step->parts[i].tag, *first = &step->parts->tag;
        if (tag->ranks != first->ranks || tag->step != first->step ||
            tag->fingerprint != first->fingerprint)
            return false;
        next_rank += tag->rank == next_rank;
    }
    return next_rank == step->parts->tag.ranks;
}

offp_status offp_history_catalog_read(offp_history_catalog *catalog)
{
    offp_history_catalog_clear(catalog);
    OFFP_TRY(offp_history_visit(catalog, note_directory, &(scan){.catalog = catalog}));
    const offp_found_part *parts = catalog->parts.items;
    if (parts)
        qsort(catalog->parts.items, catalog->parts.count, sizeof *parts, compare);
    /* A step that a later run has gone back behind is no part of that run's past. */
    for (size_t at = 0, count = 0; parts && at < catalog->parts.count; at += count) {
        for (count = 1;
             at + count < catalog->parts.count && parts[at + count].serial == parts[at].serial;)
            count++;
        offp_history_step step = {parts[at].serial, parts[at].tag.step, parts + at, count};
        bool is_earlier = catalog->steps.count == 0 ||
                          step.step < catalog->steps.items[catalog->steps.count - 1].step;
        if (is_earlier && is_whole(&step) && !OFFP_PUSH(catalog->steps, step))
            return OFFP_FAIL_NOMEM();
    }
    for (size_t i = 0, n = catalog->steps.count; i < n / 2; i++) {
        offp_history_step newer = catalog->steps.items[i];
        catalog->steps.items[i] = catalog->steps.items[n - 1 - i];
        catalog->steps.items[n - 1 - i] = newer;
    }
    return OFFP_OK;
}

void offp_history_catalog_clear(offp_history_catalog *catalog)
{
    for (size_t i = 0; i < catalog->parts.count; i++)
        free(catalog->parts.items[i].path);
    catalog->parts.count = catalog->steps.count = 0;
}

static offp_status visit_copy(const offp_found_part *found, offp_part_visitor visit, void *context)
{
    offp_part part;
    offp_status status = offp_part_open(&part, found->path);
    if (status == OFFP_OK && part.record.header.serial != found->serial)
        status = OFFP_FAIL(OFFP_ERR_CORRUPT, "%s holds another step now", found->path);
    if (status == OFFP_OK)
        status = visit(context, &part);
    offp_part_close(&part);
    return status;
}

static offp_status visit_ranks(const offp_history_step *step, int ranks, offp_part_visitor visit,
                               void *context)
{
    int rank = 0;
    for (size_t i = 0; i < step->count && rank < ranks; i++) {
        offp_status status = step->parts[i].tag.rank == rank
                                 ? visit_copy(&step->parts[i], visit, context)
                                 : OFFP_ERR_CORRUPT;
        if (status != OFFP_OK && status != OFFP_ERR_CORRUPT)
            return status;
        rank += status == OFFP_OK;
    }
    return rank == ranks ? OFFP_OK
                         : OFFP_FAIL(OFFP_ERR_CORRUPT,
                                     "step %" PRId64 " has left the history, or is damaged (%s)",
                                     step->step, offp_last_cause());
}

offp_status offp_step_visit_first(const offp_history_step *step, offp_part_visitor visit,
                                  void *context)
{
    return visit_ranks(step, 1, visit, context);
}

offp_status offp_step_visit(const offp_history_step *step, offp_part_visitor visit, void *context)
{
    return visit_ranks(step, step->parts->tag.ranks, visit, context);
}
