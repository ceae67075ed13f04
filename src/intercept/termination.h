/* SIGTERM. The reporter would notice a rank's death by itself. But Open MPI's launcher ends the
 * moment that its ranks have, and Slurm then kills what is left; so a rank that is to die anyway
 * stays until the report is written. */
#ifndef OFFP_INTERCEPT_TERMINATION_H
#define OFFP_INTERCEPT_TERMINATION_H

/* Does nothing if the program handles or ignores the signal. */
void offp_termination_delay(void);

#endif
