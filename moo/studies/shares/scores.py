"""The scores of a replay, and the tables that `simulate` writes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from moo.contract import Columns, Score, Scores, shared_amounts, shared_scores
from moo.impact.wear import Use, Wear, wear
from moo.inputs.records import Floats
from moo.studies.shares.keys import limit_of
from moo.studies.shares.replay import Outcome
from policies.shares.spaces import NO_LIMIT
from policies.units import YEAR_S

TAIL = 0.1
ROUNDING = 1e-9
LEAST_WORK_SHARE = 1e-9
"""A floor that keeps the carbon of a core-hour finite where no work is done."""

SCORES = (
    Score("qos", "", "share of demanded work that is not done"),
    *shared_scores(),
    Score("limit_kg", "kg", "carbon that the limit allows"),
    Score("worst_loss", "", "share of work lost by the hardest-hit tenant"),
    Score("tail_loss", "", "share of work lost by the hardest-hit tenth"),
    Score("unfairness", "", "1 minus Jain's index of work done"),
    Score("missed_share", "", "share of requests past their latency target"),
    Score("kg_per_core_h", "kg/core-h", "carbon per unit of work"),
)
JOB_SCORES = (
    Score("added_wait_s", "s", "mean wait that is added to a job"),
    Score("tail_wait_s", "s", "that wait for the hardest-hit tenth"),
    Score("over_limit", "", "excess of carbon over the limit"),
    Score("kept_limit_kg", "kg", "the limit, or the carbon where that exceeds it"),
)
"""The further scores where whole jobs are held."""


class Totals(NamedTuple):
    """Each tenant's work, in core-steps."""

    demand: Floats
    undone: Floats
    missed: Floats
    served: Floats

    @property
    def losses(self) -> Floats:
        """The share of its work that each tenant loses, for those that demanded anything."""
        return self.undone[self.demand > 0] / self.demand[self.demand > 0]


def covered(outcome: Outcome, from_s: int, to_s: int) -> Floats:
    """The share of each period that lies in the stretch."""
    edges_s = outcome.segment.model.calendar.edges_s[outcome.segment.first : outcome.segment.end + 1]
    return np.diff(np.clip(edges_s, from_s, to_s)) / np.diff(edges_s)


def totals(outcome: Outcome, shares: Floats) -> Totals:
    tables = (outcome.demand, outcome.books.undone, outcome.books.missed, outcome.books.served)
    return Totals(*(np.einsum("p,pt->t", shares, table) for table in tables))


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else 0.0


def _tail(values: Floats) -> float:
    """The mean of the largest tenth."""
    return float(np.sort(values)[::-1][: math.ceil(TAIL * len(values))].mean()) if len(values) else 0.0


def fairness(losses: Floats) -> Scores:
    if not losses.any():
        return {"worst_loss": 0.0, "tail_loss": 0.0, "unfairness": 0.0}
    done = 1 - losses
    # Jain's index is undefined where no one is served, which must not pass for fair.
    jain = _ratio(done.sum() ** 2, len(done) * (done**2).sum())
    return {
        "worst_loss": float(losses.max()),
        "tail_loss": _tail(losses),
        "unfairness": max(1 - jain, 0.0),
    }


def _wear(outcome: Outcome, shares: Floats) -> Wear:
    """The wear of all nodes, each taken to be used like the mean one."""
    model = outcome.segment.model
    one = wear(Use(*(np.array([(each * shares).sum() / model.machine.nodes]) for each in outcome.node_use)), model.wear)
    return Wear(*(model.machine.nodes * each for each in one))


def over_limit(outcome: Outcome, shares: Floats) -> float:
    """The excess over a mass in each period, or over any other limit in all. A fixed limit counts for no_limit too."""
    segment, limit_g = outcome.segment, outcome.limit_g
    if segment.fixed_work_g is not None:
        limit_g = (segment.model.baseload_g + segment.fixed_work_g)[segment.periods]
    excess_g = (1000 * outcome.amounts[1] - limit_g) * shares
    if segment.keys.limit is not None and limit_of(segment.keys.limit).in_kg:
        excess_g = np.maximum(excess_g, 0)
    share = _ratio(excess_g.sum(), (limit_g * shares).sum())
    return share if share > ROUNDING else 0.0


def _job_scores(outcome: Outcome, shares: Floats, kept_limit_kg: float) -> Scores:
    if outcome.start_s is None:
        return {}
    jobs, wait_s = (np.einsum("p,pt->t", shares, table) for table in outcome.waits)
    return {
        "added_wait_s": _ratio(wait_s.sum(), jobs.sum()),
        "tail_wait_s": _tail(wait_s[jobs > 0] / jobs[jobs > 0]),
        "over_limit": over_limit(outcome, shares),
        "kept_limit_kg": kept_limit_kg,
    }


def scores_of(outcome: Outcome, from_s: int, to_s: int, yearly: bool = False) -> Scores:
    """The scores of a stretch of time. Amounts are scaled to the whole cluster."""
    model, shares = outcome.segment.model, covered(outcome, from_s, to_s)
    each, (kwh, kg, money) = totals(outcome, shares), (outcome.amounts * shares).sum(axis=1).tolist()
    work_core_h = max(each.served.sum(), LEAST_WORK_SHARE * each.demand.sum()) * model.calendar.step_h
    # Without a limit, the least that would have held.
    limit_kg = kg if outcome.policy.family == NO_LIMIT else float((outcome.limit_g * shares).sum()) / 1000
    scale = (YEAR_S / max(to_s - from_s, 1) if yearly else 1) / outcome.segment.part
    return {
        "qos": _ratio(each.undone.sum(), each.demand.sum()),
        **shared_amounts(kwh * scale, kg * scale, money * scale, *(each * scale for each in _wear(outcome, shares))),
        "limit_kg": limit_kg * scale,
        **fairness(each.losses),
        "missed_share": min(_ratio(each.missed.sum(), each.demand[model.tenants.interactive].sum()), 1.0),
        "kg_per_core_h": _ratio(kg, work_core_h),
        **_job_scores(outcome, shares, max(limit_kg, kg) * scale),
    }


CHUNK_ROWS = 500_000


def _starts_s(outcome: Outcome) -> np.ndarray:
    return outcome.segment.model.calendar.edges_s[outcome.segment.first :]


def _limited(outcome: Outcome, grams: np.ndarray) -> np.ndarray:
    return np.full_like(grams, np.inf) if outcome.policy.family == NO_LIMIT else grams / 1000


def tenant_rows(outcome: Outcome) -> Iterator[Columns]:
    """A row for each tenant and period. `served` is of the period's own demand, whenever it was done."""
    model, demand = outcome.segment.model, outcome.demand
    names, (periods, tenants) = np.array(model.tenants.names), np.nonzero(model.enrolled[outcome.segment.periods])
    figures = {
        "weight": outcome.weight,
        "share_kg": _limited(outcome, outcome.share_g),
        "carbon_kg": outcome.carbon_g / 1000,
        "demand": demand * model.calendar.step_h,
        "served": (demand - outcome.books.undone) * model.calendar.step_h,
    }
    for first in range(0, len(periods), CHUNK_ROWS):
        rows, columns = periods[first : first + CHUNK_ROWS], tenants[first : first + CHUNK_ROWS]
        keys = {"tenant": names[columns], "period": _starts_s(outcome)[rows]}
        yield keys | {name: table[rows, columns] for name, table in figures.items()}


def period_rows(outcome: Outcome) -> Iterator[Columns]:
    count, model = len(outcome.baseload_g), outcome.segment.model
    yield {
        "period": _starts_s(outcome)[:count],
        "end": _starts_s(outcome)[1 : count + 1],
        "limit_kg": _limited(outcome, outcome.limit_g),
        "baseload_kg": outcome.baseload_g / 1000,
        "carbon_kg": outcome.amounts[1],
        "unlimited_kg": (model.baseload_g + model.free_work_g)[outcome.segment.periods] / 1000,
    }
