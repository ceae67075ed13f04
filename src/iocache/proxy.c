#include "iocache/proxy.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "base/thread.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

static const double PATIENCE_WITH_STRANGERS = 30, REST = 10e-3;

typedef struct caller {
    LIST_ENTRY(caller) entry;
    offp_proxy *proxy;
    int socket;
    pthread_t thread;
    atomic_bool has_ended;
} caller;

struct offp_proxy {
    offp_holding *holding;
    int64_t block_bytes;
    offp_proxy_card card;
    int listener;
    pthread_t thread;
    atomic_bool is_stopping;
    LIST_HEAD(, caller) callers; /* the listening thread's */
};

static bool move(const caller *self, bool sends, void *data, size_t bytes, double seconds)
{
    return offp_socket_move(self->socket, sends, &(struct iovec){data, bytes}, 1, seconds);
}

/* Gives each piece its place in one buffer, and returns that buffer's size; -1 for a bad one. */
static int64_t place_pieces(offp_piece pieces[], int64_t count, int64_t block_bytes)
{
    int64_t total = 0;
    for (offp_piece *piece = pieces; piece < pieces + count; total += piece++->bytes) {
        if (piece->at < 0 || piece->bytes < 1 ||
            piece->bytes > block_bytes - piece->at % block_bytes ||
            piece->bytes > OFFP_BATCH_BYTES - total)
            return -1;
        piece->place = total;
    }
    return total;
}

static bool reply(const caller *self, offp_status status, int64_t value, void *data, int64_t bytes)
{
    offp_error error = {0};
    offp_error_keep(&error, status);
    struct iovec parts[] = {{&(offp_proxy_reply){status, value}, sizeof(offp_proxy_reply)},
                            status == OFFP_OK
                                ? (struct iovec){data, (size_t)bytes}
                                : (struct iovec){error.message, sizeof error.message}};
    return offp_socket_move(self->socket, true, parts, 2, 0);
}

static bool serve_pieces(const caller *self, bool writes, int64_t count)
{
    offp_piece *pieces =
        count > 0 && count <= OFFP_BATCH_PIECES ? malloc((size_t)count * sizeof *pieces) : NULL;
    int64_t bytes = pieces && move(self, false, pieces, (size_t)count * sizeof *pieces, 0)
                        ? place_pieces(pieces, count, self->proxy->block_bytes)
                        : -1;
    char *buffer = bytes > 0 ? malloc((size_t)bytes) : NULL;
    bool goes_on =
        buffer && (!writes || move(self, false, buffer, (size_t)bytes, 0)) &&
        reply(self, offp_holding_move(self->proxy->holding, writes, pieces, (size_t)count, buffer),
              0, buffer, writes ? 0 : bytes);
    free(buffer);
    free(pieces);
    return goes_on;
}

static void serve(void *who)
{
    caller *self = who;
    offp_proxy_card card = self->proxy->card;
    uint64_t secret[2] = {0};
    bool goes_on = move(self, true, &card.name, sizeof card.name, PATIENCE_WITH_STRANGERS) &&
                   move(self, false, secret, sizeof secret, PATIENCE_WITH_STRANGERS) &&
                   ((secret[0] ^ card.secret[0]) | (secret[1] ^ card.secret[1])) == 0;
    for (offp_proxy_request request; goes_on && move(self, false, &request, sizeof request, 0);) {
        if (request.kind >= 0 && request.kind < OFFP_ASKS) {
            offp_status status =
                offp_holding_ask(self->proxy->holding, (offp_ask)request.kind, &request.value);
            goes_on = reply(self, status, request.value, NULL, 0);
        } else {
            goes_on = serve_pieces(self, request.kind == OFFP_PROXY_WRITE, request.value);
        }
    }
    shutdown(self->socket, SHUT_RDWR);
    self->has_ended = true;
}

static void dismiss_callers(offp_proxy *self, bool all)
{
    for (caller *each = LIST_FIRST(&self->callers), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        if (!all && !each->has_ended)
            continue;
        shutdown(each->socket, SHUT_RDWR);
        pthread_join(each->thread, NULL);
        close(each->socket);
        LIST_REMOVE(each, entry);
        free(each);
    }
}

static void listen_on(void *proxy)
{
    offp_proxy *self = proxy;
    while (!self->is_stopping) {
        int socket = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
        dismiss_callers(self, false);
        caller *new = socket >= 0 ? calloc(1, sizeof *new) : NULL;
        if (new) {
            new->proxy = self;
            new->socket = socket;
            setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        }
        if (new &&offp_thread_start("offpath-proxy", serve, new, &new->thread) == OFFP_OK) {
            LIST_INSERT_HEAD(&self->callers, new, entry);
            continue;
        }
        free(new);
        if (socket >= 0)
            close(socket);
        if (!self->is_stopping)
            offp_sleep(REST);
    }
    dismiss_callers(self, true);
}

static offp_status find_addresses(const char *interface, offp_proxy_card *card)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return offp_io_failure("list", "the network's interfaces", errno);
    int count = 0;
    for (const struct ifaddrs *each = all; each && count < (interface ? 1 : OFFP_PROXY_ADDRESSES);
         each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET && each->ifa_flags & IFF_UP &&
            (interface ? strcmp(each->ifa_name, interface) == 0
                       : !(each->ifa_flags & IFF_LOOPBACK)))
            card->addresses[count++] =
                ((const struct sockaddr_in *)(void *)each->ifa_addr)->sin_addr.s_addr;
    freeifaddrs(all);
    if (count == 0)
        return OFFP_FAIL(OFFP_ERR_UNSUPPORTED,
                         "%s has no IPv4 address on %s; see OFFPATH_IO_INTERFACE", card->host,
                         interface ? interface : "any network");
    return OFFP_OK;
}

static offp_status open_listener(offp_proxy *self, bool are_here, const char *interface)
{
    offp_proxy_card *card = &self->card;
    gethostname(card->host, sizeof card->host - 1);
    if (getrandom(&card->name, sizeof card->name, 0) != sizeof card->name ||
        getrandom(card->secret, sizeof card->secret, 0) != sizeof card->secret)
        return offp_io_failure("draw", "the proxy's secret", errno);
    card->addresses[0] = htonl(INADDR_LOOPBACK);
    OFFP_TRY(are_here ? OFFP_OK : find_addresses(interface, card));
    struct sockaddr_in address = {
        AF_INET, .sin_addr = {are_here || interface ? card->addresses[0] : INADDR_ANY}};
    if ((self->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0 ||
        bind(self->listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(self->listener, SOMAXCONN) != 0 ||
        getsockname(self->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        return offp_io_failure("open", "the proxy's port", errno);
    card->port = address.sin_port;
    return offp_thread_start("offpath-proxy", listen_on, self, &self->thread);
}

offp_status offp_proxy_start(offp_holding *holding, int64_t block_bytes, bool are_here,
                             const char *interface, offp_proxy_card *card, offp_proxy **started)
{
    offp_proxy *self = malloc(sizeof *self);
    if (!self)
        return OFFP_FAIL_NOMEM();
    *self = (offp_proxy){holding, block_bytes, .listener = -1};
    offp_status status = open_listener(self, are_here, interface);
    if (status == OFFP_OK) {
        *card = self->card;
        *started = self;
        return OFFP_OK;
    }
    if (self->listener >= 0)
        close(self->listener);
    free(self);
    return status;
}

void offp_proxy_stop(offp_proxy *self)
{
    if (!self)
        return;
    self->is_stopping = true;
    shutdown(self->listener, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->listener);
    free(self);
}
