"""Checks a policy's parameters, and adds a user's own families to any study."""

import keyword
import math
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

from moo.contract import Period, Scored, Scores, Site, Study, StudyEntry, Trace
from moo.errors import EcofrontError, InputError, unknown_name
from moo.views import View
from policies.families import ADDED, CompiledRule, OwnFamily
from policies.space import Choice, Parameter, Policy, Space


def checked_value(name: str, parameter: Parameter | Choice, value: Any) -> Any:
    if isinstance(parameter, Choice):
        if value not in parameter.options:
            raise InputError(f"policy.{name}: {unknown_name('option', str(value), parameter.options)}")
        return value
    number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    if not number or not parameter.least <= value <= parameter.most or (parameter.whole and value != int(value)):
        kind = "a whole number" if parameter.whole else "a number"
        raise InputError(f"policy.{name}={value} must be {kind} from {parameter.least:g} to {parameter.most:,.0f}.")
    return int(value) if parameter.whole else float(value)


def checked_policy(policy: Policy, spaces: Mapping[str, Space]) -> Policy:
    """`policy` with its defaults filled in."""
    if policy.family not in spaces:
        raise InputError(unknown_name("policy family", policy.family, spaces))
    known = {parameter.name: parameter for parameter in spaces[policy.family].parameters}
    for name in policy.parameters:
        if name not in known:
            raise InputError(f"policy.{name}: {unknown_name(f'{policy.family} parameter', str(name), known)}")
    values = {
        name: checked_value(name, each, policy.parameters.get(name, each.default)) for name, each in known.items()
    }
    return Policy(policy.family, values)


Result = TypeVar("Result")

RUNS_AS, OWN_RULE = "runs_as", "own_rule"
"""Keys of a policy's `site`: the built-in policy that it stands for, or that only its user's code can run it."""
RULE_COST = 4
"""Against a timeout, whose replay skips the ticks at which nothing can change."""


def add_family(
    studies: Mapping[str, StudyEntry],
    study: str,
    name: str,
    parameters: Sequence[Parameter | Choice],
    function: Callable[..., Any],
    based_on: str | None,
) -> None:
    """Adds a user's family. One of the same name is replaced, as when a notebook's cell runs again."""
    if study not in studies:
        raise InputError(unknown_name("study", study, studies))
    built_in = studies[study].families
    if not _is_name(name) or name in (*built_in, "bound"):
        raise InputError(f"a new family cannot be named {name!r}.", fix="Take letters, digits and _, and a free name.")
    if based_on is None and not studies[study].compile_rule:
        able = " or ".join(each for each in studies if studies[each].compile_rule)
        raise InputError(f"only the {able} study runs a rule, so a {study} family needs based_on.")
    if based_on not in (None, *built_in):
        raise InputError(f"based_on: {unknown_name('family', str(based_on), built_in)}")
    names = [parameter.name for parameter in parameters]
    if not names or len(set(names)) < len(names):
        raise InputError(f"the family {name} needs one parameter or more, each with a name of its own.")
    for parameter in parameters:
        _check_parameter(parameter, is_rule=based_on is None)
    cost = RULE_COST if based_on is None else built_in[based_on].cost
    space = Space(name, tuple(parameters), starts=({},), cost=cost)
    ADDED.setdefault(study, {})[name] = OwnFamily(space, function, based_on)


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)) and not keyword.iskeyword(name)


def _check_parameter(parameter: Parameter | Choice, is_rule: bool) -> None:
    name = parameter.name
    if not _is_name(name) or name == "family":
        raise InputError(f"a parameter cannot be named {name!r}.")
    checked_value(name, parameter, parameter.default)
    if isinstance(parameter, Choice):
        if is_rule:
            raise InputError(f"{name} is a Choice, and a rule reads numbers only.", fix="Use a whole Parameter.")
    elif not parameter.least <= parameter.low <= parameter.high <= parameter.most:
        ends = ", ".join(f"{end}={getattr(parameter, end):g}" for end in ("least", "low", "high", "most"))
        raise InputError(f"{name} needs least <= low <= high <= most, but has {ends}.")
    elif parameter.knee is not None and not 0 < parameter.knee < math.inf:
        raise InputError(f"the knee of {name} must be above 0.")


class WithOwnFamilies:
    """A study that also knows a user's families. What does not concern a policy is passed on to the study."""

    def __init__(
        self,
        study: Study,
        families: Mapping[str, OwnFamily],
        entry: StudyEntry,
        rules: dict[str, CompiledRule] | None = None,
    ) -> None:
        self._study, self.own_families, self._entry = study, families, entry
        self._rules = {} if rules is None else rules
        self._compiling = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        # Unpickling looks for special methods before `_study` is there.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._study, name)

    def spaces(self) -> Mapping[str, Space]:
        """A user's family starts with as many evaluations as any that it is likely to be compared with."""
        built_in = self._study.spaces()
        effort = max(built_in[name].effort for name in self._study.default_families)
        # By name, so that the order in which a notebook's cells ran does not change the search.
        own = {name: replace(self.own_families[name].space, effort=effort) for name in sorted(self.own_families)}
        return {**built_in, **own}

    def check(self, policy: Policy) -> Policy:
        if policy.family not in self.own_families:
            return self._study.check(policy)
        checked = checked_policy(policy, {policy.family: self.own_families[policy.family].space})
        self._runnable(checked)
        return checked

    def score(self, policies: Sequence[Policy], period: Period) -> list[Scores]:
        return [self._ask(lambda each: self._study.score([each], period)[0], policy) for policy in policies]

    def score_between(self, policy: Policy, edges_s: Sequence[int]) -> list[Scores]:
        return self._ask(lambda each: self._study.score_between(each, edges_s), policy)

    def trace(self, policy: Policy, period: Period = "whole", *, tables: bool = True) -> Trace:
        return self._ask(lambda each: self._study.trace(each, period, tables=tables), policy)

    def views(self, policy: Policy, period: Period) -> Sequence[View]:
        return self._ask(lambda each: self._study.views(each, period), policy)

    def views_within(self, policy: Policy, period: Period, weeks_chars: int) -> Sequence[View]:
        return self._ask(lambda each: self._study.views_within(each, period, weeks_chars), policy)

    def stresses(self) -> Mapping[str, Callable[[], Any]]:
        def variant(stressed: Callable[[], Study]) -> WithOwnFamilies:
            return WithOwnFamilies(stressed(), self.own_families, self._entry, self._rules)

        return {name: partial(variant, stressed) for name, stressed in self._study.stresses().items()}

    def sample(self) -> "WithOwnFamilies | None":
        sample = self._study.sample()
        return WithOwnFamilies(sample, self.own_families, self._entry, self._rules) if sample else None

    def findings(self, rows: Sequence[Scored], suggested: Mapping[str, Scored]) -> list[str]:
        def known(row: Scored) -> Scored:
            return replace(row, policy=self._runnable(row.policy))

        return self._study.findings(list(map(known, rows)), {name: known(row) for name, row in suggested.items()})

    def describe(self, policy: Policy) -> list[str]:
        if policy.family not in self.own_families:
            return self._study.describe(policy)
        values = ", ".join(f"{name}={value}" for name, value in policy.parameters.items())
        if self.own_families[policy.family].based_on is None:
            return [f"{policy.family}: {values}", "It is a rule of your own, so only your code can replay it."]
        return [*self._study.describe(self._runnable(policy)), f"It is your own family {policy.family}, with {values}."]

    def site(self, policy: Policy) -> Site:
        if policy.family not in self.own_families:
            return self._study.site(policy)
        runnable = self._runnable(policy)
        if self.own_families[policy.family].based_on is None:
            return self._study.site(runnable).model_copy(update={OWN_RULE: True})
        return self._study.site(runnable).running_as(runnable)

    def _ask(self, question: Callable[[Policy], Result], policy: Policy) -> Result:
        answer = question(self._runnable(policy))
        if policy.family in self._rules:
            self._rules[policy.family].raise_fault()
        return answer

    def _runnable(self, policy: Policy) -> Policy:
        own = self.own_families.get(policy.family)
        if own is None:
            return policy
        if own.based_on is None:
            return self._rule(own).policy(policy.parameters)
        try:
            given = own.function(SimpleNamespace(**policy.parameters))
            values = {name: value.item() if hasattr(value, "item") else value for name, value in given.items()}
            return self._study.check(Policy(own.based_on, values))
        except Exception as error:
            cause = str(error) if isinstance(error, EcofrontError) else repr(error)
            raise InputError(
                f"the family {policy.family} gives no {own.based_on} policy for {dict(policy.parameters)}: {cause}"
            ) from error

    def _rule(self, own: OwnFamily) -> CompiledRule:
        assert self._entry.compile_rule, "add_family takes a rule only where it can be compiled"
        with self._compiling:
            if own.space.family not in self._rules:
                self._rules[own.space.family] = self._entry.compile_rule(own)
            return self._rules[own.space.family]
