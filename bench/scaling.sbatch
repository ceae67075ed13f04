#!/usr/bin/env bash
#SBATCH --job-name=offpath-scaling
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --exclusive
#SBATCH --time=00:20:00
#
# Weak scaling on 1, 2, 4, ... of the job's nodes, between them over MPI and then as Offpath chooses.
# sbatch [--nodes=N] bench/scaling.sbatch [DIRECTORY-OF-THE-PROGRAMS [LIFE-SIDE HEAT-SIDE]]
set -euo pipefail
programs=${1:-build/release/bin}
if [[ ! -x $programs/bench-scaling ]]; then
    echo "There is no $programs/bench-scaling; build with -DOFFPATH_BUILD_BENCHMARKS=ON" >&2
    exit 1
fi

for ((nodes = 1; ; nodes = 2 * nodes < SLURM_JOB_NUM_NODES ? 2 * nodes : SLURM_JOB_NUM_NODES)); do
    launch=(srun --nodes="$nodes" --ntasks=$((nodes * SLURM_NTASKS_PER_NODE)))
    for transport in shm,mpi auto; do
        echo "== $nodes nodes, OFFPATH_TRANSPORT=$transport"
        OFFPATH_TRANSPORT=$transport "${launch[@]}" "$programs/bench-scaling" "${@:2}"
    done
    ((nodes < SLURM_JOB_NUM_NODES)) || break
done
"${launch[@]}" "$programs/offpath" info | sed -n '/^Pairs/,$p'
