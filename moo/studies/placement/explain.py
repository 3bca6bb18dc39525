"""Policies, fronts and the study's inputs in words."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from moo.contract import Assumption, Period, Scored, Scores, Summary
from moo.formatting import counted, duration, fine_percent, number, value_range
from moo.notes import Notes
from moo.settings import study_settings
from moo.span import stamp
from moo.studies.placement.keys import Settings
from moo.studies.placement.prepare import Model
from moo.studies.placement.queue import LearntQueue
from policies.placement.spaces import BUDGET
from policies.placement.tables import settings_of
from policies.space import Policy

RULES = {
    "hpc_only": ["Every task at home"],
    "serverless_only": ["Every task that can be a function is one", "Each phase goes to the cleanest region."],
    "carbon_opt": ["Least carbon at any cost", "Time and money count for nothing."],
    "time_opt": ["Least time at any cost", "Carbon and money count for nothing."],
    "mashup": [
        "Mashup: home or one region, whichever is faster",
        "It takes hpc_only's nodes and the region that is cleanest on average. It neither pre-warms nor pipelines.",
    ],
}
NOTICEABLE = 0.005
"""A score within this share of another is the same."""


def describe(policy: Policy) -> list[str]:
    given = settings_of(policy)
    nodes = counted(given.nodes, "home node")
    asks = f"It asks for {nodes}, unless no task runs there." if given.nodes else "Each plan chooses its home nodes."
    if policy.family in RULES:
        return [*RULES[policy.family], asks, *([] if given.keeps_budget else ["It ignores the budget."])]
    time, carbon, money = given.shares
    budget, keeps = "", "It keeps the budget."
    if given.budget_share is not None:
        budget = f"; budget {given.budget_share:.0%}"
        keeps = f"A run's cloud charges stay within {given.budget_share:.0%} of what it costs as functions alone."
    return [
        f"Carbon {carbon:.0%}, time {time:.0%}, money {money:.0%}" + (f"; {nodes}" if given.nodes else "") + budget,
        asks,
        f"It pre-warms the functions among the longest {given.prewarm:.0%} of each phase after the first.",
        f"It plans again when the queue wait is {given.replan_queue:.0%} over its forecast, or an intensity is "
        f"{given.replan_carbon:.0%} off.",
        keeps,
    ]


def _change(before: float, after: float, what: str) -> str:
    share = after / before - 1 if before else float(after > 0)
    return (
        f"the same {what}" if abs(share) < NOTICEABLE else f"{abs(share):.0%} {'more' if share > 0 else 'less'} {what}"
    )


def _against(own: Scores, other: Scores) -> str:
    carbon, time = ((other[score], own[score]) for score in ("footprint_kg", "qos"))
    return f"emits {_change(*carbon, 'carbon')} and takes {_change(*time, 'time')}"


def findings(rows: Sequence[Scored], suggested: Mapping[str, Scored], currency: str) -> list[str]:
    named, tuned = {row.name: row for row in rows if row.name}, [row for row in rows if row.kind == "tuned"]
    row, home = suggested.get("balanced", named["50/50"]), named["hpc_only"]
    whole, (before, after) = row.whole, (number(each.whole["total_money"]) for each in (home, row))
    if row.id == home.id:
        first = f"Run all at home ({home.id}): no use of the cloud is reliably both faster and cleaner."
    else:
        called = f"policy {row.id}" if row.kind == "tuned" else f'the fixed rule "{row.name}" ({row.id})'
        cost = f"the same {after} {currency}" if before == after else f"{after} {currency} instead of {before}"
        first = f"Against running all at home, {called} {_against(whole, home.whole)}, and a run costs {cost}."
    said = [
        first,
        f"A run takes {duration(whole['qos'])} and emits {number(whole['footprint_kg'])} kg, counting the making of "
        f"the hardware. {_in_the_cloud(whole, currency)}",
    ]
    if row.kind == "tuned":
        said.append(_against_the_paper(row, named["50/50"], currency))
    elif suggested and row.id != home.id:
        said.append("No tuned policy was reliably both faster and cleaner than this rule.")
    return [*said, *_what_money_buys(tuned, home, currency), *_without_a_budget(row, named)]


def _in_the_cloud(scores: Scores, currency: str) -> str:
    if not scores["offloaded_share"]:
        return "No task runs in the cloud."
    share, charges = fine_percent(scores["offloaded_share"]), number(scores["cloud_money"])
    return f"{share} of its tasks run in the cloud, for {charges} {currency}."


def _against_the_paper(row: Scored, even: Scored, currency: str) -> str:
    own, other = (number(each.test["cloud_money"]) for each in (row, even))
    charges = "the same cloud charges" if own == other else f"cloud charges of {own} {currency} instead of {other}"
    return (
        f"Against weighing carbon and time equally ({even.id}), on dates that it was not tuned on, it "
        f"{_against(row.test, even.test)}, for {charges}."
    )


def _what_money_buys(tuned: Sequence[Scored], home: Scored, currency: str) -> list[str]:
    """Where the budget was searched: the cleanest policy on train for up to a quarter, a half and all of the most."""
    if not any(BUDGET.name in row.policy.parameters for row in tuned):
        return []

    def cleanest(most: float) -> Scored:
        affordable = (row for row in (home, *tuned) if row.train["cloud_money"] <= most)
        return min(affordable, key=lambda row: (row.train["footprint_kg"], row.train["cloud_money"]))

    def bought(row: Scored) -> str:
        carbon = _change(home.whole["footprint_kg"], row.whole["footprint_kg"], "carbon")
        return f"{carbon} for {number(row.whole['cloud_money'])} {currency} ({row.id})"

    most = cleanest(math.inf).train["cloud_money"]
    steps = [home]
    for row in (cleanest(share * most) for share in (0.25, 0.5, 1)):
        if row.train["cloud_money"] and row.whole["footprint_kg"] < (1 - NOTICEABLE) * steps[-1].whole["footprint_kg"]:
            steps.append(row)
    if len(steps) == 1:
        return ["No budget for the cloud buys noticeably less carbon."]
    return [f"What money buys in the cloud, for each run: {'; '.join(map(bought, steps[1:]))}."]


def _without_a_budget(row: Scored, named: Mapping[str, Scored]) -> list[str]:
    cleanest, fastest = named["carbon_opt"], named["time_opt"]
    carbon = _change(row.whole["footprint_kg"], cleanest.whole["footprint_kg"], "carbon")
    time = _change(row.whole["qos"], fastest.whole["qos"], "time")
    gains = [
        *([f"for carbon alone ({cleanest.id}) emits {carbon}"] if "less" in carbon else []),
        *([f"for speed alone ({fastest.id}) takes {time}"] if "less" in time else []),
    ]
    return [f"With no limit on spending, planning {', and planning '.join(gains)} than {row.id}."] if gains else []


REGION_FIGURES = {
    "speed": "times the traced speed",
    "cold_start_s": "s for a cold start",
    "bandwidth_gbps": "Gbit/s between sites",
    "storage_mb_s": "MB/s to a function's files",
}


class PlacementSummary(Summary):
    """What a placement study read, and how well it foresees the queue and the grids."""

    tasks: int
    phases: int
    core_hours: float
    workflows: list[dict[str, Any]]
    sites: list[str]
    currency: str
    queue: dict[str, float] | None
    forecasts: list[dict[str, Any]]


def summary(model: Model, notes: Notes) -> PlacementSummary:
    workflows: list[dict[str, Any]] = [
        {"name": table.name, **table.summary()}
        | {"serverless_money": each.problem.serverless_money, "budget": each.budget if each.budget < math.inf else None}
        for table, each in zip(model.tables, model.simulators, strict=True)
    ]
    tasks, core_hours = (sum(each[name] for each in workflows) for name in ("tasks", "core_hours"))
    phases, queue = max(table.phases for table in model.tables), model.queue
    return {
        "format": "+".join(sorted({table.format for table in model.tables})),
        "tasks": tasks,
        "phases": phases,
        "core_hours": core_hours,
        "skipped": dict(sum((Counter(table.skipped) for table in model.tables), Counter())),
        "workflows": workflows,
        "sites": model.sites.names,
        "currency": model.sites.currency,
        "queue": queue.hold_out._asdict() if isinstance(queue, LearntQueue) else None,
        "forecasts": [each._asdict() for each in model.grids.accuracy],
        "read": f"{counted(len(workflows), 'workflow')}: {counted(tasks, 'task')}, {core_hours:,.1f} core-hours.",
        "facts": [list(fact) for fact in _facts(model, workflows)],
        "assumptions": list(notes.assumptions),
        "warnings": list(notes.warnings),
    }


def _facts(model: Model, workflows: list[dict[str, Any]]) -> Iterable[tuple[str, str]]:
    span, counts = model.span, {part: len(each) for part, each in model.submissions.items()}
    for each in workflows:
        phases = counted(each["phases"], "inferred phase" if each["phases_inferred"] else "phase")
        size = f"{counted(each['tasks'], 'task')} in {phases}, {each['core_hours']:,.1f} core-hours"
        yield "Workflow", f"{each['name']} ({each['format']}): {size}"
        yield from (("Skipped", f"{count:,} {reason}") for reason, count in each["skipped"].items())
    yield "Sites", ", ".join(model.sites.names)
    yield "Window", f"{stamp(span.start_s, span.timezone)} to {stamp(span.end_s, span.timezone)} ({span.timezone})"
    shown = stamp(int(model.shown.times_s[0]), span.timezone)
    yield "Submissions", f"{counts['train']} to train on and {counts['test']} to test; the one shown is at {shown}"
    yield from (("Accuracy", sentence) for sentence in accuracy_sentences(model))


def scored_sentence(model: Model, period: Period) -> str:
    shown = stamp(int(model.shown.times_s[0]), model.span.timezone)
    if (count := sum(map(len, model.submissions_in(period)))) == 1:
        return f"The scores are those of the one submission at {shown} (placement.submit)."
    return (
        f"The scores are means over {count:,} submission times, while tasks.csv and the charts follow the one at "
        f"{shown}. placement.submit=TIME scores one alone."
    )


def accuracy_sentences(model: Model) -> list[str]:
    said, accuracy = [], model.grids.accuracy
    if isinstance(model.queue, LearntQueue):
        own = model.queue.hold_out
        said.append(
            f"On {own.test_jobs:,} held-out jobs the queue's regression is off by {duration(own.rmse_s)} (root mean "
            f"square; R² {own.r2:.2f}) and {duration(own.mae_s)} (mean absolute). A constant is off by "
            f"{duration(own.constant_rmse_s)} and {duration(own.constant_mae_s)}."
        )
    if accuracy:
        errors = np.mean([(each.error, each.seasonal_error) for each in accuracy], axis=0)
        said.append(
            f"In the test period the {model.settings.placement.forecast} forecast is off by {errors[0]:.1f} g/kWh "
            f"over 48 hours, as a mean of {counted(len(accuracy), 'site')}. The seasonal-naive one is off by "
            f"{errors[1]:.1f}."
        )
    return said


def _range(values: Collection[float]) -> str:
    return value_range(min(values), max(values), "{:.4g}".format)


def figures(model: Model) -> list[Assumption]:
    settings, sites, usual = model.settings, model.sites, study_settings(Settings, study="placement")
    keys, listed = settings.placement, []
    if not model.budget.is_open:
        budgets = [each.budget for each in model.simulators]
        budget = f"{_range(budgets)} {sites.currency} a run" if max(budgets) < math.inf else "no budget"
        listed.append(Assumption("placement.budget", budget, assumed=False))
    listed += [
        Assumption("cluster.idle_w", f"{sites.idle_w:g} W idle", sites.idle_w == usual.cluster.idle_w),
        Assumption("cluster.busy_w", f"{sites.busy_w:g} W busy", sites.busy_w == usual.cluster.busy_w),
        Assumption(
            "grid.carbon",
            f"{_range(model.grids.actual[0])} g/kWh at home",
            settings.grid.carbon == usual.grid.carbon and settings.sites["home"].carbon is None,
        ),
    ]
    if not isinstance(model.queue, LearntQueue):
        is_usual = (keys.queue_s, keys.queue_node_s) == (usual.placement.queue_s, usual.placement.queue_node_s)
        listed.append(
            Assumption("placement.queue_s", f"{keys.queue_s:g} s and {keys.queue_node_s:g} s a node", is_usual)
        )
    for name, unit in REGION_FIGURES.items():
        if values := [getattr(site, name) for site in sites.regions]:
            is_usual = getattr(usual.sites["default"], name) in values
            listed.append(Assumption(f"sites.default.{name}", f"{_range(values)} {unit}", is_usual))
    return listed
