offpath-heat(1) "Offpath @version@" "Offpath"

# NAME

offpath-heat - solve the heat equation on a 3D grid

# SYNOPSIS

*offpath-heat* [_OPTION_]...++
*offpath-heat* *--help* | *--version*

# DESCRIPTION

An MPI program. One step is u' = (1 - 6B) u + B (sum of the six neighbours).
The result has the same bits for any ranks, threads, tiles, kernel and device.

# OPTIONS

*--size* _N|NxNxN_
	The grid's cells, by default 128. It starts from a sum of waves, and the
	result is checked against their exact solution.

*--init* _FILE.npy_
	Start from this 3D array instead.

*--steps* _S_
	The step to stop at: by default 100, and none with *--tolerance*.

*--tolerance* _T_
	Stop once no cell changes by more than _T_ in a step; tested every 100 steps.

*--alpha* _B_
	From 0 to 1/6, by default 0.125.

*--boundary* periodic|zero
	With zero, the cells outside the grid are 0.

*--out* _FILE_
	Write the result as .npy, .vti or .png. May be repeated.

*--checkpoint* _NAME_
	Save whenever a checkpoint is due, and at the end. Run again, on any number
	of ranks, it goes on from there.

*--checkpoint-every* _N_
	Also save at every Nth step.

*--history* _NAME_
	Keep the last steps, for *offpath-view*(1).

*--history-every* _N_, *--history-steps* _K_
	Steps between two that are kept, and how many are kept: by default 10 and 8.

## Speed

*--device* inline|thread|opencl|cuda
	The queue that runs the exchanges, and on a device the steps too. cuda:1
	names a device.

*--memory* _BYTES_
	Keep the grid on the tier, with that much DRAM for it on each rank, such as
	512M. Set *OFFPATH_TIER* to a disk.

*--kernel* auto|avx512|avx2|portable|reference
	auto is the first that the processor runs.

*--steps-per-pass* _N_, *--tile* _N|NxNxN_
	Override the sweep's choices.

# EXIT STATUS

2 for the command line, 3 if it has saved and stopped before a time limit, and 1
for any other failure.

# SEE ALSO

*offpath-ckpt*(1), *offpath-view*(1), *offpath*(7)

_heat.md_ in _@docs@_
