/* A rank's side of the talk with a proxy. */
#include "base/error.h"
#include "base/numbers.h"
#include "iocache/proxy.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Most of a node's addresses may lead nowhere, so each first gets a moment only. */
static const double PATIENCES[] = {0.5, 20};

enum { VECTORS = 512 };

static bool await(int socket, short event, double seconds)
{
    int ready = poll(&(struct pollfd){socket, event, 0}, 1,
                     seconds > 0 && seconds < 1e6 ? (int)(1e3 * seconds) + 1 : -1);
    errno = ready == 0 ? ETIMEDOUT : errno;
    return ready > 0 || errno == EINTR;
}

bool offp_socket_move(int socket, bool sends, struct iovec vectors[], size_t count, double seconds)
{
    for (ssize_t moved = 0;;) {
        for (; count > 0 && (size_t)moved >= vectors->iov_len; count--)
            moved -= (ssize_t)vectors++->iov_len;
        if (count == 0)
            return true;
        *vectors =
            (struct iovec){(char *)vectors->iov_base + moved, vectors->iov_len - (size_t)moved};
        struct msghdr message = {.msg_iov = vectors, .msg_iovlen = count};
        moved = sends ? sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL)
                      : recvmsg(socket, &message, MSG_DONTWAIT);
        errno = moved == 0 ? ECONNRESET : errno;
        if (moved <= 0 && ((errno != EAGAIN && errno != EINTR) ||
                           !await(socket, sends ? POLLOUT : POLLIN, seconds)))
            return false;
        moved = offp_max(moved, 0);
    }
}

void offp_line_close(offp_line *line)
{
    if (line->socket >= 0)
        close(line->socket);
    line->socket = -1;
}

static offp_status lost(offp_line *line)
{
    int cause = errno;
    offp_line_close(line);
    bool is_gone = cause == ECONNREFUSED || cause == ECONNRESET || cause == EPIPE;
    return OFFP_FAIL(is_gone ? OFFP_ERR_STATE : OFFP_ERR_TIMEOUT,
                     "the proxy of node %d (%s) does not answer: %s", line->node, line->card.host,
                     strerror(cause));
}

static bool try_address(offp_line *line, uint32_t address, double seconds)
{
    offp_line_close(line);
    struct sockaddr_in to = {AF_INET, line->card.port, .sin_addr = {address}};
    uint64_t name;
    if ((line->socket = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0 ||
        (connect(line->socket, (struct sockaddr *)&to, sizeof to) != 0 && errno != EINPROGRESS) ||
        !offp_socket_move(line->socket, false, &(struct iovec){&name, sizeof name}, 1, seconds))
        return false;
    setsockopt(line->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(line->socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    errno = ECONNREFUSED;
    return name == line->card.name &&
           offp_socket_move(line->socket, true,
                            &(struct iovec){line->card.secret, sizeof line->card.secret}, 1,
                            seconds);
}

static offp_status dial(offp_line *line)
{
    for (size_t round = 0; round < OFFP_COUNT_OF(PATIENCES); round++) {
        for (int i = 0; i < OFFP_PROXY_ADDRESSES && line->card.addresses[i]; i++) {
            if (!try_address(line, line->card.addresses[i], PATIENCES[round]))
                continue;
            /* From now on there is no other, so a refusal means that the proxy has gone. */
            line->card.addresses[0] = line->card.addresses[i];
            line->card.addresses[1] = 0;
            return OFFP_OK;
        }
    }
    return lost(line);
}

static offp_status move(offp_line *line, bool sends, struct iovec vectors[], size_t count)
{
    return offp_socket_move(line->socket, sends, vectors, count, line->limits->timeout)
               ? OFFP_OK
               : lost(line);
}

static offp_status move_bytes(offp_line *line, bool sends, const offp_piece pieces[], size_t count,
                              char *buffer)
{
    struct iovec vectors[VECTORS];
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        char *data = buffer + pieces[i].place;
        if (used > 0 && (char *)vectors[used - 1].iov_base + vectors[used - 1].iov_len == data)
            vectors[used - 1].iov_len += (size_t)pieces[i].bytes;
        else
            vectors[used++] = (struct iovec){data, (size_t)pieces[i].bytes};
        if (used == VECTORS || i + 1 == count) {
            OFFP_TRY(move(line, sends, vectors, used));
            used = 0;
        }
    }
    return OFFP_OK;
}

static offp_status send_request(offp_line *line, offp_proxy_request request,
                                const offp_piece pieces[], size_t count)
{
    OFFP_TRY(line->socket < 0 ? dial(line) : OFFP_OK);
    return move(
        line, true,
        (struct iovec[]){{&request, sizeof request}, {(void *)pieces, count * sizeof *pieces}}, 2);
}

static offp_status take_reply(offp_line *line, int64_t *value)
{
    offp_proxy_reply reply;
    char message[OFFP_MESSAGE_MAX];
    OFFP_TRY(move(line, false, &(struct iovec){&reply, sizeof reply}, 1));
    *value = reply.value;
    if (reply.status == OFFP_OK)
        return OFFP_OK;
    OFFP_TRY(move(line, false, &(struct iovec){message, sizeof message}, 1));
    return OFFP_FAIL(reply.status, "on node %d (%s): %.900s", line->node, line->card.host, message);
}

offp_status offp_line_begin(offp_line *line, bool writes, const offp_piece pieces[], size_t count,
                            char *buffer)
{
    OFFP_TRY(send_request(
        line, (offp_proxy_request){writes ? OFFP_PROXY_WRITE : OFFP_PROXY_READ, (int64_t)count},
        pieces, count));
    return writes ? move_bytes(line, true, pieces, count, buffer) : OFFP_OK;
}

offp_status offp_line_end(offp_line *line, bool writes, const offp_piece pieces[], size_t count,
                          char *buffer)
{
    OFFP_TRY(take_reply(line, &(int64_t){0}));
    return writes ? OFFP_OK : move_bytes(line, false, pieces, count, buffer);
}

offp_status offp_line_ask(offp_line *line, offp_ask ask, int64_t *value)
{
    OFFP_TRY(send_request(line, (offp_proxy_request){ask, *value}, NULL, 0));
    return take_reply(line, value);
}
