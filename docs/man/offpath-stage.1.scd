offpath-stage(1) "Offpath @version@" "Offpath"

# NAME

offpath-stage - pass files and arrays between a workflow's steps

# SYNOPSIS

*offpath stage put* _NAME_ _FILE_++
*offpath stage get* _NAME_ [*--wait* _TIME_] [_FILE_ | *--* _COMMAND_...]++
*offpath stage list*++
*offpath stage remove* _NAME_...

# DESCRIPTION

Entries lie in the node's tier. Steps that share them run on one node, in one
directory or with one *OFFPATH_STORE*.

*put*
	Publish a copy of the file, all at once; - is standard input.

*get*
	Copy the entry to the file, or to standard output. Or hold it while the
	command runs, in which a word {} is its path.

*list*
	Show the entries.

*remove*
	Remove entries. Those who hold one keep it.

# OPTIONS

*--wait* _TIME_
	Wait that long for the entry: 30s, 10min, or forever.

# SEE ALSO

*offpath*(7)

_staging.md_ in _@docs@_
