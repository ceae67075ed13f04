offpath-info(1) "Offpath @version@" "Offpath"

# NAME

offpath-info - show the build, the machine, the tier and the settings

# SYNOPSIS

*offpath info*

# DESCRIPTION

Shows the version, the MPI and its launcher, the cores, caches and spare memory,
the tier with what it survives, the store, the devices and transports, and each
setting with its value. Under a launcher it prints once, and adds the transport
that each pair of ranks would take.

# EXIT STATUS

1 if a setting is invalid.

# SEE ALSO

*offpath*(7)
