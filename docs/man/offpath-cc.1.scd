offpath-cc(1) "Offpath @version@" "Offpath"

# NAME

offpath-cc - compile and link, with OpenMP target regions for the offload service

# SYNOPSIS

*offpath cc* [*--arch* _ARCH_] _CLANG-ARGUMENT_...++
*offpath c++* [*--arch* _ARCH_] _CLANG-ARGUMENT_...++
*offpath cc* [*--arch* _ARCH_] *--service* _FILE_

# DESCRIPTION

Runs clang 19 or 22 with OpenMP, MPI and Offpath, and puts the code of the
target regions into the program. Link with it too, also each shared library that
has such code.

# OPTIONS

*--arch* x86_64|aarch64
	The device's processor, by default this machine's. Give it for every file.

*--service* _FILE_
	Build *offpath-service*(1) for that device, to be copied there.

*-Xarch_device* _FLAG_
	A flag for the device's compiler alone.

*-Xoffload-linker* _FLAG_
	A flag for the device's linker.

# ENVIRONMENT

*OFFPATH_CLANG* chooses the compiler. Another processor needs *OFFPATH_SYSROOT*,
a copy of the device's root file system.

# SEE ALSO

*offpath-run*(1), *offpath-service*(1), *clang*(1)

_offload.md_ in _@docs@_
