#include "progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, MOST_LAUNCHER_LEVELS = 3, TEXT_MAX = 256 };

static bool names(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Sets the file behind a process's standard error, and returns the process's parent; or 0. */
static long inspect(long process, char target[TEXT_MAX])
{
    char path[64], line[TEXT_MAX] = "";
    snprintf(path, sizeof path, "/proc/%ld/fd/2", process);
    ssize_t length = readlink(path, target, TEXT_MAX - 1);
    target[length > 0 ? length : 0] = '\0';

    snprintf(path, sizeof path, "/proc/%ld/stat", process);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    const char *name = strchr(line, '(');
    bool launcher =
        name && (names(name, "(mpirun") || names(name, "(mpiexec") || names(name, "(orterun") ||
                 names(name, "(prterun") || names(name, "(hydra"));
    return launcher && name_end ? strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* A launcher gives its ranks pipes, so the question is where its own standard error goes. */
bool heat_progress_is_watched(void)
{
    bool watched = isatty(STDERR_FILENO);
    long process = getppid();
    for (int level = 0; level < MOST_LAUNCHER_LEVELS; level++) {
        char target[TEXT_MAX];
        process = inspect(process, target);
        if (process == 0)
            break;
        watched = names(target, "/dev/pts/") || names(target, "/dev/tty");
    }
    return watched;
}

void heat_progress_show(int64_t first, int64_t step, int64_t last, double seconds, double change)
{
    char line[TEXT_MAX];
    size_t used;
    if (last == INT64_MAX) {
        used = (size_t)snprintf(line, sizeof line, "step %" PRId64 ", %.0f s", step, seconds);
    } else {
        double done = (double)step / (double)last;
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '#', (size_t)(done * BAR_WIDTH));
        used = (size_t)snprintf(
            line, sizeof line, "[%-*s] step %" PRId64 " of %" PRId64 ", %.0f s left", BAR_WIDTH,
            bar, step, last, seconds * (double)(last - step) / (double)(step - first));
    }
    if (change >= 0)
        snprintf(line + used, sizeof line - used, ", change %.1e", change);
    fprintf(stderr, "\r%s\033[K", line);
}

void heat_progress_clear(void)
{
    fputs("\r\033[K", stderr);
}
