"""The placement study, as the harness sees it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import Field

from moo import contract
from moo.contract import Baseline, Period, ReplayCache, Scored, Scores, Study, Trace
from moo.errors import InputError
from moo.families import checked_policy
from moo.inputs.sites import Site
from moo.notes import Notes
from moo.search.halving import worth_sampling
from moo.studies.placement import explain
from moo.studies.placement.charts import views
from moo.studies.placement.keys import Settings
from moo.studies.placement.prepare import Model
from moo.studies.placement.queue import Submissions, spread_over
from moo.studies.placement.scores import SCORES, mean_scores, run_rows, runs_of, task_rows
from moo.views import View
from policies.jit import Table
from policies.placement.spaces import BUDGET, PAPER_WEIGHTINGS, RIVALS, SPACES, weighted_space
from policies.placement.tables import FAMILY_SETTINGS, PlannerSettings, settings_of
from policies.space import Policy, Space

BUDGET_ROOM = 1.2
"""A tuned budget is cut to so many times the mean charges, since some runs cost more than others."""
REMEMBERED = 5000
"""The runs of so many policies are kept, since a front's rows are scored again in many stretches."""
SAMPLED_SUBMISSIONS = 4


class PlacementSite(contract.Site):
    """What a policy was tuned on. A policy file that is written by hand may leave it out."""

    workflows: list[str] | None = None
    """The paths of the workflows, and an empty list for the generated example."""
    sites: list[str] = Field(default_factory=list)


class PlacementStudy(Study):
    name = "placement"
    scores = SCORES
    default_objectives = ("qos", "footprint_kg", "money", "energy_kwh", "carbon_kg", "wear_money")
    default_families = ("weighted",)
    goal_score = waste_score = "footprint_kg"
    per_run = True

    def __init__(self, model: Model, notes: Notes, say: Callable[[str], None] = lambda _: None) -> None:
        self.model, self.notes, self.span, self.currency = model, notes, model.span, model.sites.currency
        self.figures = explain.figures(model)
        self._replays = ReplayCache[Table](REMEMBERED)
        # Compiles now, while there is someone to tell.
        model.simulators[0].replay(self.planner_settings(Policy("hpc_only")), model.shown, say)

    @classmethod
    def open(cls, inputs: Sequence[Path], settings: Settings, say: Callable[[str], None]) -> "PlacementStudy":
        notes = Notes()
        return cls(Model.read(inputs, settings, notes, say), notes, say)

    def spaces(self) -> Mapping[str, Space]:
        nodes = max(each.problem.useful_nodes for each in self.model.simulators)
        return {"weighted": weighted_space(nodes, with_budget=self.model.budget.is_open)}

    def baselines(self) -> Sequence[Baseline]:
        return [
            *(Baseline(family, Policy(family), self._ignored_by(family)) for family in RIVALS),
            *(Baseline(name, Policy("weighted", weights)) for name, weights in PAPER_WEIGHTINGS.items()),
        ]

    def _ignored_by(self, family: str) -> str:
        is_bound = FAMILY_SETTINGS[family].keeps_budget or math.isinf(self.model.budget.value)
        return "" if is_bound else "the budget"

    def check(self, policy: Policy) -> Policy:
        policy, nodes = checked_policy(policy, SPACES), self.model.sites.nodes
        if policy.parameters["nodes"] > nodes:
            fix = "Ask for fewer, or set cluster.nodes."
            raise InputError(f"policy.nodes={policy.parameters['nodes']}, but home has {nodes:,}.", fix=fix)
        if weights := PAPER_WEIGHTINGS.get(policy.family):
            policy = checked_policy(Policy("weighted", {**weights, **policy.parameters}), SPACES)
        if self.model.budget.is_open:
            return policy
        parameters = dict(policy.parameters)
        if parameters.pop(BUDGET.name, BUDGET.default) != BUDGET.default:
            self.notes.assume(f"placement.budget is given, so it holds in place of policy.{BUDGET.name}.")
        return Policy(policy.family, parameters)

    def simpler(self, space: Space, policy: Policy, train: Scores) -> Iterator[Policy]:
        """With a budget just above what it spends. A search has no cause to lower one that does not bind."""
        serverless_money = fmean(each.problem.serverless_money for each in self.model.simulators)
        if BUDGET.name in policy.parameters and serverless_money:
            share = math.ceil(100 * BUDGET_ROOM * train["cloud_money"] / serverless_money) / 100
            if BUDGET_ROOM * share < float(policy.parameters[BUDGET.name]):
                yield Policy(policy.family, {**policy.parameters, BUDGET.name: share})

    def sample(self) -> "PlacementStudy | None":
        model = self.model
        is_small = len(model.submissions["train"]) < 3 * SAMPLED_SUBMISSIONS or model.simulators[0].runs_are_alike
        if is_small or not worth_sampling(model.settings.evaluations):
            return None
        few = spread_over("train", self.span.start_s, self.span.cut_s, SAMPLED_SUBMISSIONS)
        return PlacementStudy(replace(model, submissions=model.submissions | {"train": few}), Notes())

    def planner_settings(self, policy: Policy) -> PlannerSettings:
        return settings_of(self.check(policy))

    def score(self, policies: Sequence[Policy], period: Period) -> list[Scores]:
        return [mean_scores(self._runs_in(policy, period), self.model.settings.wear) for policy in policies]

    def score_between(self, policy: Policy, edges_s: Sequence[int]) -> list[Scores]:
        wanted: dict[Period, bool] = {"train": edges_s[0] < self.span.cut_s, "test": edges_s[-1] > self.span.cut_s}
        runs = np.concatenate([self._runs_in(policy, part) for part in wanted if wanted[part]])
        return [
            mean_scores(runs[(from_s <= runs["submit"]) & (runs["submit"] < to_s)], self.model.settings.wear)
            for from_s, to_s in pairwise(edges_s)
        ]

    def _runs_in(self, policy: Policy, period: Period) -> Table:
        return np.concatenate(self._parts(self.planner_settings(policy), period))

    def _parts(self, planner_settings: PlannerSettings, period: Period) -> list[Table]:
        return [self._replayed(planner_settings, times) for times in self.model.submissions_in(period)]

    def _replayed(self, planner_settings: PlannerSettings, times: Submissions) -> Table:
        """The runs, by workflow and submission."""

        def replay() -> Table:
            simulators = self.model.simulators
            return np.concatenate([runs_of(each, times, each.replay(planner_settings, times)) for each in simulators])

        return self._replays.get((planner_settings, times), replay)

    def stresses(self) -> Mapping[str, Callable[[], "PlacementStudy"]]:
        changes: dict[str, Callable[[Site], Site]] = {
            "links half as fast": lambda site: replace(site, bandwidth_gbps=site.bandwidth_gbps / 2),
            "cold starts five times as long": lambda site: replace(site, cold_start_s=site.cold_start_s * 5),
            "functions a fifth slower": lambda site: replace(site, speed=site.speed * 0.8),
        }
        return {
            "queue waits twice the expected": partial(self._varied, lambda site: site, 2.0),
            **{name: partial(self._varied, change, 1.0) for name, change in changes.items()},
        }

    def _varied(self, change: Callable[[Site], Site], queue_factor: float) -> "PlacementStudy":
        sites = self.model.sites
        changed = replace(sites, all=(sites.home, *map(change, sites.regions)))
        return PlacementStudy(self.model.on(changed, queue_factor), Notes())

    def trace(self, policy: Policy, period: Period = "whole", *, tables: bool = True) -> Trace:
        self.notes.assume(explain.scored_sentence(self.model, period))
        return Trace(self.score([policy], period)[0], self._tables(policy, period) if tables else {})

    def _tables(self, policy: Policy, period: Period) -> dict[str, Callable[[], Any]]:
        planner_settings = self.planner_settings(policy)
        return {
            "tasks": partial(task_rows, self.model, planner_settings),
            "runs": lambda: run_rows(self.model, self._parts(planner_settings, period)),
        }

    def views(self, policy: Policy, period: Period) -> Sequence[View]:
        return views(self.model, self.planner_settings(policy), self.planner_settings(self.baselines()[0].policy))

    def findings(self, rows: Sequence[Scored], suggested: Mapping[str, Scored]) -> list[str]:
        return explain.findings(rows, suggested, self.currency)

    def describe(self, policy: Policy) -> list[str]:
        return explain.describe(self.check(policy))

    def site(self, policy: Policy) -> PlacementSite:
        return PlacementSite(workflows=[str(path.resolve()) for path in self.model.paths], sites=self.model.sites.names)

    def summary(self) -> explain.PlacementSummary:
        return explain.summary(self.model, self.notes)
