"""The CPU time of a default tune, report included, and what its front saves on train within each of some waits.

    python -m benchmarks.default_tune INPUT... [--seeds N] [--against DIR [INPUT]]

--against takes turns with the ecofront in that folder, on the same input or on another. Run each version once before,
so that its simulator is compiled.
"""

import argparse
import csv
import os
import statistics
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.speed import command_times_s, ecofront

WAITS_S = (5, 10, 20, 30, 45, 60)


def savings(run):
    """For each wait, what the best row of front.csv that keeps it saves on always-on."""
    with (run / "front.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] != "bound"]
    points = [(float(row["train_wait_mean_s"]), float(row["train_total_money"])) for row in rows]
    return [points[0][1] - min(money for wait_s, money in points if wait_s <= most_s) for most_s in WAITS_S]


def tuned(inputs, seed, checkout):
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, PYTHONPATH=str(checkout)):
        run = Path(scratch, "run")
        return [*command_times_s(ecofront("tune", *inputs, f"seed={seed}", f"out={run}")), *savings(run)]


def print_row(name, cpu_s, wall_s, *saved):
    print(f"| {name} | {cpu_s:.1f} s | {wall_s:.1f} s | " + " | ".join(f"{x:,.0f}" for x in saved) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--against", type=Path, nargs="+", metavar="DIR")
    arguments = parser.parse_args()
    versions = {"this": (arguments.inputs, Path(__file__).parents[1])}
    if arguments.against:
        versions["other"] = arguments.against[1:] or arguments.inputs, arguments.against[0]
    print("| Version | CPU time | By the clock | " + " | ".join(f"{wait_s} s" for wait_s in WAITS_S) + " |")
    rows = {name: [] for name in versions}
    for seed in range(arguments.seeds):
        for name, (inputs, checkout) in versions.items():
            rows[name].append(tuned(inputs, seed, checkout))
            print_row(f"{name}, seed {seed}", *rows[name][-1])
    for name, own in rows.items():
        for summary in (min, statistics.mean, max):
            print_row(f"{name}, {summary.__name__}", *map(summary, zip(*own, strict=True)))
    if arguments.against:
        own_s, other_s = (sum(row[0] for row in own) for own in rows.values())
        print(f"This version takes {own_s / other_s:.2f} of the other's CPU time.")


if __name__ == "__main__":
    main()
