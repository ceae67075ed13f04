/* The OFFPATH_ environment variables: one table feeds parsing, `offpath info` and the manual. */
#ifndef OFFP_BASE_SETTINGS_H
#define OFFP_BASE_SETTINGS_H

#include <offpath/status.h>
#include <stdbool.h>
#include <stddef.h>

enum { OFFP_TRANSPORT_NAMES = 3, OFFP_THREADS_MAX = 4096 };

typedef enum { OFFP_SHOW_TEXT, OFFP_SHOW_JSON, OFFP_SHOW_CSV, OFFP_SHOW_NOTHING } offp_show;

typedef struct {
    const char *transports[OFFP_TRANSPORT_NAMES + 1]; /* by preference; ends with NULL */
    int node_size;                                    /* 0: the real nodes */
    double timeout;                                   /* 0: none */
    double warn_after;                                /* seconds of waiting before a warning */
    bool check;
    int threads; /* 0: the rank's share */
    /* These two point into the environment. */
    const char *report;   /* a list of files, perhaps empty; NULL: measure nothing */
    const char *launcher; /* NULL: the MPI's own */
    offp_show show;
    bool system_clock;
} offp_settings;

typedef struct {
    const char *name;
    const char *fallback;
    const char *meaning;
    const char *expected; /* completes "... is not " */
    bool (*parse)(const char *text, offp_settings *settings);
} offp_setting;

extern const offp_setting offp_setting_table[];
extern const size_t offp_setting_count;

/* The variable's text, or NULL if it is unset or blank. */
const char *offp_setting_text(const offp_setting *setting);

offp_status offp_settings_load(offp_settings *settings);

/* Warns of each OFFPATH_ variable that is not in the table, once a process. */
void offp_settings_warn_unknown(void);

/* Accepts 1/0, true/false, yes/no and on/off, in any case and with blanks around. */
bool offp_parse_switch(const char *text, bool *value);

#endif
