"""Writes small .npy files of every kind into a directory, for the fuzzer to start from."""

import itertools
import sys
from pathlib import Path

import numpy as np

forms = itertools.cycle(itertools.product("CF", ((1, 0), (2, 0), (3, 0))))
shapes = itertools.cycle([(5,), (3, 4), (2, 3, 4), (2, 3, 2, 2), (4, 1, 3)])
for number, kind in enumerate("<f8 >f8 <f4 >f2 g i1 >i2 <i4 >i8 u1 <u2 >u4 <u8 ? <c8 <U2".split()):
    (order, version), shape = next(forms), next(shapes)
    array = np.arange(np.prod(shape)).reshape(shape).astype(kind, order=order)
    with (Path(sys.argv[1]) / f"seed-{number}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
