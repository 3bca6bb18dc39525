"""From a search's evaluations to each family's front, its test scores, and how it grew."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import chain, cycle, zip_longest
from typing import NamedTuple

import numpy as np

from moo import cancelling
from moo.contract import Bound, Limits, Scores, Study
from moo.results.run import Convergence, broken, floats
from moo.runs.journal import Journal
from moo.search.objectives import Scale, Volume, judge, matrix, nondominated, reach
from moo.search.plan import Evaluation, Outcome, Plan
from policies.space import Policy, Space, identity

FRONT_SIZE = 30


class Mark(NamedTuple):
    """Thinning keeps a policy that is within both scores, or else the best in the goal that is within `service`."""

    service: float
    goal: float = -math.inf


def family_front(
    found: Sequence[Scores],
    baselines: Sequence[Scores],
    objectives: list[str],
    service: str,
    goal: str = "total_money",
    size: int = FRONT_SIZE,
    marks: Sequence[Mark] = (),
) -> list[int]:
    """A front thinned to `size`, as indices into `found` by rising `service`. A baseline's equal is left out.

    The extremes and what the `marks` need stay, even beyond `size`.
    """
    if not found:
        return []
    best = nondominated(matrix([*baselines, *found], objectives)) - len(baselines)
    front = [int(index) for index in best if index >= 0]
    if len(front) > size:
        places = _thin([found[index] for index in front], objectives, service, goal, size, marks)
        front = [front[place] for place in places]
    return sorted(front, key=lambda index: (found[index][service], found[index]["total_money"], index))


def _thin(
    front: Sequence[Scores], objectives: list[str], service: str, goal: str, size: int, marks: Sequence[Mark]
) -> list[int]:
    """The extremes and the marked; then each view in turn adds the policy that fills its widest gap."""
    kept = list(dict.fromkeys(_best(front, name) for name in [goal, "total_money", "energy_kwh", service, *objectives]))
    services, goals = matrix(front, [service, goal]).T
    for mark in sorted(marks, key=lambda mark: (mark.goal > -math.inf, mark.service)):
        within = services <= mark.service
        if within.any() and not (within & (goals <= mark.goal))[kept].any():
            kept = list(dict.fromkeys([*kept, int(np.where(within, goals, np.inf).argmin())]))
    # Most picks take the least of the goal under a limit on the service score, so that view gets most turns.
    by_goal = _View(front, [service, goal])
    by_energy = _View(front, [service, "energy_kwh"])
    others = [_View(front, [name, goal]) for name in objectives if name != service]
    turns = [view for other in [*others, _View(front, objectives)] for view in (by_goal, by_energy, by_goal, other)]
    for view in cycle(turns):
        if len(kept) >= size:
            break
        kept += view.farthest_from(kept)
    return kept


def _best(front: Sequence[Scores], name: str) -> int:
    return min(range(len(front)), key=lambda index: (front[index][name], front[index]["total_money"]))


class _View:
    """The policies that are best when only some scores count."""

    def __init__(self, front: Sequence[Scores], names: list[str]) -> None:
        values = matrix(front, names)
        self._members = nondominated(values)
        self._points = Scale.fit(values[self._members])(values[self._members])

    def farthest_from(self, kept: Sequence[int]) -> list[int]:
        """One more member, or none if all are kept."""
        taken = np.isin(self._members, kept)
        if taken.all():
            return []
        gaps = np.linalg.norm(self._points[:, None] - self._points[taken], axis=2).min(axis=1, initial=np.inf)
        return [int(self._members[np.where(taken, -1, gaps).argmax()])]


HURRIED_FRONT_SIZE = 10
SLOW_S = 0.1
"""CPU time of the first baseline's replay. Below it, the seconds after a stop are enough for a front."""
AHEAD_SHARE = 0.05
"""Of the search's time, for tuned policies. Baselines and bounds cost nothing, since every front needs them."""

Task = Callable[[], None]
Then = Callable[[Policy, Sequence[Policy]], object]


def fronts(
    study: Study, plan: Plan, baselines: Sequence[Evaluation], found: Sequence[Evaluation], used: list[str], size: int
) -> list[list[Evaluation]]:
    """Each family's front on the train period, in the `used` objectives."""
    return [_front(study, plan, space, baselines, found, used, size) for space in plan.spaces]


def finished_fronts(
    study: Study,
    plan: Plan,
    outcome: Outcome,
    prune: Callable[[Space, list[Evaluation]], list[Evaluation]] | None = None,
) -> list[list[Evaluation]]:
    """Each family's front, with its best policy at each usual limit, and no worse than that of a family it contains."""
    own: dict[str, list[Evaluation]] = {}
    spaces, names = {space.family: space for space in plan.spaces}, (study.service_score, study.goal_score)
    for family, space in spaces.items():
        heritage = []
        if parent := spaces.get(space.extends or ""):
            tunable = {each.name for each in parent.parameters}
            untuned = [
                each for each in _keeping(outcome.baselines, parent, plan) if tunable >= {*each.policy.parameters}
            ]
            heritage = _inherited(space, [*own.get(parent.family, ()), *untuned], plan)
        marks = [Mark(*(each.scores[name] for name in names)) for each in heritage]
        marks += map(Mark, plan.usual_limits)
        front = partial(_front, study, plan, space, outcome.baselines, used=outcome.objectives.used, marks=marks)
        own[family] = front([*heritage, *outcome.found], size=FRONT_SIZE)
        if prune:
            # Pruning may cost a little, so the heritage competes again.
            own[family] = front([*heritage, *prune(space, own[family])], size=len(own[family]))
    return list(own.values())


def _inherited(space: Space, rows: Sequence[Evaluation], plan: Plan) -> list[Evaluation]:
    """The `rows` of the family that `space` extends which are best for the aim, as policies of its own."""
    best = nondominated(matrix([row.scores for row in rows], plan.aim or plan.objectives)) if rows else ()
    return [Evaluation(space.embed(rows[k].policy), rows[k].scores, rows[k].twin or rows[k].policy) for k in best]


def _keeping(evaluations: Sequence[Evaluation], space: Space, plan: Plan) -> list[Evaluation]:
    return [each for each in evaluations if each.policy.family == space.family and not broken(each.scores, plan.limits)]


def _front(
    study: Study,
    plan: Plan,
    space: Space,
    baselines: Sequence[Evaluation],
    found: Sequence[Evaluation],
    used: list[str],
    size: int,
    marks: Sequence[Mark] = (),
) -> list[Evaluation]:
    own, rivals = _keeping(found, space, plan), [each.scores for each in _keeping(baselines, space, plan)]
    scores = [each.scores for each in own]
    return [own[at] for at in family_front(scores, rivals, used, study.service_score, study.goal_score, size, marks)]


def journalled(journal: Journal, plan: Plan) -> tuple[list[Evaluation], list[Evaluation]]:
    """The baselines that the journal holds, and all its other evaluations."""
    everything = {identity(policy): Evaluation(policy, scores) for policy, scores in journal.evaluations()}
    keys = dict.fromkeys(map(identity, plan.baselines))
    return [everything.pop(key) for key in keys if key in everything], list(everything.values())


class HeldOut:
    """The test and whole scores of a front's rows. Any thread may call it.

    A stop leaves no time for slow replays. So where they are slow, some rows are scored ahead, during the search,
    which never learns of those scores.
    """

    def __init__(self, study: Study, plan: Plan, journal: Journal | None) -> None:
        self._study, self._plan, self._journal = study, plan, journal
        self.scores: dict[Hashable, tuple[Scores, Scores]] = dict(journal.held_out) if journal else {}
        self.bounds: Sequence[Bound] | None = None
        self.replay_s = SLOW_S if self.scores else 0.0
        """The journal holds such scores only where replays were slow."""
        self._searched_s = self._spent_s = 0.0
        self._ahead = threading.Lock()

    def tasks(
        self,
        baselines: Sequence[Evaluation],
        tuned: Sequence[Sequence[Evaluation]],
        then: Then = lambda *_: None,
    ) -> list[Task]:
        """What these rows still lack, in such an order that any first part gives a front of every family.

        `then` hears of each policy, and of those that it stands for, while the study still has its replay.
        """
        groups = [_spread(group) for group in (baselines[1:], *tuned)]
        in_turn = filter(None, chain(baselines[:1], *zip_longest(*groups)))
        alike: dict[Hashable, list[Evaluation]] = {}
        for each in in_turn:
            if identity(each.policy) not in self.scores:
                alike.setdefault(identity(each.twin or each.policy), []).append(each)
        tasks: list[Task] = [partial(self._score, rows, then) for rows in alike.values()]
        return [*tasks, self._score_bounds] if self.bounds is None else tasks

    def get_ahead(self, evaluation_s: float) -> None:
        """Hears how long an evaluation took, and scores at most one row."""
        self._searched_s += evaluation_s
        if (self.scores and self.replay_s < SLOW_S) or not self._journal or not self._ahead.acquire(blocking=False):
            return
        try:
            self._score_next(self._journal)
        finally:
            self._ahead.release()

    def _score_next(self, journal: Journal) -> None:
        if identity(self._plan.baselines[0]) not in journal.scores:
            return
        baselines = [Evaluation(each, journal.scores.get(identity(each), {})) for each in self._plan.baselines]
        if needed := self.tasks([each for each in baselines if each.scores], []):
            needed[0]()
        elif self._spent_s <= AHEAD_SHARE * self._searched_s:
            began_s = time.monotonic()
            for task in self.tasks([], self._fronts_so_far(journal))[:1]:
                task()
            self._spent_s += time.monotonic() - began_s

    def _fronts_so_far(self, journal: Journal) -> list[list[Evaluation]]:
        baselines, found = journalled(journal, self._plan)
        scores, objectives = [each.scores for each in (*baselines, *found)], self._plan.objectives
        # The search is about to fail on such a score, and says why.
        if not all(math.isfinite(each[name]) for each in scores for name in objectives):
            return []
        return fronts(self._study, self._plan, baselines, found, judge(objectives, scores).used, HURRIED_FRONT_SIZE)

    def _score(self, rows: Sequence[Evaluation], then: Then) -> None:
        """`rows` all behave the same."""
        cancelling.check()
        policy = rows[0].twin or rows[0].policy
        checked, began_s = [self._study.check(policy)], time.thread_time()
        # In direct succession, so that a study can serve both from one replay.
        test, whole = floats(self._study.score(checked, "test")[0]), floats(self._study.score(checked, "whole")[0])
        if policy == self._plan.baselines[0]:
            self.replay_s = time.thread_time() - began_s
        for each in {identity(row.policy): row.policy for row in rows}.values():
            self.scores[identity(each)] = test, whole
            if self._journal and self.replay_s >= SLOW_S:
                self._journal.add_held_out(each, test, whole)
        then(checked[0], [self._study.check(row.policy) for row in rows])

    def _score_bounds(self) -> None:
        cancelling.check()
        self.bounds = self._study.bounds()


def _spread(rows: Sequence[Evaluation]) -> list[Evaluation]:
    """The first, then those that halve the gaps: an order by the bits of each place, read backwards."""
    return [rows[place] for place in sorted(range(len(rows)), key=lambda place: f"{place:016b}"[::-1])]


POINTS = 100


def convergence(outcome: Outcome, limits: Limits) -> list[Convergence]:
    """Each restart's hypervolume over all families and baselines, on train. It is 0 while nothing keeps the limits."""

    def keeping(scores: list[dict[str, float]]) -> np.ndarray:
        return matrix([each for each in scores if not broken(each, limits)], outcome.objectives.used)

    baselines = [each.scores for each in outcome.baselines]
    everything = keeping([*baselines, *(each.scores for each in outcome.found)])
    if not len(everything):
        return [Convergence(trail.seed, [0, sum(trail.spent[-1:])], [0.0, 0.0]) for trail in outcome.trails]
    front = everything[nondominated(everything)]
    scale = Scale.fit(front)
    merged = Volume(front.shape[1]).extend(reach(scale(front)))
    curves = []
    for trail in outcome.trails:
        evaluations = np.unique(np.linspace(0, sum(trail.spent[-1:]), POINTS + 1).round().astype(int))
        ends = np.searchsorted(trail.spent, evaluations, side="right").tolist()
        volume, sizes = Volume(front.shape[1]), []
        volume.extend(reach(scale(keeping(baselines))))
        for start, end in zip([0, *ends], ends, strict=False):
            volume.extend(reach(scale(keeping(trail.scores[start:end]))))
            sizes.append(round(volume.size / merged, 6))
        curves.append(Convergence(trail.seed, evaluations.tolist(), sizes))
    return curves
