/* The adapter for MPI files on the tier. */
#ifndef OFFP_INTERCEPT_FILES_H
#define OFFP_INTERCEPT_FILES_H

#include "intercept/chain.h"
#include "iocache/file.h"

extern offp_mpi_table offp_files_next;

/* NULL for a file of the stock MPI-IO. Otherwise it is this thread's until the call's end. */
offp_mpi_file *offp_mpi_files_enter(MPI_File handle);

/* Ends the call. A failure goes to the file's error handler. */
int offp_mpi_files_leave(offp_mpi_file *file, offp_status status);

/* Begins a function of the chain: passes a stock file on, and else declares `file`. */
#define OFFP_ON_TIER(name, handle, ...)                                                            \
    offp_mpi_file *file = offp_mpi_files_enter(handle);                                            \
    if (!file)                                                                                     \
    return offp_files_next.name(handle, __VA_ARGS__)

void offp_adapt_file_access(offp_mpi_table *chain);
void offp_adapt_file_pointers(offp_mpi_table *chain);

/* Collective. Leaves the file to the stock MPI-IO, which has its handle, and ends the call. */
int offp_mpi_files_hand_over(offp_mpi_file *file, const char *reason);

#endif
