"""Compares the default search with others on a validation slice, and its families with the best plain timeouts.

    python -m benchmarks.search LOG... [key=value...] [--seeds N] [--rivals ALGORITHM[:FACTOR]...]

The log's usual test period is cut off and never scored. What remains is split again: each search sees the first 70%,
and the policies that are best there in wait and total money are scored on the last 30%, the validation slice. The
figure is their yearly saving on always-on, interpolated at equal waits, as the mean over 5 to 60 s. A rival has FACTOR
times the default's evaluations.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

from moo.runs.planning import check_plan
from moo.search.campaign import search
from moo.search.objectives import matrix, nondominated
from moo.settings import default_settings
from moo.settings.compose import compose
from moo.studies import open_study
from policies.space import identity

WAIT, MONEY = "wait_mean_s", "total_money"
WAITS_S = np.geomspace(5, 60, 25)
CONTAINED = {"timeout": ["timeout"], "fuzzy": ["fuzzy"], "reserve": ["timeout", "reserve"]}
CONTAINED["rules"] = [*CONTAINED["reserve"], "rules"]


class Bench:
    """One log. Scores are cached, since runs share their starting policies."""

    def __init__(self, log, keys):
        cut_s = open_study([log], compose(keys)).span.cut_s
        self.study = open_study([log], compose(keys | {"end": cut_s}))
        self._sample = self.study.sample()
        self.evaluations = check_plan(self.study, default_settings(), self._sample).evaluations
        self._reference = self.study.reference().policy
        self._cache = {}
        self._scoring_s = 0.0

    def score(self, policy, period="train", study=None):
        if (key := (identity(policy), period, study)) not in self._cache:
            began_s = time.process_time()
            self._cache[key] = (study or self.study).score([policy], period)[0]
            self._scoring_s += time.process_time() - began_s
        return self._cache[key]

    def run(self, **keys):
        """All that a search scored in full, and the optimiser's own time for each evaluation."""
        plan = check_plan(self.study, default_settings(**keys), self._sample)
        on_sample = self._sample and (lambda policy: self.score(policy, study=self._sample))
        began_s = time.process_time() - self._scoring_s
        outcome = search(plan, self.score, 1, score_sample=on_sample)
        return [*outcome.baselines, *outcome.found], (time.process_time() - self._scoring_s - began_s) / outcome.tried

    def saving(self, tried, period, families=None):
        """Every policy of the train front counts, good or bad, so that nothing is selected on the validation slice."""
        own = [each for each in tried if not families or each.policy.family in (*families, self._reference.family)]
        best = [own[index].policy for index in nondominated(matrix([each.scores for each in own], [WAIT, MONEY]))]
        waits_s, money = np.array(sorted(matrix([self.score(p, period) for p in best], [WAIT, MONEY]).tolist())).T
        return float(self.score(self._reference, period)[MONEY] - np.interp(WAITS_S, waits_s, money).mean())

    def points(self, tried, families):
        """The saving on validation, in per cent of always-on's total money."""
        return 100 * self.saving(tried, "test", families) / self.score(self._reference, "test")[MONEY]


def spread(values, form):
    return f"{statistics.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def against_timeouts(name, bench, searches):
    points = {family: np.array([bench.points(each, own) for each in searches]) for family, own in CONTAINED.items()}
    timeouts = points.pop("timeout")
    print_row(name, "points", f"{timeouts.mean():.2f}", *(spread(each - timeouts, "+.2f") for each in points.values()))


def compare(log, keys, rivals, seeds):
    bench, default = Bench(log, keys), None
    for rival in (default_settings().algorithm, *rivals):
        algorithm, _, factor = rival.partition(":")
        evaluations = round(float(factor or 1) * bench.evaluations)
        runs = [bench.run(seed=seed, algorithm=algorithm, evaluations=evaluations) for seed in seeds]
        searches, own_s = zip(*runs, strict=True)
        train, validation = ([bench.saving(each, period) for each in searches] for period in ("train", "test"))
        if default is None:
            against_timeouts(log.name, bench, searches)
            default = statistics.mean(validation)
        lead = (default - statistics.mean(validation)) / abs(statistics.mean(validation))
        figures = spread(validation, ",.0f"), f"{lead:+.1%}", f"{statistics.mean(train):,.0f}"
        print_row(log.name, algorithm, f"{evaluations:,}", *figures, f"{1000 * statistics.median(own_s):.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="+", metavar="LOG")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rivals", nargs="*", default=["random:3"])
    arguments = parser.parse_args()
    print_row("Log", "points", "Timeouts save", *(f"{family} adds" for family in list(CONTAINED)[1:]))
    print_row("Log", "Algorithm", "Evaluations", "Validation", "The default's lead", "Train", "Own time an evaluation")
    keys = dict(word.split("=", 1) for word in arguments.words if "=" in word)
    for log in (Path(word) for word in arguments.words if "=" not in word):
        compare(log, keys, arguments.rivals, range(arguments.seeds))


if __name__ == "__main__":
    main()
