"""Distributed arrays: a grid says who owns which cells, a field holds values on it."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import c_int64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arrays, _mpi, _native
from ._comm import Comm
from ._errors import ArgumentError, StateError
from ._queue import Queue
from ._resource import Resource, expect, using


def _each_axis(given: Any, axes: int, what: str) -> tuple[Any, ...]:
    values = tuple(given) if np.ndim(given) else (given,) * axes
    if len(values) != axes:
        raise ArgumentError(f"{what} has {len(values)} values, but the grid has {axes} axes")
    return values


def _flags(given: bool | Sequence[bool], axes: int, what: str) -> tuple[bool, ...]:
    return tuple(map(bool, _each_axis(given, axes, what)))


def _integers(given: int | Sequence[int], axes: int, what: str, bits: int) -> tuple[int, ...]:
    values = tuple(_native.integer(value, what, bits) for value in _each_axis(given, axes, what))
    if min(values) < 0:
        raise ArgumentError(f"{what} is {values}; it must not be negative")
    return values


class Grid(Resource):
    """Collective. A grid of 1 to 3 axes, split among the ranks.

    `periodic` and `ranks` are one value for all axes, or one for each; where `ranks` is 0 the
    library chooses. Or each rank gives its own box, as `start` and `count`.
    """

    _FREE = "grid_free"

    def __init__(
        self,
        comm: Comm,
        extent: int | Sequence[int],
        *,
        periodic: bool | Sequence[bool] = False,
        ranks: int | Sequence[int] = 0,
        start: Sequence[int] | None = None,
        count: Sequence[int] | None = None,
    ) -> None:
        expect(Comm, comm)
        with using(comm) as (handle,):
            with comm._together():
                self._extent = _arrays.lengths(extent)
                axes = len(self.extent)
                if not 1 <= axes <= _native.AXES:
                    raise ArgumentError(f"a grid has 1 to {_native.AXES} axes, not {axes}")
                periodic = _flags(periodic, axes, "periodic")
                desc = _native.GridDesc(
                    ctypes.sizeof(_native.GridDesc), axes, self.extent, periodic
                )
                desc.ranks = _integers(ranks, axes, "ranks", 32)
                for name, own in (("start", start), ("count", count)):
                    if own is not None:
                        values = _integers(own, axes, name, 64)
                        setattr(desc, name, _native.array_of(c_int64, values))
            super().__init__(_native.create("grid_create", handle, ctypes.byref(desc)), [comm])
        self._comm = comm
        box = (c_int64 * _native.AXES)(), (c_int64 * _native.AXES)()
        _native.call("grid_box", self._handle, *box)
        self._start, self._count = (tuple(values[:axes]) for values in box)
        self._owns_last_face = [
            all(self.count)
            and not wraps
            and self.start[axis] + self.count[axis] == self.extent[axis]
            for axis, wraps in enumerate(periodic)
        ]

    @property
    def extent(self) -> tuple[int, ...]:
        """The cells of the whole grid."""
        return self._extent

    @property
    def start(self) -> tuple[int, ...]:
        """The first cell that this rank owns."""
        return self._start

    @property
    def count(self) -> tuple[int, ...]:
        """How many it owns along each axis."""
        return self._count

    def _values(self, staggered: Sequence[bool]) -> tuple[int, ...]:
        """At the high end of a bounded axis, a rank also owns the last face."""
        return tuple(
            cells + (staggered[axis] and self._owns_last_face[axis])
            for axis, cells in enumerate(self.count)
        )


def _strides(array: NDArray[Any]) -> list[int]:
    """In values. Along an axis with at most one value, the library's default is as good."""
    strides = []
    for axis, stride in enumerate(array.strides):
        matters = array.shape[axis] > 1 and array.size > 0
        if matters and (stride <= 0 or stride % array.itemsize):
            raise ArgumentError(
                f"data has the strides {array.strides}; each must be a positive multiple of "
                f"a value's {array.itemsize} bytes"
            )
        strides.append(stride // array.itemsize if matters else 0)
    return strides


class Field(Resource):
    """Collective. Values on a grid, with `ghost` cells on each side of this rank's block.

    `ghost` and `staggered` are one value for all axes, or one for each. More than one component
    makes a last axis. The values are zeros of `dtype`, by default float64; or they are `data`, the
    caller's own array with its ghosts, in any order of axes and with any padding.
    """

    _FREE = "field_free"

    def __init__(
        self,
        grid: Grid,
        queue: Queue,
        dtype: DTypeLike | None = None,
        *,
        ghost: int | Sequence[int] = 0,
        components: int = 1,
        staggered: bool | Sequence[bool] = False,
        data: NDArray[Any] | None = None,
    ) -> None:
        expect(Grid, grid)
        expect(Queue, queue)
        self._comm, self._queue, self._axes = grid._comm, queue, len(grid.extent)
        with using(self._comm, grid), ExitStack() as scope:
            with self._comm._together():
                desc = _native.FieldDesc(ctypes.sizeof(_native.FieldDesc))
                desc.ghost = ghost = _integers(ghost, self._axes, "ghost", 32)
                desc.staggered = staggered = _flags(staggered, self._axes, "staggered")
                desc.components = components = _native.integer(components, "components")
                if components < 1:
                    raise ArgumentError(f"components is {components}; it must be at least 1")
                count = grid._values(staggered)
                self._inside = tuple(slice(g, g + count[axis]) for axis, g in enumerate(ghost))
                shape = tuple(count[axis] + 2 * g for axis, g in enumerate(ghost))
                array = self._storage(shape + (components,) * (components > 1), dtype, data)
                strides = _strides(array)
                desc.stride = tuple(strides[: self._axes])
                desc.component_stride = strides[-1] if components > 1 else 0
                desc.data = array.ctypes.data
                desc.type = _mpi.handle(_mpi.datatype(array.dtype, scope))
                scope.enter_context(using(queue))
            self._array: NDArray[Any] | None = array
            made = _native.create("field_create", grid._handle, queue._handle, ctypes.byref(desc))
            super().__init__(made, [self._comm, grid, queue])

    def _storage(
        self, shape: tuple[int, ...], dtype: DTypeLike | None, data: NDArray[Any] | None
    ) -> NDArray[Any]:
        # Not the memory that the library would give the field: views must be able to outlive it.
        if data is None:
            return self._queue.zeros(shape, float if dtype is None else dtype)
        _arrays.checked(data, "data", written=True)
        if data.shape != shape:
            raise ArgumentError(
                f"data has the shape {data.shape}; this rank's, ghosts included, is {shape}"
            )
        if dtype is not None and data.dtype != np.dtype(dtype):
            raise ArgumentError(f"data holds {data.dtype}, not {np.dtype(dtype)}")
        return data.view()

    @property
    def array(self) -> NDArray[Any]:
        """A view of this rank's values, ghosts included. It stays valid after `close`."""
        if self._is_closed or self._array is None:
            raise StateError("the Field is closed")
        return self._array.view()

    @array.setter
    def array(self, values: ArrayLike) -> None:
        self.array[...] = values

    @property
    def owned(self) -> NDArray[Any]:
        """The same without the ghosts."""
        return self.array[self._inside]

    @owned.setter
    def owned(self, values: ArrayLike) -> None:
        self.owned[...] = values

    def _forget(self) -> None:
        self._array = None
        super()._forget()
