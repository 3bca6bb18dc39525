"""The shares study, as the harness sees it."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from moo.contract import PERIODS, Baseline, Bound, Period, ReplayCache, Score, Scored, Scores, Study, Trace, Waits
from moo.errors import InputError
from moo.formatting import duration, number
from moo.impact.waits import grouped_waits
from moo.notes import Notes
from moo.studies.shares import explain
from moo.studies.shares.charts import views
from moo.studies.shares.keys import Settings, limit_of
from moo.studies.shares.policy import SharesSite, baselines, check_policy, spaces, tenant_lines
from moo.studies.shares.prepare import (
    Prepared,
    cohorts,
    least_kg,
    least_share,
    prepare,
    refuse_below_baseload,
    segments,
    tuned_limit,
)
from moo.studies.shares.replay import HINDSIGHT, Outcome, Segment, stress_cases
from moo.studies.shares.scores import JOB_SCORES, SCORES, period_rows, scores_of, tenant_rows
from moo.views import View
from policies.shares.spaces import WORK
from policies.shares.weights import History
from policies.space import Policy, Space

OBJECTIVES = ("qos", "energy_kwh", "carbon_kg", "money", "wear_money", "worst_loss", "tail_loss", "missed_share")
JOB_OBJECTIVES = ("qos", "carbon_kg", "money", "wear_money", "added_wait_s", "tail_wait_s", "over_limit")


class SharesStudy(Study):
    name = "shares"
    scores: Sequence[Score] = SCORES
    # Unlike an index of evenness, it cannot be improved by taking work from anyone.
    service_score = "tail_loss"
    waste_score = "carbon_kg"

    @classmethod
    def open(cls, inputs: Sequence[Path], settings: Settings, say: Callable[[str], None]) -> "SharesStudy":
        notes = Notes()
        return cls(prepare(inputs, settings, notes, say), settings, notes, say)

    def __init__(
        self, prepared: Prepared, settings: Settings, notes: Notes, say: Callable[[str], None] = lambda _: None
    ) -> None:
        self.prepared, self.keys, self.notes = prepared, settings.shares, notes
        self.model, window = prepared.model, prepared.window
        self.span, self.currency = window.span, prepared.currency
        self.figures = explain.figures(prepared, settings)
        held_out = cohorts(self.model, window.cut) if window.repeated else None
        self.segments = segments(self.model, self.keys, window.cut, held_out)
        self._check_limit(self.segments["whole"], 0, "")
        self.tuned_limit = tuned_limit(self.segments["train"]) if self.keys.limit is None else None
        # Never the emissions themselves: the surest way to cut those is to give shares to tenants who cannot use them.
        self.goal_score = "limit_kg" if self.tuned_limit else "qos"
        objectives: Sequence[str] = OBJECTIVES
        if self.model.jobs is not None:
            # No job is dropped, so a limit costs waiting, and holds that end in time can exceed it.
            self.scores, objectives, self.service_score = (*SCORES, *JOB_SCORES), JOB_OBJECTIVES, "added_wait_s"
            self.goal_score = "kept_limit_kg" if self.tuned_limit else "over_limit"
        self.default_objectives = tuple(dict.fromkeys([*objectives, self.goal_score]))
        self.default_families = tuple(self.spaces())
        explain.note_model(prepared, settings, held_out, notes)
        self._say, self._last = say, ReplayCache[Outcome]()

    def _check_limit(self, segment: Segment, first: int, where: str) -> None:
        if self.keys.limit is not None:
            limit = limit_of(self.keys.limit)
            least = least_kg(self.model) if limit.in_kg else least_share(segment.model, first, segment.end)
            refuse_below_baseload(self.keys.limit, limit, least, where)

    def check_split(self) -> None:
        cut, calendar = self.prepared.window.cut, self.model.calendar
        if not cut:
            raise InputError(
                f"the window holds only one period of {duration(calendar.period_s)}, so nothing can be held out.",
                fix="Give a longer window or a shorter shares.period, or run one policy with: ecofront simulate",
            )
        sides = [(self.segments["train"], 0, "train"), (self.segments["test"], cut, "test")]
        for segment, first, name in sorted(sides, key=lambda side: -least_share(side[0].model, side[1], side[0].end)):
            if not segment.model.period_demand[first : segment.end].any():
                raise InputError(f"no tenant uses anything in the {name} period.", fix="Change split, start or end.")
            self._check_limit(segment, first, f" in the {name} period")

    def spaces(self) -> Mapping[str, Space]:
        return spaces(self.model.tenants, self.tuned_limit)

    def baselines(self) -> Sequence[Baseline]:
        return baselines(self.model.tenants, self.tuned_limit)

    def on_equal_terms(self, baseline: Scored, policy: Policy) -> Baseline | None:
        given, work_kg = baseline.policy.parameters, policy.parameters.get(WORK.name)
        if work_kg is None or work_kg == given.get(WORK.name):
            return None
        adapted = Policy(baseline.policy.family, {**given, WORK.name: work_kg})
        return Baseline(f"{baseline.name}, {number(float(work_kg))} kg for work", adapted)

    def check(self, policy: Policy) -> Policy:
        return check_policy(policy, self.model.tenants, self.tuned_limit, self.notes)

    def outcome(self, policy: Policy, period: Period) -> Outcome:
        """A policy's replay."""
        segment = self.segments[period]
        # The outcome holds its segment, so no other can come to have that id.
        return self._last.get((id(segment), repr(policy)), lambda: segment.run(policy, self._say))

    def _stretch_s(self, period: Period) -> tuple[int, int]:
        span = self.span
        return span.cut_s if period == "test" else span.start_s, span.cut_s if period == "train" else span.end_s

    def score(self, policies: Sequence[Policy], period: Period) -> list[Scores]:
        return [scores_of(self.outcome(each, period), *self._stretch_s(period), period != "whole") for each in policies]

    def score_between(self, policy: Policy, edges_s: Sequence[int]) -> list[Scores]:
        def side(from_s: int, to_s: int) -> Period:
            return "train" if to_s <= self.span.cut_s else "test" if from_s >= self.span.cut_s else "whole"

        return [scores_of(self.outcome(policy, side(*stretch)), *stretch) for stretch in pairwise(edges_s)]

    def bounds(self) -> Sequence[Bound]:
        limit = {WORK.name: self.tuned_limit.default} if self.tuned_limit else {}
        return [
            Bound(
                f"{name}, hindsight",
                f"{name} with the paper's Shapley weights: each period's own demand, known beforehand",
                *(self.score([Policy(family, {"weights": HINDSIGHT, **limit})], period)[0] for period in PERIODS),
            )
            for family, name in (("footprint_fair", "footprint-fair"), ("rate_fair", "rate-fair"))
        ]

    def stresses(self) -> Mapping[str, Callable[[], Study]]:
        def variant(change: Callable[[Segment], Segment]) -> Study:
            study = copy(self)
            study.segments = {period: change(segment) for period, segment in self.segments.items()}
            study._last = ReplayCache[Outcome]()
            return study

        return {name: partial(variant, change) for name, change in stress_cases(self.model).items()}

    def trace(self, policy: Policy, period: Period = "whole", *, tables: bool = True) -> Trace:
        outcome = self.outcome(policy, period)
        rows = {"tenants": partial(tenant_rows, outcome), "periods": partial(period_rows, outcome)}
        return Trace(self.score([policy], period)[0], rows if tables else {})

    def views(self, policy: Policy, period: Period) -> Sequence[View]:
        return views(self.outcome(policy, period), *self._stretch_s(period))

    def waits(self, policy: Policy) -> Waits | None:
        usage, model = self.prepared.usage, self.model
        if model.jobs is None or usage.log is None:
            return None
        own, waits_s = self.outcome(policy, "whole").added_waits_s()
        if not len(added_s := np.round(waits_s).astype(np.int64)):
            return None
        [overall] = grouped_waits(added_s, np.zeros_like(added_s), ["all jobs"])
        tenants = grouped_waits(added_s, model.jobs.tenant[own], model.tenants.names)
        worst = own.start + int(added_s.argmax())
        due_s = model.calendar.start_s + int(model.jobs.arrival_s[worst])
        groups = {usage.kind: sorted(tenants, key=lambda group: -group.mean_s)}
        return Waits(overall, str(usage.log.jobs.id[model.jobs.row[worst]]), due_s, groups)

    def findings(self, rows: Sequence[Scored], suggested: Mapping[str, Scored]) -> list[str]:
        if self.model.jobs is None:
            found = explain.findings(rows, suggested, self.score)
        else:
            work_g, baseload_g = self.model.free_work_g.sum(), self.model.baseload_g.sum()
            found = explain.job_findings(rows, suggested, self.keys, work_g / (work_g + baseload_g or 1))
        timeout, suffices = explain.timeout_alone(self.prepared, self.keys)
        return [timeout, *found] if suffices else [*found, *filter(None, [timeout])]

    def describe(self, policy: Policy) -> list[str]:
        all_fixed = not np.isnan(self.model.tenants.fixed_weight).any()
        return explain.describe(policy, self.keys, all_fixed, self.model.jobs is not None)

    def site(self, policy: Policy) -> SharesSite:
        return self._site

    @cached_property
    def _site(self) -> SharesSite:
        model, fixed_g = self.model, self.segments["whole"].fixed_work_g
        limit = None if self.keys.limit is None else limit_of(self.keys.limit)
        present = np.flatnonzero(model.enrolled[-1])
        return SharesSite(
            kind=self.prepared.usage.kind,
            origin_s=model.calendar.start_s,
            period_s=model.calendar.period_s,
            limit_kg=limit.amount if limit and limit.in_kg else None,
            work_kg=None if fixed_g is None else fixed_g.sum() / model.calendar.lengths.sum() / 1000,
            cores=model.machine.cores,
            baseload_w=model.mean_baseload_w,
            core_w=model.machine.core_w,
            mean_g_per_kwh=model.carbon_g_per_kwh.mean(),
            tenants=tenant_lines(model.tenants.take(present), History(*(each[-1, present] for each in model.history))),
            whole_jobs=model.jobs is not None,
            aware=[model.tenants.names[column] for column in present if model.tenants.aware[column]],
            usage=None if self.prepared.paths is None else list(map(str, self.prepared.paths)),
        )

    def summary(self) -> explain.SharesSummary:
        return explain.summary(self.prepared, self.keys, self.notes)
