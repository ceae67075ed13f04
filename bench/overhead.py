"""What the report costs: a call against DLB's TALP, and a whole program against itself alone."""

import argparse
import os
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path


def output_of(command: list[str], directory: str = ".") -> str:
    quiet = os.environ | {"DLB_ARGS": "--talp"}
    return subprocess.run(
        command, cwd=directory, env=quiet, check=True, capture_output=True, text=True, timeout=600
    ).stdout


def added_costs(command: list[str]) -> dict[str, tuple[float, float]]:
    """For each call, the nanoseconds added and their ratio to three reads of the counter."""
    rows = re.findall(r"^(\S+) +[\d.]+ +(-?[\d.]+) +(-?[\d.]+)$", output_of(command), re.MULTILINE)
    return {call: (float(added), float(ratio)) for call, added, ratio in rows}


def compare_calls(launch: list[str], ours: list[str], program: str, dlb: str | None) -> None:
    tools = {"ours": ours, "threads": ours} | ({"dlb": ["env", f"LD_PRELOAD={dlb}"]} if dlb else {})
    rounds = [
        {
            name: added_costs([*launch, *tool, program, *(["second-thread"] * (name == "threads"))])
            for name, tool in tools.items()
        }
        for _ in range(3)
    ]
    print(f"{'call':20} {'added_ns':>9} {'to_3_reads':>11} {'two_threads':>12}", end="")
    print(f" {'dlb_ns':>7} {'to_dlb':>7}" if dlb else "")
    for call in rounds[0]["ours"]:
        added, ratio, shared = (
            statistics.median(each[name][call][column] for each in rounds)
            for name, column in (("ours", 0), ("ours", 1), ("threads", 1))
        )
        print(f"{call:20} {added:9.1f} {ratio:11.2f} {shared:12.2f}", end="")
        if dlb and call != "offp_region":
            theirs = statistics.median(each["dlb"][call][0] for each in rounds)
            print(f" {theirs:7.1f} {added / theirs:7.2f}", end="")
        print()


def compare_lammps(launch: list[str], ours: list[str], script: Path, pairs: int) -> None:
    lammps = ["lmp", "-in", str(script.resolve()), "-log", "none"]
    ratios: dict[str, list[float]] = {"whole job": [], "its own loop time": []}
    physics = set()
    with tempfile.TemporaryDirectory() as directory:
        for pair in range(pairs):
            times = {}
            for measured in (pair % 2, 1 - pair % 2):
                began = time.perf_counter()
                output = output_of([*launch, *(ours * measured), *lammps], directory)
                whole = time.perf_counter() - began
                table, loop = re.findall(r"(Step.*?)Loop time of (\S+)", output, re.DOTALL)[-1]
                physics.add(table)
                times[measured] = (whole, float(loop))
            for column, values in enumerate(ratios.values()):
                values.append(times[1][column] / times[0][column])
    for name, values in ratios.items():
        low, middle, high = statistics.quantiles(values, n=4)
        print(f"LAMMPS, {name}: {middle:.4f} of the time alone (quartiles {low:.4f}, {high:.4f})")
    print("the same physics" if len(physics) == 1 else "DIFFERENT PHYSICS")
    if len(physics) != 1:
        raise SystemExit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bin directory")
    parser.add_argument("--launcher", default="mpiexec")
    parser.add_argument("--dlb", help="the path of an installed libdlb_mpi.so")
    parser.add_argument("--lammps", type=Path, help="an input script for the lmp on the path")
    parser.add_argument("--pairs", type=int, default=100, help="of LAMMPS runs")
    options = parser.parse_args()
    programs = options.programs.resolve()
    launch = [*shlex.split(options.launcher), "-n", "2"]
    ours = [str(programs / "offpath"), "run", "--"]
    compare_calls(launch, ours, str(programs / "bench-calls"), options.dlb)
    if options.lammps:
        compare_lammps(launch, ours, options.lammps, options.pairs)


if __name__ == "__main__":
    main()
