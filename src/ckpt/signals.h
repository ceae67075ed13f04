/* Counts a signal for as long as a checkpoint listens for it. A handler that the program had before
 * is still called, and is put back in the end. */
#ifndef OFFP_CKPT_SIGNALS_H
#define OFFP_CKPT_SIGNALS_H

/* All three accept 0 for no signal. */
void offp_signal_listen(int number);
void offp_signal_leave(int number);
unsigned offp_signal_count(int number);

#endif
