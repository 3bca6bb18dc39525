"""What a search is asked, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from moo.contract import Limits, Scores
from moo.search.objectives import Objectives
from policies.space import Policy, Space


@dataclass(frozen=True)
class Stall:
    """A restart ends when its last `evaluations` have added no more than the share `gain` to its hypervolume."""

    evaluations: int
    gain: float


@dataclass(frozen=True)
class Plan:
    spaces: Sequence[Space]
    objectives: Sequence[str]
    algorithm: str
    evaluations: int
    seeds: Sequence[int]
    """One for each restart."""
    baselines: Sequence[Policy] = ()
    """Scored outside the budget."""
    limits: Limits = field(default_factory=dict)
    """A policy that keeps them is preferred to any that does not; of those, the nearer to the farther."""
    warm: Sequence[Policy] = ()
    """Tried first, within the budget. Each lies in its family's space."""
    stall: Stall | None = None
    optuna_sampler: str = "tpe"
    aim: Sequence[str] = ()
    """The scores whose trade-off people choose from. Most of the search goes to their front."""
    usual_limits: Sequence[float] = ()
    """Values of the aim's first score that people set as a limit when they choose."""


@dataclass(frozen=True)
class Evaluation:
    policy: Policy
    scores: Scores
    twin: Policy | None = None
    """The policy of a simpler family that behaves the same, if it came from one."""


@dataclass(frozen=True)
class Trail:
    """What one restart tried, in order."""

    seed: int
    spent: list[int]
    """Its evaluations up to each policy. One that was scored already costs none."""
    scores: list[Scores]
    stalled: bool


@dataclass(frozen=True)
class Outcome:
    baselines: list[Evaluation]
    """A halted search may lack some."""
    found: list[Evaluation]
    """Each distinct policy that is no baseline and was scored on all of the train period, in the order proposed."""
    objectives: Objectives
    """Judged on all of the above."""
    trails: list[Trail]
    halted: bool
    """The score function declined a policy."""
    tried: int
    """The policies found, and those that were scored on a sample only."""
