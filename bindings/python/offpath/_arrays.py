"""Arrays for the library, and the library's memory as arrays."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import ArgumentError, StateError


def plain_dtype(given: DTypeLike) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(given)
    if dtype.hasobject or dtype.itemsize == 0 or dtype.shape:
        raise ArgumentError(f"the dtype {dtype} does not describe one plain value")
    return dtype


def lengths(shape: int | Sequence[int]) -> tuple[int, ...]:
    listed: Any = shape if np.ndim(shape) else (shape,)
    found = tuple(_native.integer(length, "a length", 64) for length in listed)
    if any(length < 0 for length in found):
        raise ArgumentError(f"the shape {found} has a negative length")
    return found


def checked(array: object, what: str, *, written: bool, packed: bool = False) -> NDArray[Any]:
    """Nothing is converted, since the library would then work on a copy."""
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"{what} must be a NumPy array, not {type(array).__name__}")
    plain_dtype(array.dtype)
    if written and not array.flags.writeable:
        raise ArgumentError(f"{what} is read-only")
    if packed and not array.flags.c_contiguous:
        raise ArgumentError(f"{what} must be contiguous, in C order")
    if not array.flags.aligned:
        raise ArgumentError(f"{what} is not aligned for its dtype")
    return array


def _give_back(function: str, address: int, process: int) -> None:
    # A child of fork shares the memory with its parent. After MPI_Finalize it just stays.
    if os.getpid() == process:
        with suppress(StateError):
            _native.call(function, address)


class Loan:
    """Something of the library's, given back by a local call once nothing refers to this."""

    def __init__(self, address: int, give_back: str) -> None:
        self.address = address
        release: Any = weakref.finalize(self, _give_back, give_back, address, os.getpid())
        release.atexit = False  # other exit handlers may still have views


class _Base:
    """Where the chain of `base` ends for every view of a loan."""

    def __init__(self, loan: Loan, address: int, size: int, writable: bool) -> None:
        self.loan = loan
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, not writable),
        }


def bytes_of(loan: Loan, address: int, size: int, *, writable: bool) -> NDArray[np.uint8]:
    """An array on a loan's memory. It and all its views keep the loan."""
    return np.asarray(_Base(loan, address, size, writable))
