"""analyse.py FIELD.npy NAME: maps a staged field, and stages the mean of each of its planes."""

import io
import subprocess
import sys

import numpy as np

profile = io.BytesIO()
np.save(profile, np.load(sys.argv[1], mmap_mode="r").mean(axis=(1, 2)))
subprocess.run(["offpath", "stage", "put", sys.argv[2], "-"], input=profile.getvalue(), check=True)
