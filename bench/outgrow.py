#!/usr/bin/env python3
"""Runs offpath-heat with an eighth of its arrays as its budget: against itself in memory, and under
a memory cap against a plain loop over mapped files."""

import argparse
import contextlib
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from heat import Contender

RATE = r"rate\s+(\d+) million"
MIB = 1 << 20
# What the cap leaves beside the budget, for the program and the page cache.
HEADROOM = 128 * MIB


def own_memory_group() -> tuple[Path, str]:
    """This process's control group, and the name of the file that limits its memory."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in lines:
        if "memory" in controllers.split(","):
            return Path("/sys/fs/cgroup/memory" + path), "memory.limit_in_bytes"
    return Path("/sys/fs/cgroup" + lines[-1][2]), "memory.max"


@contextlib.contextmanager
def capped(limit: int) -> Iterator[list[str]]:
    """Yields the words that run a command in a new control group below this process's."""
    parent, name = own_memory_group()
    group = parent / f"offpath-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / name).write_text(str(limit))
        yield ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(group)]
    finally:
        with contextlib.suppress(OSError):
            group.rmdir()


def compare(title: str, base: Contender, ours: Contender, turns: int) -> None:
    for _ in range(turns):
        for contender in (base, ours):
            contender.rates.append(contender.run())
    ratios = [mine / other for mine, other in zip(ours.rates, base.rates, strict=True)]
    print(
        f"{title:32} {statistics.median(base.rates):8.0f} {statistics.median(ours.rates):8.0f} "
        f"{statistics.median(ratios):6.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
        f"{ours.peak_bytes / MIB:8.0f}",
        flush=True,
    )


def measure(arguments: argparse.Namespace, tier: str) -> None:
    size, budget = str(arguments.size), 2 * arguments.size**3
    # Without its daemon, Open MPI leaves no process behind in the control group.
    settings = {"OFFPATH_TIER": tier, "OMPI_MCA_ess_singleton_isolated": "1"}

    def heat(launch: list[str], *options: object) -> Contender:
        command = [*launch, str(arguments.bin / "offpath-heat"), "--size", size]
        return Contender("", [*command, *map(str, options)], RATE, settings)

    print(f"{size}^3 with {budget // MIB} MiB in all; million updates/s, and a rank's peak MiB")
    print(f"{'':32} {'baseline':>8} {'budget':>8} {'ratio':>21} {'peak':>8}")
    for ranks, launch in ((1, []), (2, [arguments.launcher, "-n", "2"])):
        for steps in (20, 100):
            ours = heat(launch, "--steps", steps, "--memory", budget // ranks)
            title = f"in memory, {ranks} x {steps} steps"
            compare(title, heat(launch, "--steps", steps), ours, arguments.turns)
    try:
        with capped(budget + HEADROOM) as launch:
            plain = [*launch, str(arguments.bin / "bench-heat-plain"), size, "4", tier]
            ours = heat(launch, "--boundary", "zero", "--memory", budget)
            compare("mapped loop, both under a cap", Contender("", plain, RATE), ours, 2)
    except OSError as error:
        print(f"skipped: the run under a cap, since no control group can be made: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the directory with the programs")
    parser.add_argument("--launcher", default="mpiexec")
    parser.add_argument("--disk", default="/var/tmp", help="a directory on a local disk")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.disk) as tier:
        measure(arguments, tier)


if __name__ == "__main__":
    main()
