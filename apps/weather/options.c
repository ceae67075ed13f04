#include "options.h"

#include "../numbers.h"

#include <getopt.h>
#include <stdio.h>
#include <strings.h>

const char weather_usage[] =
    "Usage: offpath run -n RANKS --offload ARCH -- offpath-weather [OPTION]...\n"
    "Follows warm and cold air in a plane 20 km wide and 10 km high. Each rank's device takes a\n"
    "share of its columns; under a plain launcher the hosts do all.\n"
    "\n"
    "  --case NAME       thermal (default), which rises; or collision, of a warm and a cold one\n"
    "  --size NXxNZ      columns and rows (default 400x200)\n"
    "  --time SECONDS    of the model's time (default 400)\n"
    "  --out FILE        .png for a picture of the potential temperature; .npy or .vti for the\n"
    "                    four variables; may be repeated\n"
    "  --every SECONDS   also write them that often, numbered: FILE-0000.png, ...\n"
    "  --share S         the device's, from 0 to 1 or as 40%; auto (default) tunes it. It changes\n"
    "                    the speed, never the result\n"
    "  --help, --version\n";

enum { CASE = 256, SIZE, TIME, OUT, EVERY, SHARE, VERSION };

static bool is_word(const char *text, const char *word)
{
    text += strspn(text, " \t");
    return strncasecmp(text, word, strlen(word)) == 0 && is_blank(text + strlen(word));
}

static bool parse_size(const char *text, weather_options *options)
{
    enum { LEAST = 2 * HALO, MOST = 1 << 20 };
    char columns[32];
    size_t length = strcspn(text, "xX×"), separator = strspn(text + length, "xX×");
    return separator > 0 &&
           snprintf(columns, sizeof columns, "%.*s", (int)length, text) < (int)sizeof columns &&
           parse_whole(columns, LEAST, MOST, &options->columns) &&
           parse_whole(text + length + separator, LEAST, MOST, &options->rows);
}

static bool parse_share(const char *text, double *share)
{
    char *end;
    *share = strtod(text, &end) / 100;
    if (is_word(text, "auto"))
        *share = -1;
    return is_word(text, "auto") ||
           (((end != text && is_word(end, "%")) || parse_real(text, share)) && *share >= 0 &&
            *share <= 1);
}

/* Returns NULL, or completes "--option VALUE ...". */
static const char *set(int option, const char *text, weather_options *options)
{
    static const double longest = 1e9;
    double *time = option == TIME ? &options->seconds : &options->every;
    switch (option) {
    case CASE:
        options->which = is_word(text, "collision") ? WEATHER_COLLISION : WEATHER_THERMAL;
        return is_word(text, "collision") || is_word(text, "thermal")
                   ? NULL
                   : "is neither thermal nor collision";
    case SIZE:
        return parse_size(text, options)
                   ? NULL
                   : "is not NXxNZ with whole numbers from 4 to 1048576, such as 200x100";
    case SHARE:
        return parse_share(text, &options->share) ? NULL
                                                  : "is not auto, or a share such as 0.4 or 40%";
    case OUT:
        if (options->output_count == WEATHER_OUTPUTS_MAX)
            return "is one file too many";
        options->outputs[options->output_count++] = text;
        return NULL;
    default:
        return parse_real(text, time) && *time >= 0 && *time <= longest
                   ? NULL
                   : "is not a number of seconds from 0 to 1e9";
    }
}

bool weather_options_parse(int argc, char **argv, weather_options *options,
                           char message[WEATHER_MESSAGE_MAX])
{
    static const struct option known[] = {{"case", required_argument, NULL, CASE},
                                          {"size", required_argument, NULL, SIZE},
                                          {"time", required_argument, NULL, TIME},
                                          {"out", required_argument, NULL, OUT},
                                          {"every", required_argument, NULL, EVERY},
                                          {"share", required_argument, NULL, SHARE},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, VERSION},
                                          {0}};
    *options = (weather_options){400, 200, 400, .share = -1};
    opterr = 0;
    for (int option, index = 0; (option = getopt_long(argc, argv, ":h", known, &index)) != -1;) {
        options->help |= option == 'h';
        options->version |= option == VERSION;
        const char *fault =
            option >= CASE && option < VERSION ? set(option, optarg, options) : NULL;
        if (fault)
            snprintf(message, WEATHER_MESSAGE_MAX, "--%s %.100s %s", known[index].name, optarg,
                     fault);
        else if (option == ':' || option == '?')
            snprintf(message, WEATHER_MESSAGE_MAX, "%.100s %s", argv[optind - 1],
                     option == ':' ? "needs a value" : "is not an option; see --help");
        if (fault || option == ':' || option == '?')
            return false;
    }
    if (optind < argc)
        snprintf(message, WEATHER_MESSAGE_MAX, "%.100s is not an option; see --help", argv[optind]);
    return optind == argc;
}
