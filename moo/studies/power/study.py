"""The power study, as the harness sees it."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from moo.contract import (
    Assumption,
    Baseline,
    Bound,
    Period,
    ReplayCache,
    Score,
    Scored,
    Scores,
    Span,
    Study,
    Trace,
    Waits,
)
from moo.errors import InputError
from moo.formatting import counted
from moo.impact.wear import check_wear
from moo.inputs.cluster import resolve_cluster
from moo.inputs.example import example_log
from moo.inputs.records import Cluster, Ints, JobLog, Outage
from moo.inputs.series import resolve_grid
from moo.notes import Notes
from moo.results.uncertainty import all_stretch_edges_s
from moo.span import stamp
from moo.studies.power import describe, families, realism, speed
from moo.studies.power.charts import JobTimes, dashboard, total_charts
from moo.studies.power.describe import Load, queue_peaks
from moo.studies.power.explain import PowerSummary, figures, summarise
from moo.studies.power.families import TODAY
from moo.studies.power.inputs import SortedInputs, sort_inputs
from moo.studies.power.keys import Settings
from moo.studies.power.machine import Guards, Machine
from moo.studies.power.measuring import Measurements, measure
from moo.studies.power.pacer import SPEED_SCORES, Pacer
from moo.studies.power.prepare import (
    compile_while_reading,
    note_exempt_nodes,
    note_other_cluster,
    note_unused_nodes,
    outages_on,
    prepare,
    runnable,
    todays_cluster,
)
from moo.studies.power.realism import Inputs, stress_cases
from moo.studies.power.replay import ALWAYS_ON, Accounts, Outcome
from moo.studies.power.sample import sampled
from moo.studies.power.scores import SCORES, Scorer, combined, use_in, with_foresight
from moo.studies.power.signals import signals
from moo.studies.power.site import PowerSite, SiteSpeed
from moo.studies.power.steps import unlike_published
from moo.studies.power.trace import History, trace_tables
from moo.studies.power.waits import Owners, added_waits, owners_wanted
from moo.studies.power.window import Window, resolve_window
from moo.views import MOST_WEEKS_CHARS, View
from policies.power.observation import NEVER_S
from policies.power.speed_spaces import FAMILIES as SPEED_FAMILIES
from policies.power.speed_spaces import FIXED, idle_part
from policies.space import Policy, Space
from policies.units import YEAR_S

USUAL_WAITS_S = (5, 10, 15, 20, 30, 45, 60, 120)
TOTAL_STEPS = 60
PIECES = 48
"""A large cluster's trace takes a gigabyte, so only this part of it is held at a time."""
FEWEST_JOBS = 10
MANY_JOBS = 500_000
"""Preparing so many takes long enough to be announced."""


class SiteData(NamedTuple):
    """A site's inputs as read. The clusters and the settings hold what was measured."""

    given: SortedInputs
    log: JobLog
    cluster: Cluster
    today: Cluster | None
    """The cluster that the log ran on, if that is another."""
    settings: Settings
    measured: Measurements
    notes: Notes


def read_site(inputs: Sequence[Path], settings: Settings, say: Callable[[str], None]) -> SiteData:
    notes = Notes()
    check_wear(settings.wear)
    given = sort_inputs(inputs, settings, notes)
    settings = given.settings
    if inputs:
        say("Reading the log.")
        log = given.read_log(notes, say, owners_wanted(settings, speed.accounts_wanted(settings)))
    else:
        notes.assume("No log was given, so this is a generated example (workload.days, .load, .seed).")
        log = example_log(settings.workload, settings.cluster)
        log = replace(log, timezone=settings.timezone or log.timezone)
    cluster = resolve_cluster(log, settings, notes)
    today = todays_cluster(log, cluster, settings)
    measured = measure(log, today or cluster, given, notes)
    cluster, today = measured.applied(cluster, settings.cluster), today and measured.applied(today, settings.cluster)
    return SiteData(given, log, cluster, today, measured.applied_to_keys(settings), measured, notes)


class PowerStudy(Study):
    name = "power"
    scores: Sequence[Score] = SCORES
    default_objectives: Sequence[str] = ("qos", "energy_kwh", "carbon_kg", "money", "wear_money", "wait_mean_s")
    default_families: Sequence[str] = ("timeout", "fuzzy", "reserve", "rules")
    service_score = "wait_mean_s"
    static_family = "timeout"
    waste_score = "idle_kwh"
    figures: Sequence[Assumption]
    span: Span
    measured: Mapping[str, Any] = MappingProxyType({})
    """The figures that were fitted to the site's data."""

    @classmethod
    def open(cls, inputs: Sequence[Path], settings: Settings, say: Callable[[str], None]) -> "PowerStudy":
        compile_while_reading(inputs, settings)
        site = read_site(inputs, settings, say)
        note_exempt_nodes(site.cluster, site.settings, site.notes)
        study = cls(site.log, site.cluster, site.settings, site.notes, say, None, site.today, site.given.events)
        study.take_measured(site.measured)
        return study

    def __init__(
        self,
        log: JobLog,
        cluster: Cluster,
        settings: Settings,
        notes: Notes,
        say: Callable[[str], None] = lambda _: None,
        like: "PowerStudy | None" = None,
        logged_on: Cluster | None = None,
        events: Sequence[Path] = (),
    ) -> None:
        """A study `like` another takes its window, outages and grid, and says nothing about its log.

        Where the log was `logged_on` another cluster, waits and savings are against that one, with every node on.
        """
        self.cluster, self.settings, self.notes = cluster, settings, notes
        self.today: PowerStudy | None = None
        is_variant = like is not None
        self.jobs_by_account: speed.JobsByAccount = (
            like.jobs_by_account if like else speed.jobs_by_account(log, settings)
        )
        self.owners = Owners.of(log) if settings.waits_by and not is_variant else None
        if logged_on:
            log = runnable(log, cluster, settings, notes)
            self.today = like = PowerStudy(log, logged_on, settings, notes, say, like and like.today, events=events)
            log = like.started_log()
        if len(log.jobs) >= MANY_JOBS:
            say(f"Preparing the replay of {len(log.jobs):,} jobs.")
        known = outages_on(cluster, like.cluster, like.outages) if like else None
        moved_in = self.today.span if self.today and settings.scheduler == "logged" else None
        self.log, outages, replay = prepare(log, cluster, settings, notes, say, known, moved_in, events)
        self.outages: Sequence[Outage] = outages
        always_on = replay.run(ALWAYS_ON, Accounts.between([]))
        last_end_s = replay.origin_s + always_on.end_s
        self.window: Window = (
            like.window if like else resolve_window(self.log.jobs, last_end_s, settings, log.timezone, notes)
        )
        self.span = span = self.window.span
        grid = like.scorer.grid if like else resolve_grid(settings, span.start_s, span.end_s, log.timezone, notes)
        self.currency, self.figures = grid.currency, figures(settings, replay.machine, grid)
        replay = replace(replay, signals=signals(replay.origin_s, last_end_s, log.timezone, grid))
        if "speed" in settings.levers:
            self._take_speed_lever(pacer := speed.pacer_of(replay, self.log, self.jobs_by_account, settings))
            replay = replace(replay, pacer=pacer)
        self.replay = replay
        today_s = self.log.jobs.start_s[replay.rows] - replay.origin_s if moved_in else None
        starts_s = (always_on.start_s, replay.release_s) if today_s is None else (today_s, today_s)
        self.scorer: Scorer = Scorer(replay, grid, settings.wear, *starts_s)

        self.start_s, self.cut_s, self.end_s = (t - replay.origin_s for t in (span.start_s, span.cut_s, span.end_s))
        last_edge_s = NEVER_S if self.window.open_ended else self.end_s
        self.linger_s = 0 if self.window.open_ended else self.end_s
        self.accounts = Accounts.between([self.start_s, self.cut_s, last_edge_s], grid, replay.origin_s)
        self.jobs_in = {
            "train": self.scorer.due(self.start_s, self.cut_s),
            "test": self.scorer.due(self.cut_s, last_edge_s + 1),
            "whole": self.scorer.due(self.start_s, last_edge_s + 1),
        }
        self.train_jobs = int(np.searchsorted(replay.release_s, self.cut_s))
        self._last = ReplayCache[Outcome]()
        self._summary = None if is_variant else self._examine()

    def take_measured(self, measured: Measurements) -> None:
        self.measured = measured.summary()
        self.figures = [
            replace(each, measured=True) if each.key == "grid.fixed_kw" and measured.gives_fixed_load else each
            for each in self.figures
        ]

    def _take_speed_lever(self, pacer: Pacer) -> None:
        self.scores, self.figures = (*SCORES, *SPEED_SCORES), [*self.figures, *speed.figures(pacer, self.settings)]
        self.default_objectives, self.default_families = speed.OBJECTIVES, SPEED_FAMILIES
        self.service_score, self.static_family, self.waste_score = "slowdown", FIXED, "energy_kwh"
        for warning in filter(None, map(unlike_published, dict.fromkeys(pacer.steps.values()))):
            self.notes.warn(warning)

    def started_log(self) -> JobLog:
        """The log with the starts that its jobs have here, with every node on, and the cores that they really had."""
        start_s = self.replay.in_log_order(self.scorer.always_on_start_s) + self.replay.origin_s
        logged = self.replay.scheduler == "logged"
        cores = self.replay.in_log_order(self.replay.seating.cores) if logged else self.log.jobs.cores
        return replace(self.log, jobs=replace(self.log.jobs, start_s=start_s, cores=cores))

    def _examine(self) -> PowerSummary:
        """Notes what is amiss in the log, and returns its summary."""
        if self.today:
            note_other_cluster(self.cluster, self.today.cluster, self.notes)
        else:
            keys = self.settings.cluster
            size_stated = bool(keys.file or keys.nodes or self.log.header_nodes or self.log.header_cores)
            realism.check_coverage(self.log.jobs, self.replay.machine, self.outages, self.span, self.notes)
            realism.check_load(self.replay, self.span, self.notes, size_stated)
            note_unused_nodes(self.log, self.settings, self.notes)
        always_on = self.run(ALWAYS_ON, named=True)
        use = use_in(always_on, self._blocks(always_on, "whole"))
        log = replace(self.log, host_sets=()) if self.today else self.log
        summary = summarise(log, self.replay.machine, self.span, use, self.scorer.grid.pue, self.notes)
        if self.today and summary["utilisation"] > 1:
            self.notes.withhold(
                f"The jobs need {summary['utilisation']:.0%} of this cluster's cores, so its queue would grow without "
                "end. Give it more nodes."
            )
        return summary

    def summary(self) -> PowerSummary:
        assert self._summary is not None, "A study that is like another does not examine its log."
        summary, notes = self._summary.copy(), self.notes
        summary["assumptions"], summary["warnings"] = list(notes.assumptions), list(notes.warnings)
        summary["withheld"] = list(notes.withheld)
        summary["measured"] = dict(self.measured)
        return summary

    def spaces(self) -> Mapping[str, Space]:
        settings, grid, pacer = self.settings, self.scorer.grid, self.replay.pacer
        idle = families.spaces(self.replay.machine, grid, settings.fuzzy_terms, settings.timeouts_by_partition)
        return (idle if "idle" in settings.levers else {}) | (speed.spaces(pacer, grid, settings) if pacer else {})

    def baselines(self) -> Sequence[Baseline]:
        idle = families.baselines(self.cluster)[: None if "idle" in self.settings.levers else 1]
        slowed = speed.baselines(self.replay.pacer) if self.replay.pacer else []
        return [*([TODAY] if self.today else []), *idle, *slowed]

    def ignores(self, train: Scores) -> str:
        return "the machine's capacity" if speed.cannot_absorb(train) else ""

    def traded_scores(self) -> Sequence[str]:
        return (*super().traded_scores(), *(["carbon_kg"] if self.replay.pacer else []))

    def usual_limits(self) -> Sequence[float]:
        return speed.USUAL_SLOWDOWNS if self.replay.pacer else USUAL_WAITS_S

    def bounds(self) -> Sequence[Bound]:
        # Foresight bounds what idle nodes waste, which is the lesser part of what slowing saves.
        if self.replay.pacer:
            return []
        until_s = self.end_s + self.scorer.grid.peak_interval_s
        accounts = Accounts.between(self.accounts.edges_s, self.scorer.grid, self.replay.origin_s, until_s)
        outcome = with_foresight(self.run(ALWAYS_ON, accounts, lists_gaps=True), self.replay)
        periods: tuple[Period, ...] = ("train", "test", "whole")
        train, test, whole = (self.scores_of(outcome, period) for period in periods)
        return [Bound("foresight", "perfect foresight, with no added wait", train, test, whole)]

    def stresses(self) -> Mapping[str, Callable[[], Study]]:
        def variant(inputs: Callable[[], Inputs]) -> Study:
            log, cluster, settings = inputs()
            if log is self.log and not (self.today or self.replay.pacer):
                return self._with_other_boots(cluster, settings)
            logged_on = self.today.cluster if self.today else None
            return PowerStudy(log, cluster, settings, Notes(), like=self, logged_on=logged_on)

        # Where every replay schedules again, one more of them would show only noise.
        cases = stress_cases(self.log, self.cluster, self.settings) if self.replay.scheduler == "logged" else {}
        for name, share in speed.BOUND_BY.items() if self.replay.pacer else ():
            cases[name] = partial(speed.with_compute_share, self.log, self.cluster, self.settings, share)
        return {name: partial(variant, inputs) for name, inputs in cases.items()}

    def _with_other_boots(self, cluster: Cluster, settings: Settings) -> "PowerStudy":
        """Jobs keep their seats however nodes boot, so the log need not be prepared again."""
        other, machine = copy(self), Machine.of(cluster, self.replay.timing.start_delay_s)
        other.cluster, other.settings, other._last = cluster, settings, ReplayCache[Outcome]()
        other.replay = replace(self.replay, machine=machine, failed_boots=settings.cluster.failed_boots)
        other.scorer = replace(self.scorer, replay=other.replay)
        return other

    def sample(self) -> Study | None:
        return sampled(self)

    def score_between(self, policy: Policy, edges_s: Sequence[int]) -> list[Scores]:
        return self._between(policy, edges_s, with_waits=True)

    def amounts_between(self, policy: Policy, edges_s: Sequence[int]) -> list[Scores]:
        return self._between(policy, edges_s, with_waits=False)

    def _between(self, policy: Policy, edges_s: Sequence[int], with_waits: bool) -> list[Scores]:
        if today := self._today_for(policy):
            return today._between(ALWAYS_ON, edges_s, with_waits)
        edges = [edge_s - self.replay.origin_s for edge_s in edges_s]
        # The last stretch of the window takes what `score` gives it: late work, or the policy's own last end.
        at_end = edges[-1] == self.end_s
        if at_end and self.window.open_ended:
            edges[-1] = NEVER_S
        # Stretches of the train period alone learn nothing of what comes after it.
        ending = {"stop_s": self.cut_s, "linger_s": self.cut_s} if edges[-1] == self.cut_s else {}
        if edges == self._by_stretch.edges_s.tolist():
            outcome = self._whole_replay(policy)
        else:
            outcome = self.run(policy, Accounts.between(edges, self.scorer.grid, self.replay.origin_s), **ending)
        # A month that the cut divides is billed in two parts, as train and test are.
        scores, first_test = [], edges.index(self.cut_s) + 1 if self.cut_s in edges else 1
        for block, (from_s, to_s) in enumerate(pairwise(edges), start=1):
            last = at_end and to_s == edges[-1]
            waits: Scores = {}
            if with_waits:
                jobs = self.scorer.due(from_s, to_s + last)
                waits = self.scorer.waits(outcome, jobs) | self.scorer.slowing(outcome, jobs, range(block, block + 1))
            late_after_s = self.end_s if last and not self.window.open_ended else None
            billed = range(1, first_test) if block < first_test else range(first_test, len(edges))
            scores.append(combined(waits, self.scorer.amounts(outcome, range(block, block + 1), late_after_s, billed)))
        return scores

    def check(self, policy: Policy) -> Policy:
        if policy.family in SPEED_FAMILIES:
            return speed.check_policy(policy, self.replay.pacer)
        return policy if self._today_for(policy) else families.check_policy(policy, self.replay.machine)

    def _today_for(self, policy: Policy) -> "PowerStudy | None":
        return self.today if policy == TODAY.policy else None

    def describe(self, policy: Policy) -> list[str]:
        if today := self._today_for(policy):
            return [f"today's {counted(len(today.cluster.hosts), 'node')}, always on"]
        kept_on = int(self.replay.guards.kept_on(policy, self.replay.machine).sum())
        told = families.as_told(idle_part(policy), self.replay.machine)
        first, *rest = describe.describe(told, kept_on, partial(self._load, policy))
        if self.replay.pacer and policy.family in SPEED_FAMILIES:
            first, *rest = speed.describe(policy, self.replay.pacer, first)
        if self.today:
            first += f", with {counted(len(self.cluster.hosts), 'node')} instead of {len(self.today.cluster.hosts):,}"
        return [first, *rest]

    def _load(self, policy: Policy) -> Load:
        """Where jobs keep their logged order and boot their own nodes, the queue is much the same under any policy."""
        replay = self.replay
        steady = replay.scheduler == "logged" and replay.on_demand and replay.guards == Guards()
        peaks = self._usual_queue if steady else self._queue_peaks(self._whole_replay(policy).start_s)
        return Load(int(replay.machine.pools["nodes"].max()), replay.timing.tick_s, *peaks)

    @cached_property
    def _usual_queue(self) -> tuple[int, float]:
        kinds = self.replay.machine.kinds
        latest_s = int((kinds["shutdown_s"] + kinds["boot_s"]).max()) + self.replay.timing.tick_s
        return self._queue_peaks(self.scorer.always_on_start_s + latest_s)

    def _queue_peaks(self, start_s: Ints) -> tuple[int, float]:
        jobs = self.replay.jobs
        home = self.replay.demand.shapes["home"][jobs["shape"]]
        peaks = [queue_peaks(jobs["eligible_s"][home == p], start_s[home == p]) for p in np.unique(home)]
        return max(queued for queued, _ in peaks), max(wait_s for _, wait_s in peaks)

    def check_split(self) -> None:
        train, test = (len(self.scorer.due_s[self.jobs_in[period]]) for period in ("train", "test"))
        if min(train, test) < FEWEST_JOBS or not self.start_s < self.cut_s < self.end_s:
            raise InputError(
                f"too few jobs to split: {train:,} before {stamp(self.span.cut_s, self.span.timezone)} and {test:,} "
                f"after it, and each side needs {FEWEST_JOBS}.",
                fix="Give a longer log or another split, or run one policy on all of it with: ecofront simulate",
            )

    def score(self, policies: Sequence[Policy], period: Period) -> list[Scores]:
        return [self._score(policy, period) for policy in policies]

    def _score(self, policy: Policy, period: Period) -> Scores:
        if today := self._today_for(policy):
            return today._score(ALWAYS_ON, period)
        return self.scores_of(self._train_replay(policy) if period == "train" else self._whole_replay(policy), period)

    def run(self, policy: Policy, accounts: Accounts | None = None, **options: Any) -> Outcome:
        # EECluster's wear is not linear in a node's use, so it needs each node's own.
        options = {"linger_s": self.linger_s, "named": self.settings.wear.model == "eecluster"} | options
        return self.replay.run(policy, accounts or self.accounts, **options)

    def _train_replay(self, policy: Policy) -> Outcome:
        return self.run(policy, stop_s=self.cut_s, linger_s=self.cut_s)

    def _whole_replay(self, policy: Policy) -> Outcome:
        return self._last.get(repr(policy), lambda: self.run(policy, self._by_stretch))

    @cached_property
    def _by_stretch(self) -> Accounts:
        """How a whole replay is booked, so that it serves the intervals too."""
        if not self.start_s < self.cut_s < self.end_s:
            return self.accounts
        edges_s = [edge_s - self.replay.origin_s for edge_s in all_stretch_edges_s(self.span)[:-1]]
        return Accounts.between([*edges_s, self.accounts.edges_s[-1]], self.scorer.grid, self.replay.origin_s)

    def _blocks(self, outcome: Outcome, period: Period) -> range:
        edges_s = outcome.accounts.edges_s
        first_test = 2 + int(np.searchsorted(edges_s[1:], self.cut_s))
        return range(first_test if period == "test" else 1, first_test if period == "train" else len(edges_s))

    def scores_of(self, outcome: Outcome, period: Period) -> Scores:
        scorer, late_after_s = self.scorer, None if self.window.open_ended else self.end_s
        jobs, blocks = self.jobs_in[period], self._blocks(outcome, period)
        waits = scorer.waits(outcome, jobs) | scorer.slowing(outcome, jobs, blocks)
        if period == "train":
            return combined(waits, scorer.amounts(outcome, blocks), YEAR_S / max(self.cut_s - self.start_s, 1))
        if period == "test":
            amounts = scorer.amounts(outcome, blocks, late_after_s)
            return combined(waits, amounts, YEAR_S / max(self.end_s - self.cut_s, 1))
        return combined(waits, scorer.amounts(outcome, blocks, late_after_s))

    def trace(self, policy: Policy, period: Period = "whole", *, tables: bool = True) -> Trace:
        if today := self._today_for(policy):
            return today.trace(ALWAYS_ON, period, tables=tables)
        if self.replay.scheduler != "logged" and policy != ALWAYS_ON:
            realism.warn_of_added_wait(self.replay, policy, "this policy", self.start_s, self.end_s, self.notes)
        stop_s = self.cut_s if period == "train" else NEVER_S
        outcome = self.run(policy, stop_s=stop_s, tracing=True) if tables else None
        traced = trace_tables(self.replay, outcome, self.scorer.due_s) if outcome else {}
        if speed.cannot_absorb(scores := self._score(policy, period)):
            self.notes.warn(speed.overload_sentence("this policy", scores))
        return Trace(scores, traced)

    def views(self, policy: Policy, period: Period) -> Sequence[View]:
        return self.views_within(policy, period, MOST_WEEKS_CHARS)

    def views_within(self, policy: Policy, period: Period, weeks_chars: int) -> Sequence[View]:
        if today := self._today_for(policy):
            return today.views_within(ALWAYS_ON, period, weeks_chars)
        replay, origin_s = self.replay, self.replay.origin_s
        from_s = self.cut_s if period == "test" else self.start_s
        to_s = max(self.cut_s if period == "train" else self.end_s, from_s + 1)
        edges_s = np.unique(np.linspace(from_s, to_s, TOTAL_STEPS + 1).astype(np.int64))
        outcome, totals = self._running_totals(policy, edges_s)
        _, reference = (self.today or self)._running_totals(ALWAYS_ON, edges_s)
        if self.window.open_ended and period != "train":
            to_s = max(to_s, outcome.end_s)

        hosts, cores, zone = replay.machine.hosts, replay.machine.per_node("cores"), self.span.timezone
        history = History(hosts, cores, from_s + origin_s, to_s + origin_s, zone, self.start_s + origin_s, weeks_chars)
        stops_s = np.unique(np.linspace(0, to_s, PIECES + 1).astype(np.int64)[1:])
        for changes in replay.changes_until(policy, stops_s.tolist()):
            history.add(changes, origin_s)

        logged, start_s = replay.demand.jobs, outcome.start_s + origin_s
        jobs = JobTimes(
            logged.submit_s[replay.rows], start_s, start_s + replay.run_s_in(outcome), logged.cores[replay.rows]
        )
        added_s = (outcome.start_s - self.scorer.always_on_start_s)[self.jobs_in[period]]
        return dashboard(history, jobs, added_s, total_charts(edges_s + origin_s, totals, reference, self.currency))

    def _running_totals(self, policy: Policy, edges_s: Ints) -> tuple[Outcome, list[Scores]]:
        """The amounts from the first edge to each later one. The window's end takes late work, as scores do."""
        at_end, open_ended = edges_s[-1] == self.end_s, self.window.open_ended
        booked_s = [*edges_s[:-1], NEVER_S if at_end and open_ended else edges_s[-1]]
        outcome = self.run(policy, Accounts.between(booked_s, self.scorer.grid, self.replay.origin_s))
        totals = [self.scorer.amounts(outcome, range(1, stop)) for stop in range(2, len(edges_s))]
        late_after_s = self.end_s if at_end and not open_ended else None
        return outcome, [*totals, self.scorer.amounts(outcome, range(1, len(edges_s)), late_after_s)]

    def waits(self, policy: Policy) -> Waits | None:
        if self._today_for(policy):
            return None
        replay, due, before_s = self.replay, self.jobs_in["whole"], self.scorer.always_on_start_s
        outcome, jobs = self._whole_replay(policy), replay.demand.jobs.take(replay.rows[due])
        added_s = np.minimum(outcome.start_s[due], outcome.end_s) - before_s[due]
        due_s = before_s[due] + replay.origin_s
        return added_waits(jobs, due_s, added_s, self.log.partitions, self.owners, self.span.timezone)

    def findings(self, rows: Sequence[Scored], suggested: Mapping[str, Scored]) -> list[str]:
        if self.replay.scheduler != "logged" and "balanced" in suggested:
            row = suggested["balanced"]
            realism.warn_of_added_wait(self.replay, row.policy, row.id, self.start_s, self.end_s, self.notes)
        if overloaded := [row for row in rows if speed.cannot_absorb(row.train)]:
            row = min(overloaded, key=lambda row: row.train["slowdown"])
            self.notes.warn(f"{speed.overload_sentence(row.id, row.train)} No such policy is suggested.")
        for row in suggested.values():
            if speed.cannot_absorb(row.test):
                self.notes.warn(f"{speed.overload_sentence(row.id, row.test)} That shows on the test period only.")
        return []

    def site(self, policy: Policy) -> PowerSite:
        if today := self._today_for(policy):
            return today.site(ALWAYS_ON).running_as(ALWAYS_ON)
        machine = self.replay.machine
        kept_on = [machine.hosts[n] for n in np.flatnonzero(self.replay.guards.kept_on(policy, machine))]
        site = PowerSite.of(
            machine.classes,
            kept_on,
            self.cluster.real_names,
            self.settings,
            self.span.timezone,
            self.replay.timing.resume_rate,
        )
        if self.replay.pacer is None or policy.family not in SPEED_FAMILIES:
            return site
        return site.model_copy(update={"speed": SiteSpeed.of(self.replay.pacer.steps, self.settings.speed)})
