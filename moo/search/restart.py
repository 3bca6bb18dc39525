"""One search of all families, each of which builds on those that it contains. Restarts share only scores."""

import math
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moo.contract import Scores, excess
from moo.search.bridging import Bridges
from moo.search.budget import Budget, Gains
from moo.search.objectives import Tradeoff, judge, matrix, nondominated, tradeoffs
from moo.search.optimisers import Candidate, Optimiser, RandomSearch
from moo.search.plan import Plan, Trail
from policies.space import BREADTH, Policy, Space, identity


@dataclass(frozen=True)
class Method:
    algorithm: str
    optuna_sampler: str = "tpe"
    usual_limits: Sequence[float] = ()


def open_optimiser(method: Method, space: Space, objectives: int, population: int, seed: int) -> Optimiser:
    if not space.parameters or (method.algorithm == "random" and not space.grammar):
        return RandomSearch(space, seed)
    if method.algorithm == "smpso" and not space.grammar:
        from moo.search.smpso import Swarm

        return Swarm(space, population, seed)
    if method.algorithm == "optuna" and not space.grammar:
        from moo.search.optuna_search import OptunaSearch

        return OptunaSearch(method.optuna_sampler, space, objectives, population, seed)
    from moo.search.evolution import Evolution
    from moo.search.rule_bases import RandomRules, RuleEvolution
    from moo.search.screening import Screened

    if not space.grammar:
        return Screened(Evolution(method.algorithm, space, objectives, population, seed), space, seed)
    if method.algorithm == "random":
        return RandomRules(space, space.grammar, seed)
    return Screened(RuleEvolution(space, space.grammar, population, seed), space, seed)


BREEDING_TRIES = 4
RANDOM_TRIES = 20
RANDOM_DRAW = 50
"""A space has run out when `RANDOM_TRIES` draws of this many policies hold nothing new."""
AIMED_TURNS = 4
"""So many batches are bred for the trade-off that people choose from, and then one for all the objectives."""
BRIDGED_SHARES = {0.5: 0.25, 0.8: 0.5}
"""Once a family has tried this share of the policies planned for it, that share of each such batch is bridges."""


class Lesson(NamedTuple):
    """Scored candidates."""

    candidates: Sequence[Candidate]
    costs: Sequence[np.ndarray]
    """In each trade-off."""
    excesses: np.ndarray
    aimed: np.ndarray
    """The scores of the aim, as they are."""


class _Breeder:
    """A family's optimiser for one trade-off. It is told only when it is next asked, since telling takes time."""

    def __init__(self, opened: Callable[[], Optimiser]) -> None:
        self._open = opened
        self._optimiser: Optimiser | None = None
        self._own: list[tuple[Candidate, np.ndarray, float]] = []
        self._inherited: list[tuple[Candidate, np.ndarray, float]] = []

    def learn(self, candidates: Sequence[Candidate], costs: np.ndarray, excesses: np.ndarray, own: bool) -> None:
        (self._own if own else self._inherited).extend(zip(candidates, costs, excesses, strict=True))

    def ask(self, count: int) -> list[Candidate]:
        self._optimiser = self._optimiser or self._open()
        if untold := [*self._own, *self._inherited_front()]:
            candidates, costs, excesses = zip(*untold, strict=True)
            self._optimiser.tell(candidates, np.array(costs), np.array(excesses))
            self._own, self._inherited = [], []
        return self._optimiser.ask(count)

    def _inherited_front(self) -> list[tuple[Candidate, np.ndarray, float]]:
        if not self._inherited:
            return []
        values = np.array([[*costs, excess] for _, costs, excess in self._inherited])
        return [self._inherited[row] for row in nondominated(values)]


class FamilySearch:
    """One search of one family: what it has proposed, and what it has learnt."""

    def __init__(
        self, space: Space, method: Method, seed: int, planned: int, warm: Sequence[Policy], objectives: int
    ) -> None:
        self.space = space
        self.batches_out = 0
        self._planned = planned
        self._population = self._population_for(objectives)
        self._method = method
        self.warm = [Candidate(each, space.to_unit(each.parameters)) for each in warm if each.family == space.family]
        # Seeded by name, so that a family's search does not depend on its place in the list.
        sampler_seed, self._seed = np.random.SeedSequence([seed, *space.family.encode()]).generate_state(2).tolist()
        self._sampler = RandomSearch(space, sampler_seed)
        self._breeders: list[_Breeder] = []
        bridges = method.usual_limits and method.algorithm != "random"
        self._bridges = Bridges(space, method.usual_limits, sampler_seed) if bridges else None
        self._turns = 0
        self._seen: set[Hashable] = set()

    def propose(self, scored: Container[Hashable], most: int) -> list[Candidate]:
        """Candidates new to this search, or none if its space has run out. At `most` so many are not `scored` yet."""
        first_generation = len(self.warm) + max(self._population, len(self.space.starts))
        wanted = self._population // 2 if self._seen or self._breeders else first_generation
        chosen: list[Candidate] = []
        for candidate in self._suggestions(lambda: wanted - len(chosen)):
            if (key := identity(candidate.policy)) in self._seen:
                continue
            self._seen.add(key)
            chosen.append(candidate)
            most -= key not in scored
            if len(chosen) == wanted or not most:
                break
        return chosen

    def learn(self, lesson: Lesson, own: bool) -> None:
        if not self._breeders:
            self._breeders = [self._breeder(number, costs.shape[1]) for number, costs in enumerate(lesson.costs)]
        for breeder, costs in zip(self._breeders, lesson.costs, strict=True):
            breeder.learn(lesson.candidates, costs, lesson.excesses, own)
        if self._bridges and len(keeping := np.flatnonzero(lesson.excesses == 0)):
            self._bridges.tell([lesson.candidates[row] for row in keeping.tolist()], lesson.aimed[keeping, :2])

    def forget(self) -> None:
        self._breeders = []

    def _population_for(self, objectives: int) -> int:
        breadth = self.space.breadth if objectives > 2 else BREADTH
        return min(max(round(breadth * math.sqrt(self._planned)), 8), 100)

    def _breeder(self, number: int, objectives: int) -> _Breeder:
        population, seed = self._population_for(objectives), (self._seed + number) % 2**32
        return _Breeder(lambda: open_optimiser(self._method, self.space, objectives, population, seed))

    def _suggestions(self, missing: Callable[[], int]) -> Iterator[Candidate]:
        if not self._breeders:
            yield from self.warm
            for genes in map(self.space.to_unit, self.space.starts):
                yield Candidate(self.space.from_unit(genes), genes)
            yield from self._sampler.ask(missing())
        else:
            self._turns += 1
            is_aimed = self._turns % (AIMED_TURNS + 1) > 0
            shares = [share for tried, share in BRIDGED_SHARES.items() if len(self._seen) >= tried * self._planned]
            if self._bridges and is_aimed and shares:
                yield from self._bridges.ask(math.ceil(shares[-1] * missing()))
            breeder = self._breeders[0 if is_aimed else -1]
            for _ in range(BREEDING_TRIES):
                yield from breeder.ask(missing())
        for _ in range(RANDOM_TRIES):
            yield from self._sampler.ask(RANDOM_DRAW)


BATCHES_OUT = 2
"""A family breeds its next batch while its last is being scored. Fixed, so that results do not depend on workers."""
HEAD_START = 0.5
"""A family that adds only rules to another waits until that has spent this share of its plan."""


class Generation(NamedTuple):
    restart: "Restart"
    search: FamilySearch
    candidates: list[Candidate]

    @property
    def policies(self) -> list[Policy]:
        return [candidate.policy for candidate in self.candidates]


class Restart:
    def __init__(
        self, plan: Plan, seed: int, evaluations: int, claimed: Container[Hashable], scores: Mapping[Hashable, Scores]
    ) -> None:
        """The caller adds each generation to `claimed` before it takes the next, and to `scores` before `learn`."""
        self._plan, self._seed, self._claimed, self._scores = plan, seed, claimed, scores
        self._budget = Budget(plan.spaces, evaluations)
        method = Method(plan.algorithm, plan.optuna_sampler, plan.usual_limits)
        self._searches = {
            space.family: FamilySearch(
                space, method, seed, self._budget.planned[space.family], plan.warm, len(plan.aim or plan.objectives)
            )
            for space in plan.spaces
        }
        self._follows = {
            family: parent.space.family
            for family, search in self._searches.items()
            if (parent := self._searches.get(search.space.extends or ""))
            and parent.space.parameters == search.space.parameters
            and self._budget.planned[parent.space.family]
        }
        """A first generation of these would only repeat that of the family that they extend."""
        self._evidence = list(plan.baselines)
        self._judged_on = 0
        self._objectives: list[str] = []
        self._tradeoffs: list[Tradeoff] = []
        self._gains: Gains
        self._stalled = False
        self._learnt: list[Generation] = []
        self._tried: dict[Hashable, bool] = {}
        """Whether each cost an evaluation."""

    def first_generations(self) -> Iterator[Generation]:
        for family, planned in self._budget.planned.items():
            search = self._searches[family]
            if most := min(planned, len(search.warm)) if family in self._follows else planned:
                yield self._proposed(search, most)

    def next_generations(self) -> Iterator[Generation]:
        """Ends where the family whose turn it is has to wait for its scores."""
        budget, gains = self._budget, self._gains
        if self._plan.stall and budget.left and gains.stalled(self._plan.stall):
            self._stalled = True
        paces = {family: gains.pace(family) for family in self._searches}
        stalled = list(filter(gains.has_stalled, self._searches))
        while not self._stalled and (family := budget.choose(paces, self._waiting(), stalled)):
            if self._searches[family].batches_out == BATCHES_OUT:
                return
            generation = self._proposed(self._searches[family], budget.left)
            if generation.candidates:
                yield generation
            else:
                budget.retire(family)

    def learn(self, generations: Sequence[Generation]) -> None:
        self._evidence += [policy for generation in generations for policy in generation.policies]
        self._judge_objectives()
        self._learnt += generations
        for generation in generations:
            generation.search.batches_out -= 1
            self._teach(generation)

    def trail(self, scores: Mapping[Hashable, Scores]) -> Trail:
        """Of the policies that have these `scores`."""
        spent = np.cumsum([charged and key in self._scores for key, charged in self._tried.items()], dtype=int).tolist()
        steps = [(so_far, scores[key]) for so_far, key in zip(spent, self._tried, strict=True) if key in scores]
        return Trail(self._seed, [so_far for so_far, _ in steps], [each for _, each in steps], self._stalled)

    def _waiting(self) -> list[str]:
        spent, planned = self._budget.spent, self._budget.planned
        return [
            family
            for family, parent in self._follows.items()
            if spent[parent] < HEAD_START * planned[parent] and not self._gains.has_stalled(parent)
        ]

    def _proposed(self, search: FamilySearch, most: int) -> Generation:
        generation = Generation(self, search, search.propose(self._claimed, most))
        charged = {key: key not in self._claimed for key in map(identity, generation.policies)}
        self._tried |= charged
        self._budget.spend(search.space.family, sum(charged.values()))
        search.batches_out += 1
        return generation

    def _judge_objectives(self) -> None:
        """Judges them whenever the evidence has doubled: a score that was 0 so far may yet move, and then returns."""
        if len(self._evidence) < 2 * self._judged_on:
            return
        scores = [self._scores[identity(policy)] for policy in self._evidence]
        self._judged_on = len(scores)
        if (used := judge(self._plan.objectives, scores).used) == self._objectives:
            return
        self._objectives, self._tradeoffs = used, tradeoffs(self._plan.aim, used, scores, self._plan.usual_limits)
        self._gains = Gains(len(self._tradeoffs[0].names))
        for search in self._searches.values():
            search.forget()
        for generation in self._learnt:
            self._teach(generation)

    def _teach(self, generation: Generation) -> None:
        family, scores = generation.search.space.family, [self._scores[identity(each)] for each in generation.policies]
        excesses = np.array([excess(each, self._plan.limits) for each in scores])
        costs = [tradeoff(scores) for tradeoff in self._tradeoffs]
        lesson = Lesson(generation.candidates, costs, excesses, matrix(scores, self._plan.aim))
        generation.search.learn(lesson, own=True)
        self._gains.add(family, lesson.costs[0], excesses, self._hand_down(family, lesson))

    def _hand_down(self, family: str, lesson: Lesson) -> list[str]:
        """Teaches every family that contains `family`, and returns their names."""
        heirs = []
        for search in self._searches.values():
            if (space := search.space).extends == family:
                policies = [space.embed(each.policy) for each in lesson.candidates]
                embedded = lesson._replace(candidates=[Candidate(p, space.to_unit(p.parameters)) for p in policies])
                search.learn(embedded, own=False)
                heirs += [space.family, *self._hand_down(space.family, embedded)]
        return heirs
