#!/usr/bin/env python3
"""Runs bench-io on the stock MPI-IO and through the cache, in turns."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

WAYS = {
    "cache": (["--io", "cache", "--io-close", "tier"], []),
    "stock": ([], []),
    "stock, with sync": ([], ["sync"]),
}


def run(arguments: argparse.Namespace, pattern: str, way: str) -> tuple[list[float], float, bool]:
    """Each step's seconds, the report's efficiency, and whether its advice names the cache."""
    options, ending = WAYS[way]
    with (
        tempfile.TemporaryDirectory(dir=arguments.disk) as store,
        tempfile.TemporaryDirectory(dir="/dev/shm") as tier,
    ):
        command = [arguments.bin / "offpath", "run", "-n", "2", "--report", f"{tier}/r.json"]
        command += [*options, "--", arguments.bin / "bench-io", f"{store}/f", pattern, *ending]
        settings = {"OFFPATH_TIER": tier, "OFFPATH_REPORT_FORMAT": "none"}
        output = subprocess.check_output(command, env=os.environ | settings, text=True)
        report = json.loads(Path(tier, "r.json").read_text())
    efficiency = report["regions"]["global"]["host"]["parallel_efficiency"]
    return (
        [float(word) for word in output.split()],
        efficiency,
        "--io cache" in str(report["advice"]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the directory with the programs")
    parser.add_argument("--disk", default="/var/tmp", help="a directory on a disk")
    parser.add_argument("--turns", type=int, default=2)
    arguments = parser.parse_args()
    print("Seconds blocked in a step; the ratios are the cache's to that way's")
    print(f"{'':26} {'first':>6} {'median':>6} {'ratio':>6} {'mean':>6} {'ratio':>6} efficiency")
    for number, pattern in enumerate(("bulk", "strided") * arguments.turns):
        # Memory that the last run has just freed is cheaper, so each side goes first in turn.
        order = list(WAYS)[:: 1 if number // 2 % 2 else -1]
        results = {way: run(arguments, pattern, way) for way in order}
        ours = results["cache"][0]
        for way, (seconds, efficiency, is_advised) in results.items():
            median, mean = statistics.median(seconds), statistics.mean(seconds)
            print(
                f"{pattern:8} {way:17} {seconds[0]:6.3f} {median:6.3f} "
                f"{statistics.median(ours) / median:6.2f} {mean:6.3f} "
                f"{statistics.mean(ours) / mean:6.2f} {efficiency:6.2f}"
                + (", advised to use the cache" if is_advised else ""),
                flush=True,
            )


if __name__ == "__main__":
    main()
