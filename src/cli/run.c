/* offpath run: becomes the program, with the interception library loaded into it; or becomes the
 * launcher, which starts this command again for each rank. */
#include "base/command.h"
#include "base/error.h"
#include "base/io.h"
#include "base/launched.h"
#include "base/numbers.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/device.h"
#include "cli/options.h"
#include "cli/program.h"
#include "meter/protocol.h"
#include "report/files.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

static const char usage[] =
    "Usage: offpath run [-n RANKS] [--report FILE]... [--offload ARCH] -- PROGRAM [ARGUMENT]...\n"
    "Runs an unmodified MPI program, and shows on standard error where its time went.\n"
    "\n"
    "  -n RANKS        start that many ranks with the MPI's launcher, or OFFPATH_LAUNCHER;\n"
    "                  without it, put your own launcher first: srun offpath run -- PROGRAM\n"
    "  --report FILE   also write the report to FILE: .json, .html, .csv, .txt, or\n"
    "                  .talp.json for TALP-Pages\n"
    "  --offload ARCH  the program's target regions are for x86_64 or aarch64; unless that is\n"
    "                  this machine's, or OFFPATH_SERVICE names a device, qemu runs them\n"
    "\n"
    "The program's standard output and exit status pass through.\n";

/* A launcher takes a lone colon for the start of another program, and may drop an empty word. So it
 * gets each word behind this character, and --shielded says so. That and --set are between this
 * command and itself. */
#define SHIELD "+"

enum { EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127 };

typedef struct {
    long ranks;      /* 0: no launcher */
    unsigned device; /* its ELF machine; 0: none named */
    bool help, shielded;
    offp_paths reports;
    char **program;
} request;

static offp_status parse_ranks(const char *text, long *ranks)
{
    char *end;
    *ranks = strtol(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")] || *ranks < 1 || *ranks > INT32_MAX)
        return OFFP_FAIL(OFFP_ERR_ARG, "-n takes a number of ranks from 1 up, not \"%s\"", text);
    return OFFP_OK;
}

static offp_status parse(int argc, char **argv, const char *directory, request *asked)
{
    static const struct option options[] = {
        {"report", required_argument, NULL, 'r'}, {"offload", required_argument, NULL, 'o'},
        {"shielded", no_argument, NULL, 's'},     {"set", required_argument, NULL, 'e'},
        {"help", no_argument, NULL, 'h'},         {0}};
    for (int option; (option = offp_next_option(argc, argv, "+:n:h", options)) != -1;) {
        if (option == 'n' && strcmp(optarg, "p") == 0 && optind < argc) /* -np, from habit */
            OFFP_TRY(parse_ranks(argv[optind++], &asked->ranks));
        else if (option == 'n')
            OFFP_TRY(parse_ranks(optarg, &asked->ranks));
        else if (option == 'r')
            OFFP_TRY(offp_paths_add(&asked->reports, directory, optarg));
        else if (option == 'o')
            OFFP_TRY(offp_machine_parse(optarg, &asked->device));
        else if (option == 'e' && putenv(optarg) != 0)
            return OFFP_FAIL_NOMEM();
        else if (option == '?')
            return OFFP_ERR_ARG;
        asked->help |= option == 'h';
        asked->shielded |= option == 's';
    }
    asked->program = argv + optind;
    for (char **word = asked->program; *word && asked->shielded; word++)
        *word += **word == *SHIELD;
    if (!asked->program[0] && !asked->help)
        return OFFP_FAIL(OFFP_ERR_ARG, "there is no program to run; see offpath run --help");
    return OFFP_OK;
}

__attribute__((format(printf, 2, 3))) static offp_status set_variable(const char *name,
                                                                      const char *format, ...)
{
    char *value;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&value, format, arguments);
    va_end(arguments);
    if (length < 0)
        return OFFP_FAIL_NOMEM();
    int failed = setenv(name, value, true);
    free(value);
    return failed ? OFFP_FAIL_NOMEM() : OFFP_OK;
}

static offp_status put_in_front(const char *name, const char *entry)
{
    const char *old = getenv(name);
    return old && *old ? set_variable(name, "%s:%s", entry, old) : set_variable(name, "%s", entry);
}

/* As absolute paths, since a wrapper script may change the directory. */
static offp_status pass_on_reports(const offp_paths *reports)
{
    if (reports->count > 0)
        unsetenv("OFFPATH_REPORT");
    for (size_t i = reports->count; i-- > 0;) {
        offp_paths parts = {0};
        bool whole =
            offp_paths_add_list(&parts, "", reports->items[i]) == OFFP_OK && parts.count == 1;
        offp_paths_free(&parts);
        if (!whole)
            return OFFP_FAIL(OFFP_ERR_ARG,
                             "\"%s\" looks like a list; give --report once for each file",
                             reports->items[i]);
        OFFP_TRY(put_in_front("OFFPATH_REPORT", reports->items[i]));
    }
    return OFFP_OK;
}

static offp_status preload(void)
{
    char library[PATH_MAX];
    OFFP_TRY(offp_find_installed(OFFP_INTERCEPT_LIBRARY, library));
    /* LD_PRELOAD is split at blanks, and LD_LIBRARY_PATH is not. */
    const char *entry = library;
    if (strchr(library, ':'))
        return OFFP_FAIL(OFFP_ERR_UNSUPPORTED, "cannot preload %s: its path holds a colon",
                         library);
    if (strchr(library, ' ')) {
        entry = offp_path_leaf(library);
        library[entry - library - 1] = '\0';
        OFFP_TRY(put_in_front("LD_LIBRARY_PATH", library));
    }
    OFFP_TRY(put_in_front("LD_PRELOAD", entry));
    /* AddressSanitizer insists on being first, which only matters to libraries that define malloc.
     */
    OFFP_TRY(put_in_front("ASAN_OPTIONS", "verify_asan_link_order=0"));
    return set_variable(OFFP_RUN_VARIABLE, "%ld", (long)getpid());
}

static offp_status split_launcher(const char *text, wordexp_t *words)
{
    if (!text) {
        static char *own[] = {OFFP_MPI_LAUNCHER, NULL};
        *words = (wordexp_t){.we_wordc = 1, .we_wordv = own};
    } else if (wordexp(text, words, WRDE_NOCMD) != 0 || words->we_wordc == 0) {
        return OFFP_FAIL(OFFP_ERR_ARG,
                         "OFFPATH_LAUNCHER=\"%.200s\" is not one command; check its quotes, and "
                         "leave out | & ; < > and $(",
                         text);
    }
    return OFFP_OK;
}

/* Open MPI passes no variable on to other nodes, so the settings travel in the command. */
static offp_status compose(const request *asked, const char *launcher, offp_command *command)
{
    wordexp_t first;
    char self[PATH_MAX];
    OFFP_TRY(offp_find_self(self));
    OFFP_TRY(split_launcher(launcher, &first));
    for (size_t i = 0; i < first.we_wordc; i++)
        offp_command_add(command, "%s", first.we_wordv[i]);
    offp_command_add(command, "-n");
    offp_command_add(command, "%ld", asked->ranks);
    offp_command_add(command, "%s", self);
    offp_command_add(command, "run");
    offp_command_add(command, "--shielded");
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "OFFPATH_", strlen("OFFPATH_")) == 0 ||
            strncmp(*entry, "TALP_OUTPUT_FORMAT=", strlen("TALP_OUTPUT_FORMAT=")) == 0)
            offp_command_add(command, "--set=%s", *entry);
    offp_command_add(command, "--");
    for (char **word = asked->program; *word; word++)
        offp_command_add(command, SHIELD "%s", *word);
    return command->failed ? OFFP_FAIL_NOMEM() : OFFP_OK;
}

static int fail_to_run(int cause)
{
    return offp_complain(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE);
}

static int become(const char *file, char *const words[])
{
    execvp(file, words);
    int cause = errno;
    offp_io_failure("run", file, cause);
    return fail_to_run(cause);
}

static offp_status prepare_reports(request *asked, const char *directory,
                                   const offp_settings *settings)
{
    if (asked->reports.count == 0 && settings->report)
        OFFP_TRY(offp_paths_add_list(&asked->reports, directory, settings->report));
    OFFP_TRY(pass_on_reports(&asked->reports));
    long rank = asked->ranks > 0 ? -1 : offp_launched_as();
    if (rank > 0)
        return OFFP_OK;
    offp_status status = offp_paths_check(&asked->reports);
    if (status == OFFP_OK)
        offp_paths_clear(&asked->reports);
    /* A rank that left now could leave the others in MPI_Init for good; there, all refuse at once.
     */
    return rank == 0 ? OFFP_OK : status;
}

int offp_command_run(int argc, char **argv)
{
    static request asked;
    static offp_command command;
    char directory[PATH_MAX];
    offp_settings settings;
    if (!getcwd(directory, sizeof directory))
        directory[0] = '\0';
    if (parse(argc, argv, directory, &asked) != OFFP_OK || offp_settings_load(&settings) != OFFP_OK)
        return offp_complain(OFFP_EXIT_USAGE);
    if (asked.help)
        return fputs(usage, stdout) < 0;

    char program[PATH_MAX];
    int cause = offp_program_find(asked.program[0], program);
    if (cause != 0)
        return fail_to_run(cause);
    if (asked.ranks == 0 && offp_launched_as() <= 0 && offp_program_is_static(program))
        offp_warn(
            "%s is linked statically, so its calls cannot be seen and there will be no report",
            program);
    if ((asked.device && offp_device_prepare_service(asked.device) != OFFP_OK) ||
        prepare_reports(&asked, directory, &settings) != OFFP_OK ||
        (asked.ranks > 0 ? compose(&asked, settings.launcher, &command) : preload()) != OFFP_OK)
        return offp_complain(OFFP_EXIT_FAILURE);
    return asked.ranks > 0 ? become(command.words.items[0], command.words.items)
                           : become(program, asked.program);
}
