"""From settings and a warm start to the plan of a search, and what to say of how it went."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from moo.contract import Study, excess
from moo.errors import InputError, unknown_name
from moo.results.folder import load_run
from moo.results.run import Run, broken, check_lower_is_better, limit_amounts
from moo.search.plan import Outcome, Plan, Stall
from moo.settings import Settings
from policies.space import Choice, Policy, Space, as_parameters

USUAL_JOBS, USUAL_FAMILIES, USUAL_COST = 20_000, 4, 1200
"""By default a search of so many families, on so many jobs, may cost as much as so many evaluations of cost 1."""
MOST_EVALUATIONS = 1000


def earlier_run(settings: Settings) -> Run | None:
    if settings.warm_start is None:
        return None
    if not settings.warm_start.strip():
        raise InputError("warm_start is empty.", fix="Name a run folder, or leave the key out.")
    folder = Path(os.path.expanduser(settings.warm_start))  # noqa: PTH111 (pathlib raises on an unknown user)
    try:
        run = load_run(folder)
    except InputError as error:
        raise InputError(f"warm_start: {error}") from None
    if run.study != settings.study:
        raise InputError(f"warm_start: {folder} is a run of the {run.study} study, but study={settings.study}.")
    return run


def warm_policies(earlier: Run, spaces: Sequence[Space], study: Study) -> list[Policy]:
    """An earlier front, to be tried first. Those that no family beat lead, in case the budget is too small for all."""
    notes, span = study.notes, study.span
    by_family = {space.family: space for space in spaces}
    rows = sorted((row for row in earlier.rows if row.kind == "tuned"), key=lambda row: not row.overall)
    given = [row.policy for row in rows if row.policy.family in by_family]
    policies = [_fitted(policy, by_family[policy.family]) for policy in given]
    if not policies:
        notes.warn("The run in warm_start has no tuned policy of these families, so the search starts afresh.")
        return []
    moved = sum(old != study.check(new) for old, new in zip(given, policies, strict=True))
    notes.assume(
        f"The search starts from {len(policies)} of the {len(rows)} tuned policies in warm_start, scored again."
        + (f" {moved} of them had to be changed to fit what this search may try." if moved else "")
    )
    if earlier.span.cut_s > span.cut_s and earlier.span.start_s < span.end_s:
        notes.warn("The run in warm_start was tuned on part of this test period, so the test scores may flatter.")
    return policies


def _fitted(policy: Policy, space: Space) -> Policy:
    """`policy` within `space`, as clusters and tenants change: numbers are clipped, and new ones take their default."""
    usable = {
        each.name: value
        for each in space.parameters
        if (value := policy.parameters.get(each.name)) is not None
        and (value in each.options if isinstance(each, Choice) else isinstance(value, int | float))
    }
    usable = {name: usable[general] for name, general in space.special_cases.items() if general in usable} | usable
    parameters = dict(space.from_unit(space.to_unit(usable)).parameters)
    if space.grammar:
        rules = []
        for name, text in policy.parameters.items():
            try:
                rules += space.grammar.rules_in({name: text})
            except ValueError:
                continue  # It looks at an input that does not vary any more.
        parameters |= as_parameters(rules)
    return Policy(space.family, parameters)


def default_evaluations(spaces: Sequence[Space], jobs: int) -> int:
    """The effort of a search that replays so many `jobs` for each policy. More families and jobs may take longer."""
    mean_cost = sum(space.effort * space.cost for space in spaces) / sum(space.effort for space in spaces)
    affordable = USUAL_COST * (USUAL_JOBS / max(jobs, 1)) ** 0.25 / mean_cost
    return 10 * math.ceil(min(affordable, MOST_EVALUATIONS) * math.sqrt(len(spaces) / USUAL_FAMILIES) / 10)


def _among(space: Space, spaces: Mapping[str, Space], tuned: Sequence[str]) -> Space:
    """`space`, extending the nearest of the families that it contains which is `tuned`."""
    while space.extends and space.extends not in tuned:
        between = spaces[space.extends]
        space = replace(space, extends=between.extends, neutral={**space.neutral, **between.neutral})
    return space


def check_plan(study: Study, settings: Settings, sample: Study | None = None) -> Plan:
    """The plan of a search, which may work on a `sample`. Raises InputError for all that would stop its start."""

    spaces = study.spaces()
    families = _chosen("families", "tunable family", settings.families, study.default_families, spaces)
    names = [score.name for score in study.scores]
    for name in settings.limits:
        if name not in names:
            raise InputError(f"limits.{name}: {unknown_name('score', name, names)}")
    objectives = _chosen("objectives", "score", settings.objectives, study.default_objectives, names)
    check_lower_is_better([*objectives, *settings.limits], study.scores)
    study.check_split()
    tuned = [_among(space, spaces, families) for family, space in spaces.items() if family in families]
    earlier = earlier_run(settings)
    return Plan(
        spaces=tuned,
        objectives=objectives,
        algorithm=settings.algorithm,
        evaluations=settings.evaluations or default_evaluations(tuned, (sample or study).train_jobs),
        seeds=range(settings.seed, settings.seed + settings.restarts),
        baselines=[study.check(baseline.policy) for baseline in study.baselines()],
        limits=_limits(study, settings),
        warm=warm_policies(earlier, tuned, study) if earlier else (),
        stall=Stall(settings.stall_evaluations, settings.stall_gain) if settings.stall_evaluations else None,
        optuna_sampler=settings.optuna.sampler,
        aim=() if settings.objectives else study.traded_scores(),
        usual_limits=() if settings.objectives else study.usual_limits(),
    )


def _limits(study: Study, settings: Settings) -> dict[str, float]:
    """The limits as amounts. Only a percentage needs the first baseline's scores."""
    is_relative = any(isinstance(limit, str) for limit in settings.limits.values())
    reference = study.score([study.check(study.reference().policy)], "train")[0] if is_relative else {}
    return limit_amounts(settings.limits, reference, study.scores)


def _chosen(key: str, kind: str, given: list[str] | None, default: Sequence[str], known: Iterable[str]) -> list[str]:
    if given == []:
        raise InputError(f"{key} is empty.", fix=f"Choose from: {', '.join(known)}")
    for name in given or ():
        if name not in known:
            raise InputError(f"{key}: {unknown_name(kind, name, known)}")
    return list(dict.fromkeys(given or default))


def note_search(study: Study, plan: Plan, outcome: Outcome) -> None:
    for name in outcome.objectives.constant:
        study.notes.assume(f"{name} is the same for every policy tried, so it left the search.")
    for name, twin in outcome.objectives.proportional.items():
        study.notes.assume(f"{name} is proportional to {twin}, so it left the search.")
    if outcome.tried > len(outcome.found):
        study.notes.assume(
            f"The search tried its policies on a sample of the train period, and scored the {len(outcome.found):,} "
            "most promising on all of it. Only those are in the front."
        )
    cut_short = outcome.halted or any(trail.stalled for trail in outcome.trails)
    if outcome.tried < plan.evaluations and not cut_short:
        study.notes.assume(
            f"The search ran out of new policies after {outcome.tried:,} of {plan.evaluations:,} evaluations."
        )
    tried = {each.policy.family for each in outcome.found}
    for space in plan.spaces:
        if space.family not in tried and outcome.halted:
            study.notes.warn(f"No new {space.family} policy was tried before the search stopped.")
        elif space.family not in tried and outcome.tried == plan.evaluations:
            study.notes.warn(f"No new {space.family} policy was tried with evaluations={plan.evaluations}.")
    _note_limits(study, plan, outcome)


def _note_limits(study: Study, plan: Plan, outcome: Outcome) -> None:
    for space in plan.spaces:
        tried = [each.scores for each in (*outcome.baselines, *outcome.found) if each.policy.family == space.family]
        nearest = min(tried, key=lambda scores: excess(scores, plan.limits), default=None)
        if nearest and (words := broken(nearest, plan.limits)):
            study.notes.warn(f"No {space.family} policy that was tried keeps the limits. At the nearest, {words}.")


def why_stopped(plan: Plan, outcome: Outcome, time_limit_s: float | None, interrupted: bool) -> str:
    after = f"after {outcome.tried:,} of {plan.evaluations:,} evaluations"
    if interrupted:
        return f"The run was interrupted {after}: this is its front so far, thinned and unchecked."
    if outcome.halted:
        return f"The search reached its time limit of {time_limit_s:,g} s {after}."
    stalled = sum(trail.stalled for trail in outcome.trails)
    if not (plan.stall and stalled):
        return ""
    where = f" in {stalled} of {len(outcome.trails)} restarts" if len(outcome.trails) > 1 else ""
    return (
        f"The search stalled {after}: the last {plan.stall.evaluations:,}{where} added no more than "
        f"{100 * plan.stall.gain:g}% to the hypervolume."
    )
