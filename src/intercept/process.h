/* The start and the end of a process that has the library loaded, with MPI or without. */
#ifndef OFFP_INTERCEPT_PROCESS_H
#define OFFP_INTERCEPT_PROCESS_H

#include "meter/protocol.h"

/* As they were at the start. A bad one ends the process. */
const offp_settings *offp_process_settings(void);

/* Starts the meter if a report is wanted, once. Other libraries may call in before ours is set up.
 */
void offp_process_start(void);

/* For a job of one rank. */
void offp_process_brief(offp_briefing *briefing);

/* From now on the report is the MPI job's business. */
void offp_process_join_job(void);

/* Prints this thread's last failure, and ends the process. */
_Noreturn void offp_process_refuse(void);

#endif
