"""Proposes policies that just keep a usual limit, each between two like policies that lie either side of it."""

from collections.abc import Sequence

import numpy as np

from moo.search.objectives import nondominated
from moo.search.optimisers import Candidate
from policies.space import Policy, Space

NEIGHBOURS = 2
"""A bridge starts from one of so many members of the front on either side of its limit."""
MARGIN = 0.03
"""A policy is aimed up to this share below its limit, since a miss above it is worth nothing there."""
KNEE = 0.04
"""Above this share of the limit, the limited score is taken to change by a factor for each step of the genes."""
LEAST_STEP = 0.03


class Bridges:
    def __init__(self, space: Space, limits: Sequence[float], seed: int) -> None:
        self._space, self._limits = space, limits
        self._random = np.random.default_rng([seed, 3])
        self._candidates: list[Candidate] = []
        self._genes = np.empty((0, len(space.parameters)))
        self._values = np.empty((0, 2))

    def tell(self, candidates: Sequence[Candidate], values: np.ndarray) -> None:
        """`values` has a row for each candidate: the score that is limited, and the goal."""
        self._candidates += candidates
        self._genes = np.concatenate([self._genes, [each.genes for each in candidates]])
        self._values = np.concatenate([self._values, values])

    def ask(self, count: int) -> list[Candidate]:
        """Up to `count`, for limits that the front crosses, and mostly where its best policy falls farthest short."""
        if not self._candidates:
            return []
        front = nondominated(self._values)
        front = front[np.argsort(self._values[front, 0])]
        limited, goal = self._values[front].T
        if not (crossed := [limit for limit in self._limits if limited[0] <= limit < limited[-1]]):
            return []
        best = goal[np.searchsorted(limited, crossed, side="right") - 1]
        # Each against what is gained there already, so that a strict limit counts as much as a loose one.
        gaps = (best - np.interp(crossed, limited, goal)) / np.maximum(goal[0] - best, np.ptp(goal) / 10) + 1e-9
        limits = self._random.choice(crossed, min(count, len(crossed)), replace=False, p=gaps / gaps.sum())
        return [self._bridge(front, limit) for limit in limits.tolist()]

    def _bridge(self, front: np.ndarray, limit: float) -> Candidate:
        """The next member of the front may be of quite another kind, and a blend with it worse than both."""
        limited = self._values[:, 0]
        beyond = int(np.searchsorted(limited[front], limit, side="right"))
        start = self._random.choice(front[max(beyond - NEIGHBOURS, 0) : beyond + NEIGHBOURS])
        across = np.flatnonzero((limited > limit) != (limited[start] > limit))

        def shares(ends: np.ndarray, aimed: float) -> np.ndarray:
            bent = [np.arcsinh(each / (KNEE * limit)) for each in (limited[start], aimed, limited[ends])]
            return np.asarray((bent[1] - bent[0]) / (bent[2] - bent[0]))

        distances = np.linalg.norm(self._genes[across] - self._genes[start], axis=1)
        end = across[np.argmin(distances * np.maximum(shares(across, limit), 0.1) ** 0.5)]
        aimed = self._random.uniform(max((1 - MARGIN) * limit, limited[[start, end]].min()), limit)
        share = np.clip(shares(end, aimed), LEAST_STEP, 1 - LEAST_STEP)
        genes = ((1 - share) * self._genes[start] + share * self._genes[end]).tolist()
        # Rules cannot be blended, so they are those of the front's member.
        parameters = {**self._candidates[start].policy.parameters, **self._space.from_unit(genes).parameters}
        return Candidate(Policy(self._space.family, parameters), genes)
