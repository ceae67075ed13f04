/* One checkpoint as this machine sees it: its tiers, and the store. It needs no job and no MPI. */
#ifndef OFFP_CLI_CKPT_CATALOG_H
#define OFFP_CLI_CKPT_CATALOG_H

#include "ckpt/names.h"
#include "ckpt/part.h"
#include "ckpt/shelf.h"
#include "ckpt/store.h"

typedef OFFP_ARRAY(char *) offp_texts;

void offp_texts_free(offp_texts *texts);

typedef struct {
    offp_ckpt_realm realm;
    offp_texts tiers; /* the user's directory in each */
} offp_ckpt_places;

offp_status offp_places_open(offp_ckpt_places *places, const offp_settings *settings);

/* Sorted, and each once. */
offp_status offp_places_names(const offp_ckpt_places *places, offp_texts *names);

typedef struct {
    offp_stored stored; /* `parts` counts those in the store */
    int tier_parts, parities;
} offp_cataloged;

typedef struct {
    const char *name;
    char store[PATH_MAX]; /* the checkpoint's directory there; empty if there is none */
    offp_texts tiers;     /* its directories that exist */
    offp_shelf shelf;     /* by serial, kind and rank */
    OFFP_ARRAY(offp_cataloged) versions; /* the newest first */
    bool is_locked;                      /* so reading may remove vacant slots */
    bool was_saved;
    offp_mark last;
} offp_catalog;

/* Finds the directories, and reads nothing. Close it even if this fails. */
offp_status offp_catalog_open(offp_catalog *catalog, const offp_ckpt_places *places,
                              const char *name);
offp_status offp_catalog_read(offp_catalog *catalog);
void offp_catalog_close(offp_catalog *catalog);

/* Visits the copies of one part, those in the tiers first, until a visit returns true. */
enum { OFFP_IN_TIERS = 1, OFFP_IN_STORE = 2, OFFP_ANYWHERE = 3 };
typedef bool (*offp_copy_visitor)(void *context, const offp_stored *version, int rank,
                                  const char *path);
bool offp_catalog_visit(const offp_catalog *catalog, const offp_stored *version, int rank,
                        int where, offp_copy_visitor visit, void *context);

/* Whether there is a copy of each part whose every byte is right. */
bool offp_catalog_is_sound(const offp_catalog *catalog, const offp_stored *version, int where);

#endif
