"""Is the suggested policy as good as every baseline on the test period?

    python -m benchmarks.suggestions INPUT... [--seeds N] [--real-carbon DIR] [--no-sample] [key=value...]

Each input is tuned once for each seed, from `seed` on.
The suggestion is `worse` if some baseline is no worse on test in both the
service score and the goal, and better in one by more than the paired 95% interval. Where the test period is too short
for an interval, any difference counts. Every baseline takes part, but for `no limit` in shares and those that ignore
a budget that was given. The figures are against the baseline that train would put in the suggestion's place: its test
score, and how far the suggestion lies above that. --no-sample scores every policy on the whole train period.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from moo.errors import InputError
from moo.report.sentences import recommended, verdict
from moo.results.run import AMOUNT_UNITS
from moo.results.suggestions import contenders, stand_in
from moo.results.uncertainty import Bootstrap, has_blocks, stretch_edges_s
from moo.runs.tune import tune_study
from moo.settings.compose import compose
from moo.settings.lookup import flattened
from moo.studies import open_study
from tests.studies.placement.cases import real_carbon


def rivals_of(run, study, row):
    is_open = run.study == "placement" and run.settings.placement.budget == "auto"
    for rival in (each for each in (run.rows if is_open else contenders(run)) if each.kind == "baseline"):
        if row.policy != rival.policy and (adapted := study.on_equal_terms(rival, row.policy)):
            train, test = (study.score([adapted.policy], period)[0] for period in ("train", "test"))
            yield replace(rival, policy=adapted.policy, train=train, test=test)
        else:
            yield rival


def gaps(run, study, row, rival):
    """By score, how far `row` lies above `rival` on test, and the margin of that."""
    edges_s = stretch_edges_s(run.span)
    own, other = (study.score_between(each.policy, edges_s) if edges_s else [] for each in (row, rival))
    pairs, found = [pair for pair in zip(own, other, strict=True) if pair[0]], {}
    for score in (each for each in run.scores if each.name in (run.service_score, run.goal_score)):
        margin = 0.0
        if pairs and has_blocks(edges_s[: len(pairs) + 1]):
            bootstrap = Bootstrap(edges_s[: len(pairs) + 1], 0, run.per_run or score.unit not in AMOUNT_UNITS)
            margin = bootstrap.interval(0, np.array([a[score.name] - b[score.name] for a, b in pairs])).high
        found[score.name] = row.test[score.name] - rival.test[score.name], margin
    return found


def gap_share(row, rival, score):
    return 1 - rival.test[score] / row.test[score] if row.test[score] else 0.0


def judged(run, study):
    choice = recommended(run)
    if choice is None:
        return "withheld" if run.notes.withheld else "nothing suggested"
    row, names = choice.row, (run.service_score, run.goal_score)
    rivals = list(rivals_of(run, study, row))
    as_good = [each for each in rivals if all(each.test[name] <= row.test[name] for name in names)]
    better = [
        f"{each.name} by {max(gap_share(row, each, name) for name in names):.2%}"
        for each in as_good
        if any(gap > margin + 1e-9 for gap, margin in gaps(run, study, row, each).values())
    ]
    best = stand_in(row, rivals, *names)
    figures = ", ".join(
        f"{name} {best.test[name]:.4g} {gap:+.3g} ± {margin:.2g}"
        for name, (gap, margin) in gaps(run, study, row, best).items()
    )
    found = f"WORSE than {', '.join(better)}" if better else "no worse"
    found += "" if verdict(run).pays else ", and the run advises against it"
    return f"{found} | {row.name or f'tuned {row.policy.family}'} | against {best.name}: {figures}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="+", metavar="INPUT")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--real-carbon", type=Path, help="a folder with series of 2023 for home and the regions")
    parser.add_argument("--no-sample", action="store_true")
    arguments = parser.parse_intermixed_args()
    keys = flattened(real_carbon(arguments.real_carbon)) if arguments.real_carbon else {}
    keys |= dict(word.split("=", 1) for word in arguments.words if "=" in word)
    for path in (Path(word) for word in arguments.words if "=" not in word):
        try:
            study = open_study([path], compose(keys))
            study.check_split()
        except InputError as error:
            print(f"{path.name} | refused | {error}", flush=True)
            continue
        # The stress cases change no suggestion.
        study.stresses = dict
        if arguments.no_sample:
            study.sample = lambda: None
        for seed in range(first := int(keys.get("seed", 0)), first + arguments.seeds):
            began_s = time.process_time()
            run = tune_study(study, compose(keys | {"seed": str(seed)}), [path])
            spent_s = time.process_time() - began_s
            print(f"{path.name} | seed {seed} | {judged(run, study)} | {spent_s:.0f} CPU-s", flush=True)


if __name__ == "__main__":
    main()
