"""The few policies to look at first, and those that stand in for them without a controller. Only train scores count."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from moo.contract import PERIODS, Baseline, Limits, Period, Scored, Scores, Study
from moo.results.run import Level, Row, Run, floats, within
from policies.space import Policy, identity

SHARES_OF_BEST_SAVING = (0.95, 0.75, 0.4)
"""What the aggressive, balanced and careful policy must save. The last few percent cost most of the waiting."""
SIDE_WEIGHT = 5
"""How much more the careful policy weighs service than the goal, and the aggressive one less."""
LEAST_GAIN = 0.1
"""Where goal and service have one unit: what a harsher suggestion must gain in the goal for each unit of service."""
LEAST_LEAD = 0.005
"""A lead over a baseline counts from this share of how far the two lie from the first baseline. Where a run is
scored, all of whose carbon and time a policy can move, it must also be this share of the baseline's own score."""
LEVELS: dict[int, tuple[Level, ...]] = {
    0: (),
    1: ("balanced",),
    2: ("careful", "balanced"),
    3: ("careful", "balanced", "aggressive"),
}


def saves(before: float, after: float) -> bool:
    """Whether `after` is lower by more than rounding."""
    return before - after > 1e-9 * abs(before)


def savers(rows: Sequence[Row], reference: Row) -> list[Row]:
    return [row for row in rows if saves(reference.train["total_money"], row.train["total_money"])]


def suggest(rows: Sequence[Row], service: str, limits: Limits) -> dict[Level, Row]:
    """The gentlest rows that reach each share of the best saving. `rows[0]` is the reference."""
    steps = staircase(savers(within(rows, limits), rows[0]), service)
    # The baselines are what sites run today, so a policy that is harsher than all of them is no advice.
    harshest = max(row.train[service] for row in rows if row.kind == "baseline")
    steps = [row for row in steps if row.train[service] <= harshest] or steps
    savings = [rows[0].train["total_money"] - row.train["total_money"] for row in steps]
    shares = SHARES_OF_BEST_SAVING[: len(steps)]
    indices = [len(steps)]
    for place, share in enumerate(shares):
        reaching = next(index for index, saving in enumerate(savings) if saving >= share * savings[-1])
        still_to_place = len(shares) - place - 1
        indices.insert(0, max(min(reaching, indices[0] - 1), still_to_place))
    return {level: steps[index] for level, index in zip(LEVELS[len(shares)], indices[:-1], strict=True)}


def spread(rows: Sequence[Row], service: str, goal: str, limits: Limits, one_unit: bool = False) -> dict[Level, Row]:
    """The knee of the front and a step to either side, for a study whose baselines are rivals."""
    steps = staircase(within(rows, limits), service, goal)
    if one_unit:
        steps = _worthwhile(steps, service, goal)
    if len(steps) <= len(SHARES_OF_BEST_SAVING):
        return dict(zip(LEVELS[len(steps)], steps, strict=True))

    def share(row: Row, score: str, best: Row, worst: Row) -> float:
        return (row.train[score] - best.train[score]) / (worst.train[score] - best.train[score])

    def least(indices: range, service_weight: float) -> int:
        def cost(index: int) -> float:
            lost = share(steps[index], service, steps[0], steps[-1]), share(steps[index], goal, steps[-1], steps[0])
            return math.hypot(service_weight * lost[0], lost[1])

        return min(indices, key=cost)

    knee = least(range(1, len(steps) - 1), 1)
    indices = least(range(knee), SIDE_WEIGHT), knee, least(range(knee + 1, len(steps)), 1 / SIDE_WEIGHT)
    return {level: steps[index] for level, index in zip(LEVELS[3], indices, strict=True)}


def _worthwhile(steps: Sequence[Row], service: str, goal: str) -> list[Row]:
    """The steps that gain enough. Scaling each score to its range would find a knee even in a flat front."""
    kept = list(steps[:1])
    for row in steps[1:]:
        last = kept[-1].train
        if last[goal] - row.train[goal] >= LEAST_GAIN * (row.train[service] - last[service]):
            kept.append(row)
    return kept


def staircase(rows: Sequence[Row], service: str, score: str = "total_money") -> list[Row]:
    """The front of two scores: by rising `service`, each row that has less of `score` than all before it."""
    steps: list[Row] = []
    for row in sorted(rows, key=lambda row: (row.train[service], row.train[score])):
        if not steps or row.train[score] < steps[-1].train[score]:
            steps.append(row)
    return steps


def stand_in(row: Row, candidates: Sequence[Row], service: str, minimize: str = "total_money") -> Row:
    """The best of `candidates` that serves users as well as `row` does; failing that, the one that comes closest."""
    if row in candidates:
        return row
    return min(candidates, key=lambda each: (max(each.train[service], row.train[service]), each.train[minimize]))


@dataclass(frozen=True)
class Advantage:
    by_id: dict[str, float]
    """For each row, 1 - its waste / the static front's."""
    median: float | None


def advantage(
    rows: Sequence[Row],
    static_family: str,
    service: str,
    waste: str,
    between: tuple[float, float] = (-np.inf, np.inf),
) -> Advantage:
    """How much less the other families' tuned rows waste than the tuned static front, at the same test `service`.

    Only rows count whose service lies `between` these values, and in that front's range.
    """
    tuned = [row for row in rows if row.kind == "tuned"]
    front = static_front([row for row in tuned if row.policy.family == static_family], service, waste)
    if not front:
        return Advantage({}, None)
    services, wastes = ([row.test[name] for row in front] for name in (service, waste))
    low, high = max(between[0], services[0]), min(between[1], services[-1])
    by_id = {
        row.id: 1 - row.test[waste] / static
        for row in tuned
        if row.policy.family != static_family and low <= row.test[service] <= high
        if (static := float(np.interp(row.test[service], services, wastes))) > 0
    }
    return Advantage(by_id, median(by_id.values()) if by_id else None)


def static_front(static: Sequence[Row], service: str, score: str, period: Period = "test") -> list[Row]:
    """The rows that are best on train in these two scores, by rising `service` in `period`.

    A row that is on the front for another objective would only make the static family look worse than it is.
    """
    steps = staircase(static, service, score)
    rising = sorted(steps, key=lambda row: (row.scores(period)[service], -row.scores(period)[score]))
    return list({row.scores(period)[service]: row for row in rising}.values())


def static_match(run: Run, row: Row, score: str, period: Period) -> tuple[list[Row], np.ndarray]:
    """The static front, and each member's weight in a linear interpolation at `row`'s service.

    Beyond an end, that end has it all.
    """
    static = within([each for each in run.rows if each.policy.family == run.static_family], run.limits)
    front = static_front([run.reference, *static], run.service_score, score, period)
    at, *services = (each.scores(period)[run.service_score] for each in (row, *front))
    return front, np.array([np.interp(at, services, unit) for unit in np.eye(len(front))])


class Guard:
    """Holds a tuned policy against the baselines in each half of the train period.

    A search keeps whatever happens to suit the period that it sees. A lead that is gone in one half is likely that.
    """

    def __init__(self, run: Run, study: Study) -> None:
        self._run, self._study, span = run, study, run.span
        self._edges_s = [span.start_s, (span.start_s + span.cut_s) // 2, span.cut_s]
        self._known: dict[object, list[Scores]] = {}
        self._baselines = [row for row in contenders(run) if row.kind == "baseline"]

    def match(self, row: Row) -> Row | Baseline | None:
        """The baseline that does as well as `row`: one of the run's, or one of those under the terms of `row`."""
        for rival in self._rivals(row) if row.kind == "tuned" else ():
            policies = row.policy, rival.policy, self._run.reference.policy
            # A half in which no run starts has no scores.
            halves = [half for half in zip(*map(self._halves, policies), strict=True) if half[0]]
            if not all(_leads(self._run, *half) for half in halves):
                return rival if rival in self._baselines else Baseline(rival.name, rival.policy)
        return None

    def _rivals(self, row: Row) -> list[Row]:
        """The best baselines that keep the limits under the terms of `row`. Under other terms, others may."""

        def on_equal_terms(baseline: Row) -> Row:
            if not (adapted := self._study.on_equal_terms(_scored(self._run, baseline), row.policy)):
                return baseline
            [train] = self._study.score([self._study.check(adapted.policy)], "train")
            return replace(baseline, name=adapted.name, policy=adapted.policy, train=floats(train))

        keeping = within([*map(on_equal_terms, self._baselines)], self._run.limits)
        return staircase(keeping, self._run.service_score, self._run.goal_score)

    def _halves(self, policy: Policy) -> list[Scores]:
        if (key := identity(policy)) not in self._known:
            self._known[key] = self._study.score_between(self._study.check(policy), self._edges_s)
        return self._known[key]


def _leads(run: Run, own: Scores, rival: Scores, reference: Scores) -> bool:
    """Whether `own` is noticeably better in the service or the goal, and does not pay far more in the other."""
    names = run.service_score, run.goal_score
    leads = [rival[name] - own[name] for name in names]
    if _one_unit(run) and max(leads) < -LEAST_GAIN * min(leads):
        return False

    def scale(name: str) -> float:
        return max(run.per_run * abs(rival[name]), *(abs(each[name] - reference[name]) for each in (own, rival)))

    return any(lead > LEAST_LEAD * scale(name) for name, lead in zip(names, leads, strict=True))


def _one_unit(run: Run) -> bool:
    return not run.on_bill and run.unit(run.service_score) == run.unit(run.goal_score)


def contenders(run: Run) -> list[Row]:
    """The rows that may be suggested. Where a study imposes a limit, its first baseline escapes that, and is none."""
    is_option = run.on_bill or run.per_run
    return [row for row in run.rows[0 if is_option else 1 :] if not row.ignores and not row.matched_by]


def _is_worth_its_price(run: Run, row: Row, today: Row) -> bool:
    """Whether `row` costs no more than today's run, or gains something noticeable."""
    is_free = row.train["total_money"] <= today.train["total_money"]
    return is_free or _leads(run, row.train, today.train, today.train)


def _chosen(run: Run) -> tuple[dict[Level, Row], dict[Level, Row]]:
    """The suggestions and their stand-ins."""
    rows, service, limits = contenders(run), run.service_score, run.limits
    can_stay = run.per_run and bool(within([run.reference], limits))
    if can_stay:
        rows = [row for row in rows if _is_worth_its_price(run, row, run.reference)]
    if not run.on_bill:
        goal = run.goal_score
        steps = staircase(within(rows, limits), service, goal)
        if can_stay:
            # Only the fastest may be worse than today in the goal. As an end of the front, it is at most careful.
            steps[1:] = [row for row in steps[1:] if row.train[goal] <= run.reference.train[goal]]
        if run.unit(goal) == run.unit(run.saved_score):
            # Where the goal is a limit on what is saved, a lower limit that saves no more is no step to suggest.
            steps = staircase(steps, service, run.saved_score)
        suggested = spread(steps, service, goal, limits, _one_unit(run))
    else:
        suggested = suggest(rows, service, limits)
    static = savers([row for row in within(rows, limits) if row.policy.family == run.static_family], run.reference)
    return suggested, {level: stand_in(row, static, service) for level, row in suggested.items() if static}


def _guarded(run: Run, study: Study) -> tuple[Run, dict[Level, Row], dict[Level, Row]]:
    """The run with the rows marked that a baseline matches, and what is chosen from the others.

    Only rows that would be chosen are replayed.
    """
    guard = Guard(run, study)
    while True:
        suggested, stand_ins = _chosen(run)
        matches = {row.id: guard.match(row) for row in (*suggested.values(), *stand_ins.values())}
        if not (marks := {id: match.id for id, match in matches.items() if isinstance(match, Row)}):
            break
        run = _marked(run, marks)
    for level, row in suggested.items():
        if isinstance(match := matches[row.id], Baseline):
            suggested[level] = added = _baseline_row(run, study, match)
            place = sum(each.kind == "baseline" for each in run.rows)
            run = _marked(replace(run, rows=[*run.rows[:place], added, *run.rows[place:]]), {row.id: added.id})
    return run, suggested, stand_ins


def _marked(run: Run, marks: Mapping[str, str]) -> Run:
    return replace(run, rows=[replace(row, matched_by=marks.get(row.id, row.matched_by)) for row in run.rows])


def _baseline_row(run: Run, study: Study, baseline: Baseline) -> Row:
    policy = study.check(baseline.policy)
    train, test, whole = (floats(study.score([policy], period)[0]) for period in PERIODS)
    id = f"b{1 + sum(row.kind == 'baseline' for row in run.rows)}"
    site = study.site(policy).stored()
    return Row(id, baseline.name, policy, "baseline", False, train, test, whole, study.describe(policy), site)


def advised(run: Run, study: Study) -> Run:
    """`run` with its suggestions, their stand-ins and the study's findings. Findings that it has already are kept."""
    run = replace(run, goal_score=study.goal_score, per_run=study.per_run)
    if run.notes.withheld:
        return run
    # A stop leaves no time for more replays.
    run, suggested, stand_ins = (run, *_chosen(run)) if run.interrupted else _guarded(run, study)
    return replace(
        run,
        suggestions={level: row.id for level, row in suggested.items()},
        stand_ins={level: row.id for level, row in stand_ins.items()},
        findings=run.findings
        or study.findings(
            [_scored(run, row) for row in (*run.rows, *run.bounds)],
            {level: _scored(run, row) for level, row in suggested.items()},
        ),
    )


def middle_level(run: Run, suggestions: Mapping[Level, str]) -> Level | None:
    """`balanced`, unless the study's conclusion names another suggestion: what follows it must be about the same."""
    words = re.findall(r"\w+", "".join(run.findings[:1]))
    named = [level for word in words for level, id in suggestions.items() if id == word]
    return next(iter([*named, *(each for each in suggestions if each == "balanced"), *suggestions]), None)


def _scored(run: Run, row: Row) -> Scored:
    return Scored(row.id, row.name, row.policy, row.kind, row.train, row.test, run.rates(row))
