"""Histories."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from ctypes import c_char_p, c_void_p

from . import _mpi, _native
from ._comm import Comm, Stored
from ._grid import Field
from ._resource import expect, using


class History(Stored):
    """Collective. The last `steps` of some fields, on the tier, for `offpath view`."""

    _FREE = "history_close"

    def __init__(
        self, comm: Comm, name: str, steps: int, *, hints: _mpi.Hints | None = None
    ) -> None:
        expect(Comm, comm)
        self._comm = comm
        with using(comm) as (handle,), ExitStack() as scope:
            with comm._together():
                arguments = (
                    _native.text(name, "the name"),
                    _native.integer(steps, "steps"),
                    _mpi.info_handle(hints, scope),
                )
            super().__init__(_native.create("history_open", handle, *arguments), [comm])

    def append(self, step: int, fields: Mapping[str, Field]) -> None:
        """Collective; waits for each field's queue, and copies the fields under their labels."""
        with using(self), ExitStack() as scope:

            def prepare() -> tuple[object, ...]:
                expect(Field, *fields.values())
                labels = [_native.text(label, "a label") for label in fields]
                for field in fields.values():
                    field._queue._finish_calls()
                handles = scope.enter_context(using(*fields.values()))
                return (
                    _native.integer(step, "the step", 64),
                    len(handles),
                    _native.array_of(c_char_p, labels),
                    _native.array_of(c_void_p, handles),
                )

            self._call("history_append", prepare, (-1, 0, None, None))
