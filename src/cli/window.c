/* offpath window */
#include "base/directory.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/parse.h"
#include "ckpt/names.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "tier/lock.h"
#include "tier/place.h"
#include "window/versions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "Usage: offpath window list [NAME]\n"
    "       offpath window delete NAME [--version N]    by default all its versions\n"
    "\n"
    "Both work on this machine's tier, so for a job on several nodes run them on each. Run them "
    "in\n"
    "the job's directory, or with its OFFPATH_STORE and OFFPATH_TIER.\n";

typedef struct {
    const char *name; /* NULL: all */
    int64_t version;  /* 0: all */
    bool deletes, deletes_marks;
    offp_ckpt_realm realm;
    const char *tier;
    bool has_many_tiers, is_tier_named;
    int found;
} request;

static int newest_first(const void *left, const void *right)
{
    int64_t a = ((const offp_window_file *)left)->version,
            b = ((const offp_window_file *)right)->version;
    return (a < b) - (a > b);
}

static void print_version(request *job, const char *name, const char *directory,
                          const offp_window_file *files, size_t count)
{
    int parts = 0;
    bool is_marked = false;
    int64_t bytes = 0;
    offp_window_note note = {0};
    for (size_t i = 0; i < count; i++) {
        offp_window_part part = {0};
        is_marked |= files[i].is_mark;
        if (!files[i].is_mark &&
            offp_window_part_open(&part, directory, files[i].rank, files->version) == OFFP_OK) {
            parts++;
            note = part.note;
        }
        struct stat file;
        if (part.record.path && fstat(part.record.descriptor, &file) == 0)
            bytes += file.st_size;
        offp_record_close(&part.record);
    }
    char size[OFFP_SIZE_TEXT], when[32] = "";
    struct tm local;
    if (parts > 0 && localtime_r(&(time_t){note.saved_at}, &local))
        strftime(when, sizeof when, "%F %T", &local);
    if (job->found++ == 0)
        printf("%8s  %-19s  %14s  %10s  %s\n", "version", "committed", "ranks here", "size here",
               "name");
    if (job->has_many_tiers && !job->is_tier_named)
        printf("in %s:\n", job->tier);
    job->is_tier_named = true;
    printf("%8" PRId64 "  %-19s  %5d of %-5d  %10s  %s%s\n", files->version, when, parts,
           note.ranks, offp_format_size((double)bytes, size), name,
           is_marked || (parts > 0 && parts == note.ranks) ? "" : " (unfinished)");
}

static void list(request *job, const char *name, const char *directory, offp_window_files *files)
{
    qsort(files->items, files->count, sizeof *files->items, newest_first);
    for (size_t first = 0, end = 0; first < files->count; first = end) {
        while (end < files->count && files->items[end].version == files->items[first].version)
            end++;
        print_version(job, name, directory, files->items + first, end - first);
    }
}

static offp_status remove_files(request *job, const char *directory, const offp_window_files *files)
{
    int lock;
    offp_status status =
        offp_lock_take(directory, S_IRUSR | S_IWUSR, offp_lock_new_job(), 0, &lock);
    for (size_t i = 0; i < files->count && status == OFFP_OK; i++) {
        offp_window_file file = files->items[i];
        if (file.is_mark == job->deletes_marks &&
            (job->version == 0 || file.version == job->version)) {
            status = offp_window_remove(directory, file);
            job->found++;
        }
    }
    if (lock >= 0)
        close(lock);
    return status;
}

static offp_status visit_window(void *context, const char *name)
{
    request *job = context;
    char directory[PATH_MAX];
    offp_window_files files = {0};
    OFFP_TRY(offp_realm_in_tier(&job->realm, job->tier, name, directory));
    offp_status status = offp_window_scan(directory, &files);
    if (status == OFFP_OK && files.count > 0 && job->deletes)
        status = remove_files(job, directory, &files);
    else if (status == OFFP_OK && files.count > 0)
        list(job, name, directory, &files);
    free(files.items);
    return status;
}

static offp_status visit_tier(void *context, const char *tier)
{
    request *job = context;
    char all[PATH_MAX];
    job->tier = tier;
    job->is_tier_named = false;
    OFFP_TRY(offp_realm_in_tier(&job->realm, tier, "", all));
    return job->name ? visit_window(job, job->name) : offp_directory_visit(all, visit_window, job);
}

static offp_status carry_out(request *job)
{
    offp_settings settings;
    OFFP_TRY(offp_settings_load(&settings));
    offp_settings_warn_unknown();
    OFFP_TRY(offp_realm_find(&settings, &job->realm));
    job->realm.area = OFFP_WINDOWS;
    job->has_many_tiers = settings.tier && strstr(settings.tier, "%n");
    if ((job->deletes_marks = job->deletes))
        OFFP_TRY(offp_tier_visit(settings.tier, visit_tier, job));
    job->deletes_marks = false;
    OFFP_TRY(offp_tier_visit(settings.tier, visit_tier, job));
    if (job->found == 0 && job->name)
        return OFFP_FAIL(OFFP_ERR_ARG,
                         "this machine's tier has no %swindow \"%s\" for the store %s",
                         job->version ? "such version of the " : "", job->name, job->realm.text);
    if (job->found == 0)
        printf("This machine's tier has no windows for the store %s.\n", job->realm.text);
    return OFFP_OK;
}

static offp_status parse(int argc, char **argv, request *job, bool *help)
{
    static const struct option options[] = {
        {"version", required_argument, NULL, 'v'}, {"help", no_argument, NULL, 'h'}, {0}};
    for (int option; (option = offp_next_option(argc, argv, ":h", options)) != -1;) {
        *help |= option == 'h';
        if (option == '?')
            return OFFP_ERR_ARG;
        if (option == 'v' && !offp_parse_whole(optarg, 1, INT64_MAX, &job->version))
            return OFFP_FAIL(OFFP_ERR_ARG, "--version takes a number from 1 up, not \"%.100s\"",
                             optarg);
    }
    int words = argc - optind;
    job->deletes = words == 2 && strcmp(argv[optind], "delete") == 0;
    bool lists = (words == 1 || words == 2) && strcmp(argv[optind], "list") == 0 && !job->version;
    if (!*help && !lists && !job->deletes)
        return OFFP_FAIL(OFFP_ERR_ARG, "use list [NAME] or delete NAME; see offpath window --help");
    job->name = words == 2 ? argv[optind + 1] : NULL;
    return job->name ? offp_check_stored_name("window", job->name) : OFFP_OK;
}

int main(int argc, char **argv)
{
    request job = {0};
    bool help = false;
    if (parse(argc, argv, &job, &help) != OFFP_OK)
        return offp_complain(OFFP_EXIT_USAGE);
    if (help)
        return fputs(usage, stdout) < 0;
    return carry_out(&job) == OFFP_OK ? 0 : offp_complain(OFFP_EXIT_FAILURE);
}
