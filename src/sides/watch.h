/* Finds a collective that some ranks have entered on the host, and others on the device. Whoever
 * has waited past the time-out says so to the host of the communicator's first rank. */
#ifndef OFFP_SIDES_WATCH_H
#define OFFP_SIDES_WATCH_H

#include "sides/handles.h"

/* Zeros are not being watched. */
typedef struct offp_watch {
    const char *call;
    uint64_t id;
    int first_rank;
    double first_seen, last_told;
    LIST_ENTRY(offp_watch) entry;
} offp_watch;

void offp_watch_begin(offp_watch *watch, const char *call, const offp_shared *on);
void offp_watch_end(offp_watch *watch);

/* A nonblocking collective is watched while its request is waited for. */
void offp_watch_note_request(MPI_Request request, const char *call, const offp_shared *on);
void offp_watch_forget_request(MPI_Request request);
bool offp_watch_has_requests(void);

/* Returns whether it is such a request, and then begins `watch` unless that is NULL or has begun.
 */
bool offp_watch_request(offp_watch *watch, MPI_Request request);

/* From the thread that reads the letters, now and then. */
void offp_watch_look(void);

#endif
