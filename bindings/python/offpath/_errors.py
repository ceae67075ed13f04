"""An exception for each of the library's statuses."""

import builtins


class Error(Exception):
    """Any failure of Offpath's."""


class ArgumentError(Error, ValueError):
    """An argument or a setting is invalid."""


class StateError(Error, RuntimeError):
    """The object is not ready for this call."""


class MismatchError(Error):
    """Ranks, or a file and a field, disagree."""


class TimeoutError(Error, builtins.TimeoutError):
    """A peer did not answer in time, or never will."""


class NoMemoryError(Error, MemoryError):
    """There is not enough memory."""


class NoSpaceError(Error, OSError):
    """A file system is full, or a NIC's counters have run out."""


class FileError(Error, OSError):
    """A file cannot be opened, read or written."""


class CorruptError(Error):
    """A file is damaged or is not what its name says."""


class UnsupportedError(Error):
    """The call is valid, but not possible in this build or on this machine."""


class MPIError(Error):
    """An MPI call failed."""


class DeviceError(Error):
    """A device failed."""


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: StateError,
    3: MismatchError,
    4: TimeoutError,
    5: NoMemoryError,
    6: NoSpaceError,
    7: FileError,
    8: CorruptError,
    9: UnsupportedError,
    10: MPIError,
    11: DeviceError,
}

# For tracebacks, which should show the public name.
for _kind in (Error, *BY_STATUS.values()):
    _kind.__module__ = "offpath"
