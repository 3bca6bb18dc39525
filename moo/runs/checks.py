"""Puts a finished front to the test. Nothing here changes which rows it has, or which are suggested."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import count, pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from moo import cancelling
from moo.contract import Period, Scores, Span, Study
from moo.errors import EcofrontError
from moo.results.run import AMOUNT_UNITS, SAVINGS, Checks, Fold, Gain, Interval, Row, Run, floats, held_out_warnings
from moo.results.suggestions import stand_in, static_match
from moo.results.uncertainty import (
    Bootstrap,
    all_stretch_edges_s,
    has_blocks,
    overfitting_warnings,
    stretch_edges_s,
    unlike_whole_warnings,
)
from moo.search.threads import map_on_threads
from policies.space import Policy, identity
from policies.units import DAY_S

MONTHS_FROM_S = 120 * DAY_S
WEEKS_FROM_S = 28 * DAY_S
EQUAL_FOLDS = 6


def fold_edges_s(span: Span) -> list[int]:
    """The edges that cut the window into months, weeks or equal parts, none of which straddles the split."""
    train, test = _inner_edges_s(span, span.start_s, span.cut_s), _inner_edges_s(span, span.cut_s, span.end_s)
    return sorted({span.start_s, *train, span.cut_s, *test, span.end_s})


def _inner_edges_s(span: Span, from_s: int, to_s: int) -> list[int]:
    window_s = span.end_s - span.start_s
    if window_s < WEEKS_FROM_S:
        count = round(EQUAL_FOLDS * (to_s - from_s) / window_s)
        return [from_s + (to_s - from_s) * index // count for index in range(1, count)]
    monthly = window_s >= MONTHS_FROM_S
    # A sliver of a fold would be mostly noise, so it joins its neighbour.
    sliver_s = (10 if monthly else 3) * DAY_S
    return [
        int(day.timestamp())
        for day in _midnights(from_s + sliver_s, to_s - sliver_s, span.timezone)
        if (day.day == 1 if monthly else day.weekday() == 0)
    ]


def _midnights(from_s: int, to_s: int, timezone: str) -> Iterator[datetime]:
    day = datetime.fromtimestamp(from_s, ZoneInfo(timezone)).replace(hour=0, minute=0, second=0)
    while day.timestamp() <= to_s:
        if day.timestamp() >= from_s:
            yield day
        day += timedelta(days=1)


Tasks = Mapping[str, Callable[[], Any]]


class Stretches:
    """Each policy's amounts in the stretches of the test period, and in those of the whole window."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._cuts = [stretch_edges_s(study.span, "test"), stretch_edges_s(study.span, "whole")]
        self._known: dict[Hashable, list[list[Scores]]] = {}

    def get_ahead(self, policy: Policy, alike: Sequence[Policy]) -> None:
        """A study that has just scored `policy` on the whole window may need no other replay for it and its like."""
        cancelling.check()
        if not self._study.notes.withheld:
            self._known.update(dict.fromkeys(map(identity, alike), self.of(policy)))

    def of(self, policy: Policy) -> list[list[Scores]]:
        if (key := identity(policy)) not in self._known:
            self._known[key] = self._scored(policy)
        return self._known[key]

    def _scored(self, policy: Policy) -> list[list[Scores]]:
        """Where amounts add up over time, one replay gives them all."""
        study, cuts = self._study, self._cuts
        if study.per_run or not all(cuts):
            return [study.score_between(policy, edges_s) if edges_s else [] for edges_s in cuts]
        edges_s = all_stretch_edges_s(study.span)
        parts = study.amounts_between(policy, edges_s)
        amounts = [score.name for score in study.scores if score.unit in AMOUNT_UNITS]
        return [
            [
                {name: sum(part[name] for part in parts[a:b]) for name in amounts}
                for a, b in pairwise(map(edges_s.index, cut))
            ]
            for cut in cuts
        ]


def checked(run: Run, study: Study, progress: Callable[[int, int], None], known: Stretches) -> Run:
    """`run` with its intervals and checks. Warnings go to its notes."""
    if run.notes.withheld:
        return run
    shown, fold_edges = [run.reference, *run.advised], fold_edges_s(run.span)

    # The longest tasks come first, so that the threads finish together.
    stressed, waits, folded, stretches = _run_all(
        [
            {name: partial(_under_stress, vary, shown) for name, vary in study.stresses().items() if run.advised},
            {row.id: partial(study.waits, row.policy) for row in run.advised},
            {row.id: partial(study.score_between, row.policy, fold_edges) for row in shown},
            {row.id: partial(known.of, row.policy) for row in run.rows},
        ],
        run.settings.workers,
        progress,
    )
    test = _Noise(run, "test", {id: both[0] for id, both in stretches.items()})
    whole = _Noise(run, "whole", {id: both[1] for id, both in stretches.items()})
    rows = [
        replace(
            row, intervals=test.of_savings(row, run.reference), whole_intervals=whole.of_savings(row, run.reference)
        )
        for row in run.rows
    ]
    checks = Checks(
        folds=_folds(run, fold_edges, folded),
        stresses={name: scores for name, scores in stressed.items() if isinstance(scores, dict)},
        gains=_gains(run, test),
        against_current=test.against_current(),
        whole_against_current=whole.against_current(),
        waits={id: each for id, each in waits.items() if each},
    )
    failed = [f'The check "{name}" was left out: {why}' for name, why in stressed.items() if isinstance(why, str)]
    unlike = unlike_whole_warnings(run, run.advised)
    for warning in (*held_out_warnings(run), *unlike, *overfitting_warnings(run), *failed):
        run.notes.warn(warning)
    return replace(run, rows=rows, checks=checks)


def _run_all(
    groups: Sequence[Tasks], workers: int | None, progress: Callable[[int, int], None]
) -> list[dict[str, Any]]:
    tasks, done = [task for group in groups for task in group.values()], count(1)
    progress(0, len(tasks))
    results = iter(map_on_threads(tasks, workers, lambda: progress(next(done), len(tasks))))
    return [{key: next(results) for key in group} for group in groups]


def _under_stress(vary: Callable[[], Study], rows: Sequence[Row]) -> dict[str, Scores] | str:
    """Each row's test scores, or why there are none: a finished search is not thrown away for one check."""
    try:
        scores = vary().score([row.policy for row in rows], "test")
    except EcofrontError as error:
        return str(error).splitlines()[0]
    return {row.id: floats(each) for row, each in zip(rows, scores, strict=True)}


def _folds(run: Run, edges_s: Sequence[int], scores: Mapping[str, Sequence[Scores]]) -> list[Fold]:
    return [
        Fold(
            start_s,
            end_s,
            "train" if end_s <= run.span.cut_s else "test",
            {id: floats(each[index]) for id, each in scores.items()},
        )
        for index, (start_s, end_s) in enumerate(pairwise(edges_s))
        if scores[run.reference.id][index]
    ]


class _Noise:
    """Intervals from each row's scores in each stretch of a period. There are none if it is too short."""

    def __init__(self, run: Run, period: Period, stretches: Mapping[str, Sequence[Scores]]) -> None:
        """A stretch in which no run starts is left out, and those that remain count as neighbours."""
        self._run, self._period = run, period
        self._savings = dict.fromkeys([*SAVINGS, *run.told_savings, run.saved_score])
        self._stretches = {id: [scores for scores in each if scores] for id, each in stretches.items()}
        count = len(self._stretches.get(run.reference.id, ()))
        edges_s = stretch_edges_s(run.span, period)[: count + 1]
        self._bootstrap = Bootstrap(edges_s, run.settings.seed, run.per_run) if count and has_blocks(edges_s) else None

    def against_current(self) -> dict[str, dict[str, Interval]]:
        current = self._run.current
        return {row.id: self.of_savings(row, current) for row in self._run.advised} if current else {}

    def of_savings(self, row: Row, against: Row) -> dict[str, Interval]:
        return {name: found for name in self._savings if (found := self.of_saving(row, [against], np.ones(1), name))}

    def of_saving(self, row: Row, against: Sequence[Row], weights: np.ndarray, score: str) -> Interval | None:
        if self._bootstrap is None:
            return None
        series = np.array([[each[score] for each in self._stretches[one.id]] for one in (row, *against)])
        own, *others = (self._run.rates(one, self._period)[score] for one in (row, *against))
        return self._bootstrap.interval(float(weights @ others) - own, weights @ series[1:] - series[0])


def _gains(run: Run, noise: _Noise) -> dict[str, Gain]:
    """What the controller policy that matches the balanced suggestion adds to all that needs no controller."""
    tuned = [row for row in run.rows if row.kind == "tuned"]
    controlled = [row for row in tuned if row.policy.family != run.static_family]
    # Against a few untuned baselines, any tuned family would look good.
    if not run.suggestions or not controlled or run.static_family not in run.families:
        return {}
    row = stand_in(run.row(run.suggestions["balanced"]), controlled, run.service_score)
    gains = {}
    for score in ("total_money", run.waste_score):
        front, weights = static_match(run, row, score, "test")
        static_score = float(weights @ [each.test[score] for each in front])
        interval = noise.of_saving(row, front, weights, score)
        gains[score] = Gain(row.id, static_score, static_score - row.test[score], interval)
    return gains
