offpath(7) "Offpath @version@" "Offpath"

# NAME

offpath - the library's rules, and the settings

# SYNOPSIS

*#include <offpath.h>*

*cc* _program.c_ *$(pkg-config --cflags --libs offpath)*

# DESCRIPTION

Offpath has pre-matched messages, halos, stencil sweeps and checkpoints on top
of stock MPI. These rules hold for every function:

@rules@

# ENVIRONMENT

An empty value means the default. A time is seconds, numbers with ms, s, min, h
or d, or [D-]HH:MM:SS. In a size or a rate, MB is 10^6 bytes, and MiB or M is
2^20. Any other variable that begins with *OFFPATH\_* draws a warning.

@settings@

# SEE ALSO

*offpath*(1), *offpath-info*(1)

_api.md_ and _settings.md_ in _@docs@_
