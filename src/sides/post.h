/* Letters between the two sides. Each process has a thread that looks for them, and which thereby
 * keeps MPI moving, as one-sided calls from the other side need. */
#ifndef OFFP_SIDES_POST_H
#define OFFP_SIDES_POST_H

#include "base/array.h"
#include "sides/sides.h"

enum { OFFP_TAG_LETTER, OFFP_TAG_CHANNEL, OFFP_TAG_PREDEFINED, OFFP_FIRST_REPLY_TAG };

/* A sender may add to its letter under its reply tag plus this. */
enum { OFFP_REPLY_TAGS = 16000 };

typedef enum {
    OFFP_LETTER_NEWS,
    OFFP_LETTER_COMM,
    OFFP_LETTER_HETEROGENEOUS,
    OFFP_LETTER_WINDOW,
    OFFP_LETTER_FREE_WINDOW,
    OFFP_LETTER_WAITING,
    OFFP_LETTER_TALLY,
    OFFP_LETTER_END
} offp_letter_kind;

typedef struct {
    offp_reader rest;
    int reply_tag;
    char *bytes;
} offp_letter;

/* All that travels is 64-bit words. */
void offp_put_word(offp_writer *body, uint64_t word);
void offp_put_ints(offp_writer *body, const int items[], int count);
void offp_put_text(offp_writer *body, const char *text);
uint64_t offp_take_word(offp_letter *letter);
int *offp_take_ints(offp_letter *letter, int *count); /* to be freed */
const char *offp_take_text(offp_letter *letter);

/* Frees the body, and returns the tag under which a reply would come. `to` counts in `post`. */
int offp_post_send(int to, offp_letter_kind kind, offp_writer *body);

/* From the partner. Free its bytes. */
offp_letter offp_post_await(int reply_tag);

/* Both, for the partner; returns the reply's first word, if any. */
uint64_t offp_post_ask(offp_letter_kind kind, offp_writer *body);

/* Frees the body, which may be NULL. */
void offp_post_reply(const offp_letter *letter, offp_writer *body);

/* For a handler, which must not hold up the letters behind it: runs `rest` on a thread of its own.
 */
void offp_post_go_on(offp_letter *letter, void (*rest)(offp_letter *, void *), void *argument);

/* Handles letters in their order, until one of kind END comes. */
void offp_post_serve(void);

/* Between two looks at MPI, in a wait that began at `since`. */
void offp_post_pause(double since);
void offp_post_wait(MPI_Request *request);

/* The handlers. */
void offp_read_news(offp_letter *letter);
void offp_read_comm(offp_letter *letter);
void offp_read_heterogeneous(offp_letter *letter);
void offp_read_window(offp_letter *letter);
void offp_read_free_window(offp_letter *letter);
void offp_read_waiting(offp_letter *letter);
void offp_read_tally(offp_letter *letter);

/* tally.c: a host enters its device's calls in its report. */
void offp_ask_for_tally(void);

#endif
