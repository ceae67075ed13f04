#!/usr/bin/env python3
"""Runs offpath-heat, a plain OpenMP loop and YASK in turns on two cores, and compares them."""

import argparse
import os
import re
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

CORES = 2
# Each size with enough steps for about a second.
STEPS = {64: 12000, 256: 192, 512: 48}
# YASK's own tuner does not try time tiles: (steps, x, y) of a block, whose z is a whole row.
YASK_TILES = [(8, 48, 48), (12, 48, 48), (12, 32, 32), (16, 64, 64), (24, 32, 32), (24, 64, 32)]
SUFFIXES = {"": 1e-6, "K": 1e-3, "M": 1.0, "G": 1e3}


@dataclass
class Contender:
    name: str
    command: list[str]
    pattern: str  # finds the rate, and perhaps its suffix
    environment: dict[str, str] = field(default_factory=dict)
    rates: list[float] = field(default_factory=list)
    peak_bytes: int = 0  # of its largest process

    def run(self) -> float:
        """Returns million cell updates a second."""
        with subprocess.Popen(
            self.command,
            env=os.environ | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            output = process.stdout.read() if process.stdout else ""
            _, status, usage = os.wait4(process.pid, 0)
        found = re.search(self.pattern, output)
        if status != 0 or not found:
            sys.exit(f"{shlex.join(self.command)} failed:\n{output[-2000:]}")
        self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)
        return float(found[1]) * (SUFFIXES[found[2]] if found.lastindex == 2 else 1)


def fastest_yask(program: Path, size: int, threads: dict[str, str]) -> Contender:
    options = (
        f"-g {size} -trial_steps {STEPS[size]} -num_trials 1 -no-pre_auto_tune -no-auto_tune "
        f"-max_threads {CORES} -inner_threads 1 -bz {size}"
    )
    libraries = {"LD_LIBRARY_PATH": str(program.resolve().parent.parent / "lib")}
    candidates = [
        Contender(
            f"YASK, blocks of {steps} steps x {x} x {y}",
            [str(program), *f"{options} -bt {steps} -bx {x} -by {y}".split()],
            r"best-throughput \(num-points/sec\):\s+([\d.]+)([KMG]?)",
            threads | libraries,
        )
        for steps, x, y in YASK_TILES
    ]
    return max(candidates, key=lambda candidate: max(candidate.run() for _ in range(2)))


def compare(arguments: argparse.Namespace, size: int) -> None:
    steps, rate = str(STEPS[size]), r"rate\s+(\d+) million"
    threads = {"OMP_NUM_THREADS": str(CORES), "OMP_PROC_BIND": "true"}
    plain = [str(arguments.bin / "bench-heat-plain"), str(size), steps]
    baselines = [Contender("plain OpenMP loop", plain, rate, threads)]
    if arguments.yask and size > min(STEPS):
        baselines.append(fastest_yask(arguments.yask, size, threads))
    heat = [*shlex.split(arguments.launcher), "-n", str(CORES), str(arguments.bin / "offpath-heat")]
    ours = [
        Contender(
            f"offpath-heat, {boundary} boundary",
            [*heat, "--size", str(size), "--steps", steps, "--boundary", boundary],
            rate,
            {"OFFPATH_THREADS": "1"},
        )
        for boundary in ("zero", "periodic")
    ]
    for _ in range(arguments.rounds):
        for contender in baselines + ours:
            contender.rates.append(contender.run())

    print(f"{size}^3, million cell updates/s")
    for contender in baselines + ours:
        line = f"  {contender.name:40} {statistics.median(contender.rates):6.0f}"
        if contender in ours:
            for baseline in baselines:
                ratios = [a / b for a, b in zip(contender.rates, baseline.rates, strict=True)]
                line += f"  {statistics.median(ratios):.2f}x {baseline.name[:5].strip(',')}"
            if size == max(STEPS):
                line += f"  {CORES * contender.peak_bytes / (16 * size**3):.2f}x the two arrays"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the build's directory of programs")
    parser.add_argument("--launcher", default="mpiexec")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--sizes", type=int, nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument(
        "--yask", type=Path, help="YASK's kernel for stencil 3axis, radius 1, 8-byte reals"
    )
    arguments = parser.parse_args()
    if not arguments.yask:
        print("skipped: YASK (give --yask PATH)")
    for size in arguments.sizes:
        compare(arguments, size)


if __name__ == "__main__":
    main()
