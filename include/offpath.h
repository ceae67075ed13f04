/* Offpath: pre-matched messages, halos, stencil sweeps and checkpoints on top of stock MPI.
 *
 * Rules that hold for every function:
 *  - It never aborts. It returns a status, and offp_last_error() says what went wrong.
 *  - A collective call fails on all ranks or on none. The exceptions are a time-out, a dead peer,
 *    and a call that is given no communicator, grid, field or checkpoint to tell the others by.
 *  - One thread at a time uses an object. A call counts as an MPI call for MPI's thread level.
 *  - Freeing accepts NULL. Freeing what is in use, or after MPI_Finalize, is OFFP_ERR_STATE.
 *  - In a description (offp_*_desc), set `size` to its sizeof; a member left zero takes its
 *    default. The library keeps no pointer into a description.
 */
#ifndef OFFPATH_H
#define OFFPATH_H

#include <offpath/ckpt.h>
#include <offpath/collective.h>
#include <offpath/comm.h>
#include <offpath/file.h>
#include <offpath/grid.h>
#include <offpath/halo.h>
#include <offpath/history.h>
#include <offpath/memory.h>
#include <offpath/offload.h>
#include <offpath/pool.h>
#include <offpath/queue.h>
#include <offpath/region.h>
#include <offpath/request.h>
#include <offpath/stage.h>
#include <offpath/status.h>
#include <offpath/sweep.h>
#include <offpath/window.h>

#endif
