"""The policies that a power study tunes, those that it compares them with, and the check of one that a person wrote."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from moo.contract import Baseline
from moo.errors import InputError, unknown_name
from moo.families import checked_value
from moo.inputs.records import Cluster, Grid, NodeClass
from moo.inputs.slurm import compress_hosts
from moo.studies.power.machine import Machine, nodes_named
from moo.studies.power.replay import ALWAYS_ON
from policies.power.spaces import SPACES, TERMS, fuzzy_space, reserve_space, rules_space, timeout_space
from policies.power.timeouts import LABELLED_FAMILIES, idle_s_of, own_timeouts_s
from policies.space import RULE_NAME, Policy, Space, as_parameters
from policies.units import HOUR_S

TODAY = Baseline("today", Policy("always_on", {"cluster": "today"}), ignores="the change of cluster")
"""The first baseline where a log is replayed on another cluster than its own."""
MOST_TUNED_POOLS = 6
TIMEOUTS_S = {f"{minutes}min": 60 * minutes for minutes in (1, 5, 15, 30)}
TIMEOUTS_S |= {f"{hours}h": HOUR_S * hours for hours in (1, 2, 4, 8, 24)}


def spaces(machine: Machine, grid: Grid, fuzzy_terms: int, by_partition: bool = True) -> dict[str, Space]:
    smaller_pools = np.argsort(-machine.pools["nodes"], kind="stable")[1:MOST_TUNED_POOLS]
    reserve = reserve_space(len(machine), [machine.pool_labels[pool][-1] for pool in smaller_pools])
    series = {"price": grid.price_per_kwh, "carbon": grid.carbon_g_per_kwh}
    rules = rules_space(reserve, [name for name, each in series.items() if np.ptp(each.values) == 0])
    timeout = timeout_space(len(machine), tuned_labels(machine.classes) if by_partition else ())
    return {space.family: space for space in (timeout, fuzzy_space(fuzzy_terms), reserve, rules)}


def tuned_labels(classes: Sequence[NodeClass]) -> list[str]:
    """The partitions that get a tuned timeout of their own; or the classes, where no partition sets nodes apart.

    Nodes count towards their smallest partition. The largest such partition takes the general timeout. No two of the
    others share a node, so each timeout holds on all the nodes that its label names.
    """
    named: dict[str, set[str]] = {}
    for each in classes:
        for label in (*each.partitions, each.name):
            named.setdefault(label, set()).update(each.hosts)
    homes = [min(each.partitions, key=lambda name: (len(named[name]), name), default=each.name) for each in classes]
    at_home: dict[str, set[str]] = {}
    for each, home in zip(classes, homes, strict=True):
        at_home.setdefault(home if len(set(homes)) > 1 else each.name, set()).update(each.hosts)
    general = at_home.pop(max(at_home, key=lambda label: (len(named[label]), len(at_home[label]))))
    labels, taken = [], set[str]()
    for label in sorted(at_home, key=lambda label: -len(at_home[label])):
        if taken.isdisjoint(named[label]) and not general <= taken | named[label]:
            labels.append(label)
            taken |= named[label]
    return labels[: MOST_TUNED_POOLS - 1]


def as_told(policy: Policy, machine: Machine) -> Policy:
    """`policy` for a description: pools go by their partitions, and a share that makes no node is none."""
    if policy.family not in ("reserve", "rules"):
        return policy
    pools_named = Counter(label for labels in machine.pool_labels for label in set(labels))
    known_as: dict[str, str] = {}
    for pool, labels in enumerate(machine.pool_labels):
        if own := [name for name in machine.classes_in(pool)[0].partitions if pools_named[name] == 1]:
            known_as |= {label: own[-1] for label in labels if pools_named[label] == 1}
    told = {}
    for name, value in policy.parameters.items():
        label, _, base = name.rpartition(".")
        told[f"{known_as[label]}.{base}" if label in known_as and base != "idle_s" else name] = value
    if told["ready_share"] * machine.pools["nodes"].max() < 0.5:
        told["ready_share"] = 0
    return Policy(policy.family, told)


def baselines(cluster: Cluster) -> list[Baseline]:
    def timeout(name: str, idle_s: int, **more: str | int) -> Baseline:
        return Baseline(name, Policy("timeout", {"idle_s": idle_s, "keep_on": 0, **more}))

    exempt = {"keep_hosts": compress_hosts(cluster.never_suspended)} if cluster.never_suspended else {}
    names = [each.name for each in cluster.classes]
    own_s = {f"{name}.idle_s": time_s for name, time_s in cluster.suspend_s_by_class if name in names}
    current = [] if cluster.suspend_s is None else [timeout("current", cluster.suspend_s, **exempt, **own_s)]
    sweep = [timeout(f"timeout_{name}", idle_s) for name, idle_s in TIMEOUTS_S.items()]
    return [Baseline("always_on", ALWAYS_ON), *current, *sweep]


def check_policy(policy: Policy, machine: Machine) -> Policy:
    space, given = _space_of(policy), {str(name): value for name, value in policy.parameters.items()}
    known, words = {parameter.name: parameter for parameter in space.parameters}, _words(space, given, machine)
    labels = [label for own in machine.pool_labels for label in own]
    values = {name: checked_value(name, parameter, parameter.default) for name, parameter in known.items()}
    for name, value in given.items():
        label, _, base = name.rpartition(".") if policy.family in LABELLED_FAMILIES else ("", "", name)
        if base not in known:
            raise InputError(f"policy.{name}: " + unknown_name(f"{policy.family} parameter", base, known))
        if label and base == "keep_on":
            raise InputError(f"policy.{name}: keep_on is for the whole cluster.", fix="Name nodes with guards.keep_on.")
        if label and label not in labels:
            raise InputError(f"policy.{name}: " + unknown_name("partition or node class", label, labels))
        values[name] = checked_value(name, known[base], value)
    check_not_hidden([name for name in values if not name.endswith(".idle_s")], machine)
    _check_timeouts_hold(Policy(policy.family, values), machine)
    if values.get("keep_on", 0) > len(machine):
        raise InputError(f"policy.keep_on={values['keep_on']} is more than the cluster's {len(machine):,} nodes.")
    return Policy(policy.family, values | words)


def _space_of(policy: Policy) -> Space:
    if policy.family not in SPACES:
        raise InputError(unknown_name("policy family", policy.family, SPACES))
    space = SPACES[policy.family]
    if policy.family != "fuzzy":
        return space
    terms = next(parameter for parameter in space.parameters if parameter.name == "terms")
    return fuzzy_space(int(checked_value("terms", terms, policy.parameters.get("terms", TERMS))))


def _words(space: Space, given: dict[str, Any], machine: Machine) -> dict[str, str]:
    """Takes the parameters that are text out of `given`."""
    if space.family == "timeout" and (hosts := given.pop("keep_hosts", None)):
        nodes_named("policy.keep_hosts", str(hosts), machine)
        return {"keep_hosts": str(hosts)}
    if space.grammar is None:
        return {}
    texts = {name: str(given.pop(name)) for name in list(given) if RULE_NAME.fullmatch(name)}
    for name, text in texts.items():
        try:
            space.grammar.parse(text)
        except ValueError as cause:
            raise InputError(f"policy.{name}={text!r}: {cause}.") from None
    return as_parameters(space.grammar.rules_in(texts))


def _check_timeouts_hold(policy: Policy, machine: Machine) -> None:
    """Refuses the timeout of a partition if every one of its nodes has another."""
    for label, own_s in own_timeouts_s(policy.parameters).items():
        classes = [each for each in machine.classes if label in (*each.partitions, each.name)]
        if all(idle_s_of(policy, each) != own_s for each in classes):
            which = "longest" if policy.family == "timeout" else "last"
            raise InputError(
                f"policy.{label}.idle_s would change nothing, because other timeouts hold for all those nodes.",
                fix=f"Of a node's partitions' timeouts the {which} holds. A class, such as {classes[0].name}, "
                "wins over them.",
            )


def check_not_hidden(names: Collection[str], machine: Machine) -> None:
    """Refuses a parameter that changes nothing: of the labels of a pool, the last that has a value wins."""
    for name in names:
        label, _, base = name.rpartition(".")
        pools = [labels for labels in machine.pool_labels if label in labels]
        winners = [next(f"{x}.{base}" for x in reversed(labels) if f"{x}.{base}" in names) for labels in pools]
        if winners and name not in winners:
            raise InputError(f"policy.{name} would change nothing, because policy.{winners[0]} holds for those nodes.")
