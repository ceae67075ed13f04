/* Named parts of a run, for the efficiency report (`offpath run`). */
#ifndef OFFPATH_REGION_H
#define OFFPATH_REGION_H

#include <offpath/comm.h>
#include <stddef.h>
#include <stdint.h>

OFFP_BEGIN_DECLS

/* Local. A region is the time in which the rank, on any thread, has begun it more often than ended
 * it. Regions may nest and overlap, and the same name is the same region on every rank. The name is
 * copied: 1 to 255 bytes, and not "global".
 * Without a report both do nothing and succeed. With one, they fail with OFFP_ERR_ARG for a bad
 * name, OFFP_ERR_NOMEM past 1024 names, and OFFP_ERR_STATE for the end of a region that is not
 * open. */
OFFP_API offp_status offp_region_begin(const char *name);
OFFP_API offp_status offp_region_end(const char *name);

/* Efficiencies are from 0 to 1, or NaN if not measured. */
typedef struct {
    size_t size;                  /* sizeof the struct, so that it can grow */
    int64_t entries;              /* the most times that a rank entered the region */
    double elapsed;               /* seconds, on the rank that spent longest in it */
    double useful, communicating; /* seconds, the mean over the ranks */
    int late_rank; /* with the most time outside communication; -1 if no rank entered */
    double parallel_efficiency;
    double mpi_parallel_efficiency;
    double mpi_communication_efficiency;
    double mpi_load_balance;
    double mpi_load_balance_in_node;
    double mpi_load_balance_between_nodes;
    double openmp_parallel_efficiency;
    double openmp_serialization_efficiency;
    double openmp_load_balance;
    double openmp_scheduling_efficiency;
    double offload_efficiency; /* the device's own tree is only in the report */
} offp_metrics;

/* A region's figures so far, open or not; a NULL name is the whole run. Set metrics->size first.
 * With a `comm` it is collective, blocks, and gives every rank the figures over its ranks. With
 * NULL it is local, and gives those of this rank alone, as rank 0 of 1. Fails with OFFP_ERR_STATE
 * without a report, OFFP_ERR_MISMATCH if the ranks' names differ. */
OFFP_API offp_status offp_region_metrics(offp_comm *comm, const char *name, offp_metrics *metrics);

OFFP_END_DECLS

#endif
