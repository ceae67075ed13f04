#include "base/settings.h"

#include "base/error.h"
#include "base/numbers.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PREFIX "OFFPATH_"
#define BLANKS " \t\r\n"

enum { DEFAULT_WARNING_SECONDS = 300, LONGEST_NAME = 64, LARGEST_TYPO = 3 };

static bool is_blank(const char *text)
{
    return text[strspn(text, BLANKS)] == '\0';
}

static bool is_word(const char *text, const char *word)
{
    text += strspn(text, BLANKS);
    return strncasecmp(text, word, strlen(word)) == 0 && is_blank(text + strlen(word));
}

bool offp_parse_switch(const char *text, bool *value)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < OFFP_COUNT_OF(words); i++) {
        if (is_word(text, words[i])) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

static bool parse_count(const char *text, long most, int *count)
{
    if (is_word(text, "auto")) {
        *count = 0;
        return true;
    }
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    *count = (int)value;
    return errno == 0 && end != text && is_blank(end) && value >= 1 && value <= most;
}

static bool parse_transports(const char *text, offp_settings *settings)
{
    static const char *const names[OFFP_TRANSPORT_NAMES] = {"shm", "fabric", "mpi"};
    if (is_word(text, "auto"))
        text = "shm,fabric,mpi";
    unsigned seen = 0;
    size_t count = 0;
    while (*(text += strspn(text, BLANKS ","))) {
        size_t length = strcspn(text, BLANKS ","), i = 0;
        while (i < OFFP_TRANSPORT_NAMES &&
               (strlen(names[i]) != length || strncasecmp(text, names[i], length) != 0))
            i++;
        if (i == OFFP_TRANSPORT_NAMES)
            return false;
        if (!(seen & 1U << i))
            settings->transports[count++] = names[i];
        seen |= 1U << i;
        text += length;
    }
    return count > 0;
}

static bool parse_timeout(const char *text, offp_settings *settings)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"sec", 1}, {"ms", 1e-3}, {"min", 60}, {"h", 3600}};

    if (is_word(text, "none"))
        return true;
    /* The program may have set a locale with a decimal comma. */
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end;
    double value = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end == text || !isfinite(value) || value < 0)
        return false;
    for (size_t i = 0; i < OFFP_COUNT_OF(units); i++) {
        if (is_word(end, units[i].name)) {
            settings->timeout = value * units[i].seconds;
            return true;
        }
    }
    return false;
}

static bool parse_node_size(const char *text, offp_settings *settings)
{
    return parse_count(text, INT_MAX, &settings->node_size);
}

static bool parse_threads(const char *text, offp_settings *settings)
{
    return parse_count(text, OFFP_THREADS_MAX, &settings->threads);
}

static bool parse_check(const char *text, offp_settings *settings)
{
    return offp_parse_switch(text, &settings->check);
}

static bool parse_report(const char *text, offp_settings *settings)
{
    bool on;
    settings->report = !offp_parse_switch(text, &on) ? text : on ? "" : NULL;
    return true;
}

static bool parse_report_format(const char *text, offp_settings *settings)
{
    static const char *const words[] = {[OFFP_SHOW_TEXT] = "text",
                                        [OFFP_SHOW_JSON] = "json",
                                        [OFFP_SHOW_CSV] = "csv",
                                        [OFFP_SHOW_NOTHING] = "none"};
    bool automatic = is_word(text, "auto");
    const char *theirs = getenv("TALP_OUTPUT_FORMAT");
    for (size_t i = 0; i < OFFP_COUNT_OF(words); i++) {
        if (is_word(automatic && theirs ? theirs : text, words[i])) {
            settings->show = (offp_show)i;
            return true;
        }
    }
    return automatic;
}

static bool parse_clock(const char *text, offp_settings *settings)
{
    settings->system_clock = is_word(text, "system");
    return settings->system_clock || is_word(text, "auto");
}

static bool parse_launcher(const char *text, offp_settings *settings)
{
    settings->launcher = is_word(text, "auto") ? NULL : text;
    return true;
}

const offp_setting offp_setting_table[] = {
    {PREFIX "TRANSPORT", "auto",
     "A list of shm and mpi: each pair of ranks takes the first that reaches. auto is shm,mpi.",
     "auto or a list of shm, fabric and mpi", parse_transports},
    {PREFIX "TIMEOUT", "none",
     "Seconds (or 500ms, 10min, 2h) after which a wait for a peer fails and says for whom it "
     "waited. With none or 0 it only warns, after five minutes.",
     "a time such as 30, 0.5, 500ms, 10min or 2h", parse_timeout},
    {PREFIX "CHECK", "off",
     "Poisons ghosts and buffers in flight and adds delays, to expose a missing wait.", "on or off",
     parse_check},
    {PREFIX "THREADS", "auto",
     "Threads of a sweep in each rank. auto is the rank's share of the cores that it may run on.",
     "auto or a whole number from 1 to 4096", parse_threads},
    {PREFIX "NODE_SIZE", "auto",
     "Treats every k consecutive ranks as one node, to exercise multi-node paths on one machine.",
     "auto or a whole number from 1 up", parse_node_size},
    {PREFIX "REPORT", "on",
     "Whether the interception library measures; or the files to which it writes the report, with "
     "commas between them.",
     "on, off or a list of files", parse_report},
    {PREFIX "REPORT_FORMAT", "auto",
     "The form of the report on standard error: text, json, csv or none. auto follows "
     "TALP_OUTPUT_FORMAT, and is text without it.",
     "auto, text, json, csv or none", parse_report_format},
    {PREFIX "CLOCK", "auto",
     "The report's clock. auto is the processor's counter where that is steady; system is "
     "CLOCK_MONOTONIC.",
     "auto or system", parse_clock},
    {PREFIX "LAUNCHER", "auto",
     "The command, with its options, through which offpath run -n starts ranks. auto is the MPI's "
     "own.",
     "a command", parse_launcher},
};
const size_t offp_setting_count = OFFP_COUNT_OF(offp_setting_table);

const char *offp_setting_text(const offp_setting *setting)
{
    const char *text = getenv(setting->name);
    return text && !is_blank(text) ? text : NULL;
}

offp_status offp_settings_load(offp_settings *settings)
{
    *settings = (offp_settings){.warn_after = DEFAULT_WARNING_SECONDS};
    for (size_t i = 0; i < offp_setting_count; i++) {
        const offp_setting *setting = &offp_setting_table[i];
        const char *text = offp_setting_text(setting);
        if (!text)
            text = setting->fallback;
        if (!setting->parse(text, settings))
            return OFFP_FAIL(OFFP_ERR_ARG, "%s=\"%.100s\" is not %s", setting->name, text,
                             setting->expected);
    }
    return OFFP_OK;
}

/* Levenshtein distance without regard to case; `known` is shorter than LONGEST_NAME. */
static int64_t edit_distance(const char *typed, size_t typed_length, const char *known)
{
    size_t known_length = strlen(known);
    int64_t row[LONGEST_NAME];
    for (size_t j = 0; j <= known_length; j++)
        row[j] = (int64_t)j;
    for (size_t i = 0; i < typed_length; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 1; j <= known_length; j++) {
            int64_t replace = diagonal + (strncasecmp(&typed[i], &known[j - 1], 1) != 0);
            diagonal = row[j];
            row[j] = offp_min(replace, offp_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[known_length];
}

static void warn_if_unknown(const char *name, size_t length)
{
    const char *nearest = NULL;
    int64_t least = LARGEST_TYPO + 1;
    for (size_t i = 0; i < offp_setting_count; i++) {
        const char *known = offp_setting_table[i].name;
        if (strlen(known) == length && strncmp(name, known, length) == 0)
            return;
        int64_t distance = edit_distance(name, length, known);
        if (distance < least) {
            least = distance;
            nearest = known;
        }
    }
    if (nearest)
        offp_warn("%.*s is not a setting; did you mean %s?", (int)length, name, nearest);
    else
        offp_warn("%.*s is not a setting; `offpath info` lists them", (int)length, name);
}

void offp_settings_warn_unknown(void)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&warned))
        return;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) == 0)
            warn_if_unknown(*entry, strcspn(*entry, "="));
}
