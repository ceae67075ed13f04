"""One step of a workflow publishes an array or a file in the node's tier, and the next maps it.

All of this is local, and needs neither mpi4py nor a running MPI.
"""

from __future__ import annotations

import builtins
import ctypes
import enum
import math
import mmap
import numbers
import os
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _native
from ._errors import ArgumentError, NoMemoryError, StateError, TimeoutError

__all__ = ["Entry", "Listing", "State", "create", "get", "list", "put", "remove"]

_LONGEST_NAP = 0.2  # in the library, where Ctrl-C does not reach
_MAP_FIXED = 0x10  # Linux's, which the module mmap lacks


class State(enum.IntEnum):
    """Where an entry is."""

    READY = 0
    HELD = 1
    SPILLED = 2


@dataclass(frozen=True)
class Listing:
    """What `list` tells of an entry."""

    name: str
    file_bytes: int
    state: State


class Entry:
    """What `create` and `get` return. The entry is held in the tier until this is closed or
    dropped, and the last view of its array is gone."""

    def __init__(self, _address: int, _is_draft: bool) -> None:
        self._loan: _arrays.Loan | None = _arrays.Loan(_address, "stage_release")
        self._is_draft = _is_draft
        self._writable: weakref.WeakValueDictionary[int, NDArray[Any]]
        self._writable = weakref.WeakValueDictionary()

    @property
    def array(self) -> NDArray[Any]:
        """A view of the values, or of a plain file's bytes. Only a draft's can be written."""
        loan, shown = self._open()
        memory = _arrays.bytes_of(loan, shown.data, shown.bytes, writable=self._is_draft)
        if self._is_draft:
            self._writable[id(memory)] = memory
        if not shown.type:
            return memory
        return np.ndarray(shown.shape[: shown.ndims], shown.type.decode(), memory)

    @property
    def path(self) -> Path:
        """The entry as a file for other programs, while it is held. An array's is a .npy file."""
        _loan, shown = self._open()
        return Path(os.fsdecode(shown.path))

    def publish(self) -> None:
        """Gives a draft its name, all at once. Writing to earlier views no longer changes it."""
        loan, shown = self._open()
        if not self._is_draft:
            raise StateError("only a new entry can be published")
        with open(self.path, "rb") as file:
            draft = shown.path
            try:
                _native.call("stage_publish", loan.address)
            finally:
                self._is_draft = shown.path == draft
                if self._writable and not self._is_draft:
                    _map_privately(shown, file.fileno())

    def close(self) -> None:
        """Lets go of the entry. Of a draft that was not published, nothing remains."""
        self._loan = None

    def __enter__(self) -> Entry:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("an offpath.stage.Entry cannot be copied or pickled")

    def _open(self) -> tuple[_arrays.Loan, _native.StageEntry]:
        loan = self._loan
        if loan is None:
            raise StateError("the Entry is closed")
        return loan, _native.StageEntry.from_address(loan.address)


def _map_privately(shown: _native.StageEntry, descriptor: int) -> None:
    """Publishing makes the mapping read-only, and a view that is written would end the process."""
    remap = ctypes.CDLL(None, use_errno=True).mmap
    remap.restype = ctypes.c_void_p
    remap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
    if remap(shown.file, shown.file_bytes, access, flags, descriptor, 0) != shown.file:
        cause = os.strerror(ctypes.get_errno())
        raise NoMemoryError(f"the entry is published, but its earlier views are lost: {cause}")


def create(name: str, shape: int | Sequence[int], dtype: DTypeLike = float) -> Entry:
    """A draft: zeros, to be filled and published. Up to 4 axes of reals, integers or bools."""
    lengths, dtype = _arrays.lengths(shape), _arrays.plain_dtype(dtype)
    if not dtype.isnative:
        raise ArgumentError(f"the dtype {dtype} is not in this machine's byte order")
    made = _native.create(
        "stage_create",
        _native.text(name, "the name"),
        dtype.str[1:].encode(),
        len(lengths),
        _native.array_of(ctypes.c_int64, lengths),
    )
    return Entry(made, True)


def put(name: str, source: NDArray[Any] | str | os.PathLike[str]) -> None:
    """Publishes a copy of an array, or of the file at a path."""
    if isinstance(source, np.ndarray):
        with create(name, source.shape, source.dtype.newbyteorder("=")) as entry:
            entry.array[...] = source
            entry.publish()
    else:
        _native.call("stage_put", _native.text(name, "the name"), _native.text(source, "the path"))


def get(name: str, timeout: float | None = 0) -> Entry:
    """Maps an entry to be read. Waits that many seconds for it to be published, or with None for
    good; then raises TimeoutError."""
    encoded = _native.text(name, "the name")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
        raise ArgumentError(f"the timeout is {timeout!r}; give seconds from 0 up, or None")
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        nap = min(max(deadline - time.monotonic(), 0), _LONGEST_NAP)
        try:
            return Entry(_native.create("stage_get", encoded, nap), False)
        except TimeoutError:
            if time.monotonic() >= deadline:
                raise


def remove(name: str) -> None:
    """From the tier and the store. Those who hold the entry keep it."""
    _native.call("stage_remove", _native.text(name, "the name"))


def list() -> builtins.list[Listing]:
    """All entries, in the order of their names."""
    rows = []

    def visit(name: bytes, file_bytes: int, state: int, _: object) -> None:
        rows.append(Listing(os.fsdecode(name), file_bytes, State(state)))

    _native.call("stage_list", _native.StageVisitor(visit), None)
    return rows
