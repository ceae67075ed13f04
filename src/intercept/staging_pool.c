#include "base/numbers.h"
#include "intercept/staging.h"

#include <string.h>

enum { SMALLEST = 1 << 14, COARSEST = 1 << 24, MOST_KEPT = 1024, MOST_KEPT_BYTES = 1 << 29 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static offp_pinned kept[MOST_KEPT]; /* the oldest first */
static size_t kept_count;
static int64_t kept_bytes;

static offp_pinned remove_at(size_t index)
{
    offp_pinned taken = kept[index];
    memmove(&kept[index], &kept[index + 1], (--kept_count - index) * sizeof *kept);
    kept_bytes -= taken.bytes;
    return taken;
}

offp_status offp_pool_take(offp_accelerator *accelerator, int64_t bytes, offp_pinned *pinned)
{
    int64_t size = SMALLEST;
    while (size < offp_min(bytes, COARSEST))
        size *= 2;
    size = offp_round_up(bytes, size);
    *pinned = (offp_pinned){0};
    pthread_mutex_lock(&lock);
    for (size_t i = kept_count; i-- > 0 && !pinned->host;)
        if (kept[i].accelerator == accelerator && kept[i].bytes == size)
            *pinned = remove_at(i);
    pthread_mutex_unlock(&lock);
    return pinned->host ? OFFP_OK : offp_pinned_open(accelerator, size, pinned);
}

/* The newest stays however large it is, since the next call is likely to be the same. */
void offp_pool_give(offp_pinned *pinned)
{
    if (!pinned->accelerator) {
        offp_pinned_close(pinned, false);
        return;
    }
    pthread_mutex_lock(&lock);
    while (kept_count == MOST_KEPT ||
           (kept_count > 1 && kept_bytes + pinned->bytes > MOST_KEPT_BYTES)) {
        offp_pinned oldest = remove_at(0);
        offp_pinned_close(&oldest, false);
    }
    kept[kept_count++] = *pinned;
    kept_bytes += pinned->bytes;
    pthread_mutex_unlock(&lock);
    *pinned = (offp_pinned){0};
}
