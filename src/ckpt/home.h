/* A job moves into a checkpoint's directories: it makes and locks them, and its ranks share out the
 * files that earlier jobs have left in the tiers. Each file gets exactly one rank. */
#ifndef OFFP_CKPT_HOME_H
#define OFFP_CKPT_HOME_H

#include "ckpt/ckpt.h"

/* Collective, behind an agreement. Needs the ring. */
offp_status offp_home_enter(offp_ckpt *ckpt, const offp_settings *settings, const char *call);

void offp_home_leave(offp_ckpt *ckpt);

/* Notes in this node's tier that the version is good. */
void offp_home_mark_saved(offp_ckpt *ckpt, const offp_stored *version);

#endif
