/* offpath ckpt list. It reads headers, but no data. */
#include "base/directory.h"
#include "base/error.h"
#include "base/machine.h"
#include "cli/ckpt.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define ROW "  %10s  %-19s  %6s  %10s  %-20s  %s\n"

enum { MOST_LABELS_SHOWN = 20, CELL = 64 };

typedef struct {
    int parts;
    int64_t bytes, saved_at;
} tally;

static bool count_copy(void *context, const offp_stored *version, int rank, const char *path)
{
    (void)version, (void)rank;
    tally *sum = context;
    offp_record record;
    offp_ckpt_tag tag;
    bool is_read = offp_record_open(&record, path) == OFFP_OK &&
                   offp_manifest_read_tag(&record, &tag) == OFFP_OK;
    if (is_read)
        *sum = (tally){sum->parts + 1, sum->bytes + record.header.data_bytes, tag.saved_at};
    offp_record_close(&record);
    return is_read;
}

static const char *say_share(int parts, int ranks, int parities, char text[CELL])
{
    char more[CELL / 2] = "";
    if (parities > 0)
        snprintf(more, sizeof more, ", %d parit%s", parities, parities == 1 ? "y" : "ies");
    if (parts == 0 || parts >= ranks)
        snprintf(text, CELL, "%s%s", parts ? "whole" : "-", more);
    else
        snprintf(text, CELL, "%d of %d%s", parts, ranks, more);
    return text;
}

static void print_version(const offp_catalog *catalog, const offp_cataloged *version)
{
    const offp_stored *stored = &version->stored;
    tally sum = {0};
    for (int rank = 0; rank < stored->ranks; rank++)
        offp_catalog_visit(catalog, stored, rank, OFFP_ANYWHERE, count_copy, &sum);
    char step[CELL], saved[CELL] = "-", ranks[CELL], size[OFFP_SIZE_TEXT] = "-", tier[CELL],
                     store[CELL];
    struct tm local;
    snprintf(step, sizeof step, "%" PRId64, stored->step);
    if (sum.parts > 0 && localtime_r(&(time_t){sum.saved_at}, &local))
        strftime(saved, sizeof saved, "%Y-%m-%d %H:%M:%S", &local);
    snprintf(ranks, sizeof ranks, "%d", stored->ranks);
    if (sum.parts == stored->ranks)
        offp_format_size((double)sum.bytes, size);
    printf(ROW, step, saved, ranks, size,
           say_share(version->tier_parts, stored->ranks, version->parities, tier),
           say_share(stored->parts, stored->ranks, 0, store));
}

static bool print_labels(void *unused, const offp_stored *version, int rank, const char *path)
{
    (void)unused, (void)rank;
    offp_part part;
    bool is_read = offp_part_open(&part, path) == OFFP_OK;
    if (is_read)
        printf("  Step %" PRId64 " holds:\n", version->step);
    for (size_t i = 0; is_read && i < part.items.count && i < MOST_LABELS_SHOWN; i++) {
        const offp_item *item = &part.items.items[i];
        char text[OFFP_ITEM_TEXT];
        fputs("    ", stdout);
        offp_ckpt_say(item->label);
        printf(": %s%s\n", offp_shape_describe(&item->shape, text),
               item->shape.kind == OFFP_ITEM_PLAIN ? " on rank 0" : "");
    }
    if (is_read && part.items.count > MOST_LABELS_SHOWN)
        printf("    and %zu more\n", part.items.count - MOST_LABELS_SHOWN);
    offp_part_close(&part);
    return is_read;
}

static void print_catalog(const offp_catalog *catalog)
{
    offp_ckpt_say(catalog->name);
    if (catalog->versions.count == 0) {
        puts(catalog->was_saved ? ": was saved, but no version is to be seen from here"
                                : ": no versions");
        return;
    }
    printf("\n" ROW, "step", "saved", "ranks", "size", "tier", "store");
    for (size_t i = 0; i < catalog->versions.count; i++)
        print_version(catalog, &catalog->versions.items[i]);
    for (size_t i = 0; i < catalog->versions.count; i++)
        if (offp_catalog_visit(catalog, &catalog->versions.items[i].stored, 0, OFFP_ANYWHERE,
                               print_labels, NULL))
            break;
}

static offp_status list_one(const offp_ckpt_request *asked, const char *name, int *shown)
{
    offp_catalog catalog;
    offp_status status = offp_catalog_open(&catalog, &asked->places, name);
    if (status == OFFP_OK)
        status = offp_catalog_read(&catalog);
    if (status == OFFP_OK &&
        (asked->word_count > 0 || catalog.was_saved || catalog.versions.count > 0)) {
        if ((*shown)++ > 0)
            putchar('\n');
        print_catalog(&catalog);
    }
    offp_catalog_close(&catalog);
    return status;
}

typedef struct {
    const char *directory;
    double bytes;
} usage;

static offp_status add_usage(void *context, const char *name)
{
    usage *sum = context;
    char path[PATH_MAX];
    struct stat found;
    OFFP_TRY(offp_path_print(path, "%s/%s", sum->directory, name));
    if (lstat(path, &found) != 0)
        return OFFP_OK;
    usage inner = {path, strstr(name, ".slot") ? (double)found.st_blocks * S_BLKSIZE : 0};
    if (S_ISDIR(found.st_mode))
        OFFP_TRY(offp_directory_visit(path, add_usage, &inner));
    sum->bytes += inner.bytes;
    return OFFP_OK;
}

typedef struct {
    const offp_ckpt_realm *own;
    const char *tier;
} other_realms;

/* What other runs have left in a tier takes the node's memory, and is easy to forget. */
static offp_status mention_realm(void *context, const offp_ckpt_realm *realm)
{
    const other_realms *in = context;
    char path[PATH_MAX], size[OFFP_SIZE_TEXT];
    usage sum = {path, 0};
    OFFP_TRY(offp_realm_in_tier(realm, in->tier, "", path));
    OFFP_TRY(offp_directory_visit(path, add_usage, &sum));
    if (sum.bytes == 0 || strcmp(realm->text, in->own->text) == 0)
        return OFFP_OK;
    offp_ckpt_say(in->tier);
    printf(" also has %s for the store ", offp_format_size(sum.bytes, size));
    offp_ckpt_say(realm->text);
    putchar('\n');
    return OFFP_OK;
}

static offp_status list_all(const offp_ckpt_request *asked)
{
    const offp_ckpt_places *places = &asked->places;
    offp_texts names = {0};
    int shown = 0;
    offp_status status = offp_places_names(places, &names);
    for (size_t i = 0; i < names.count && status == OFFP_OK; i++)
        status = list_one(asked, names.items[i], &shown);
    offp_texts_free(&names);
    OFFP_TRY(status);
    if (shown == 0) {
        fputs("There are no checkpoints for the store ", stdout);
        offp_ckpt_say(places->realm.text);
        putchar('\n');
    }
    for (size_t i = 0; i < places->tiers.count; i++)
        OFFP_TRY(offp_realm_visit(places->tiers.items[i], mention_realm,
                                  &(other_realms){&places->realm, places->tiers.items[i]}));
    return OFFP_OK;
}

offp_status offp_ckpt_command_list(const offp_ckpt_request *asked)
{
    for (int i = 0, shown = 0; i < asked->word_count; i++)
        OFFP_TRY(list_one(asked, asked->words[i], &shown));
    return asked->word_count > 0 ? OFFP_OK : list_all(asked);
}
