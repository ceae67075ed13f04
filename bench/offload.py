"""Compares Offpath's offload runtime with clang's own, which runs regions inside the process."""

import argparse
import os
import platform
import shlex
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".c")
Times = dict[str, list[float]]


def measure(program: Path, settings: dict[str, str], times: Times) -> None:
    environment = os.environ | settings | {"OMP_TARGET_OFFLOAD": "mandatory"}
    for line in subprocess.check_output([program], env=environment, text=True).splitlines():
        name, seconds = line.split()
        times[name].append(float(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the directory that holds offpath")
    parser.add_argument("--clang", default="clang-19")
    parser.add_argument("--rounds", type=int, default=7)
    asked = parser.parse_args()
    resources = subprocess.check_output([asked.clang, "-print-resource-dir"], text=True)
    service = shlex.quote(str(asked.programs.resolve() / "offpath-service"))
    with tempfile.TemporaryDirectory() as scratch:
        stock, own = Path(scratch, "stock"), Path(scratch, "own")
        target = f"-fopenmp-targets={platform.machine()}-pc-linux-gnu"
        subprocess.check_call([asked.clang, "-O2", "-fopenmp", target, SOURCE, "-o", stock])
        compiler = os.environ | {"OFFPATH_CLANG": asked.clang}
        subprocess.check_call(
            [asked.programs / "offpath", "cc", "-O2", SOURCE, "-o", own], env=compiler
        )
        ways = {
            "libomptarget": (stock, {"LD_LIBRARY_PATH": str(Path(resources.strip()).parents[1])}),
            "shared memory": (own, {"OFFPATH_SERVICE": "auto"}),
            "stream": (own, {"OFFPATH_SERVICE": service}),
        }
        times: dict[str, Times] = {way: defaultdict(list) for way in ways}
        for _ in range(asked.rounds):
            for way, (program, settings) in ways.items():
                measure(program, settings, times[way])

    baseline = statistics.median(times["libomptarget"]["empty"])
    print(f"{'':14} {'empty region':>20} {'three maps':>20}   256 MiB, of memcpy's rate")
    print(f"{'us':>24} {'/ stock':>10} {'us':>9} {'/ empty':>10}       to     from    first")
    for way, all_times in times.items():
        it = {name: statistics.median(seconds) for name, seconds in all_times.items()}
        rates = (f"{it['memcpy'] / it[name]:8.0%}" for name in ("to", "from", "first-to"))
        print(
            f"{way:14} {it['empty'] * 1e6:9.2f} {it['empty'] / baseline:10.2f}",
            f"{it['maps'] * 1e6:9.2f} {it['maps'] / it['empty']:10.2f}",
            *rates,
        )


if __name__ == "__main__":
    main()
