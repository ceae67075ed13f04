#include "channel/job.h"

#include <offpath/offload.h>

bool offp_regions_have_mpi(void)
{
    return &OFFP_JOB_HOOKS && OFFP_JOB_HOOKS.is_running();
}
