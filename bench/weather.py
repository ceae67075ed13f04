"""Times the weather model on one host alone, and with one device on a core of its own."""

import argparse
import os
import re
import statistics
import subprocess
from pathlib import Path


def stepping_seconds(programs: Path, size: str, time: str, offload: list[str]) -> float:
    command = [f"{programs}/offpath", "run", "-n", "1", *offload, f"{programs}/offpath-weather"]
    quiet = os.environ | {"OFFPATH_REPORT": "off"}
    printed = subprocess.check_output(
        [*command, "--size", size, "--time", time], env=quiet, text=True
    )
    return float(re.findall(r" in (\S+) s", printed)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the directory that holds offpath")
    parser.add_argument("--rounds", type=int, default=5)
    asked = parser.parse_args()
    with_device = ["--offload", os.uname().machine]
    print("The device is a second core of this machine, not a DPU.")
    print("    grid    alone, s   with device, s   speed-up")
    for size, time in (
        ("100x50", "400"),
        ("200x100", "400"),
        ("400x200", "200"),
        ("800x400", "25"),
    ):
        pairs = [
            [stepping_seconds(asked.programs, size, time, offload) for offload in ([], with_device)]
            for _ in range(asked.rounds)
        ]
        alone, both = (statistics.median(pair[i] for pair in pairs) for i in (0, 1))
        gain = statistics.median(pair[0] / pair[1] for pair in pairs)
        print(f"{size:>8} {alone:11.3f} {both:16.3f} {gain:10.2f}")


if __name__ == "__main__":
    main()
