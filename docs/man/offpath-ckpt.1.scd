offpath-ckpt(1) "Offpath @version@" "Offpath"

# NAME

offpath-ckpt - list, verify, export or prune checkpoints

# SYNOPSIS

*offpath ckpt list* [_NAME_]...++
*offpath ckpt verify* _NAME_ [*--step* _S_]++
*offpath ckpt export* _NAME_ _LABEL_ _FILE_ [*--step* _S_]++
*offpath ckpt prune* _NAME_ *--keep* _N_ | *--drained* | *--all*

# DESCRIPTION

Works on the store, and on the tiers that this machine can see. It needs no job,
and does not rebuild from redundancy.

*list*
	Show the versions, where they are, and what the newest holds.

*verify*
	Read every copy. Exit with 1 if one is damaged, or the last save is not
	whole.

*export*
	Write a field of the newest whole version as one .npy or .vti file.

*prune*
	Remove versions. This is refused while a job has the checkpoint open.

# OPTIONS

*--step* _S_
	Take this step.

*--keep* _N_
	Remove what is older than the newest _N_ good versions.

*--drained*
	Remove from the tier what is good in the store. On tmpfs this frees memory.

*--all*
	Remove every version, so that the next run starts afresh.

*--store* _DIR_, *--tier* _DIR_
	In place of *OFFPATH_STORE* and *OFFPATH_TIER*.

# SEE ALSO

*offpath*(7)

_checkpoints.md_ in _@docs@_
