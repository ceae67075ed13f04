"""Times the slices that offpath view serves of a history of 512^3 cells."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

SIZE = 512


def time_slices(address: str) -> None:
    opener = build_opener(ProxyHandler({}))
    steps = json.load(opener.open(address + "steps"))["steps"]
    for axis in range(3):
        seconds = []
        for turn in range(10):
            serial, position = steps[turn % len(steps)]["serial"], 50 * turn
            began = time.perf_counter()
            opener.open(
                f"{address}slice?serial={serial}&field=0&component=0&{axis=}&{position=}"
            ).read()
            seconds.append(time.perf_counter() - began)
        usual, first = 1e3 * statistics.median(seconds), 1e3 * max(seconds)
        print(f"a slice across axis {axis}: {usual:.1f} ms, at most {first:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the directory that holds offpath")
    parser.add_argument("--tier", default="/dev/shm", help="with room for 3 GiB")
    asked = parser.parse_args()
    offpath, heat = (str(asked.programs / name) for name in ("offpath", "offpath-heat"))
    with tempfile.TemporaryDirectory(dir=asked.tier) as tier:
        os.environ.update(OFFPATH_TIER=tier, OFFPATH_STORE="none")
        history = ["--history", "bench", "--history-steps", "2"]
        subprocess.check_output([heat, "--size", str(SIZE), "--steps", "1", *history])
        with subprocess.Popen(
            [offpath, "view", "bench"], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                time_slices(server.stdout.readline().strip() if server.stdout else "")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
