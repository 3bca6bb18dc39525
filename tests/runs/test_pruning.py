"""What changes nothing leaves a tuned policy."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from moo.runs.pruning import pruned
from moo.search.plan import Evaluation
from policies.power.spaces import GRAMMAR, timeout_space
from policies.space import Policy
from tests.studies.power.build import alike, study_of
from tests.studies.power.plain import Job
from tests.studies.toy import Toy, tuned
from tests.studies.toy_entry import PLAIN

MONDAY, HOUR = 1_704_067_200, 3600


def test_a_rule_that_never_fires_and_a_condition_that_always_holds_are_dropped():
    study = study_of(alike(10), [Job(str(k), MONDAY + 2 * k * HOUR, 600, 2) for k in range(48)])
    rules = {"rule1": "day is weekend: ready 0.9", "rule2": "hour is morning and day is weekday: ready 0.5"}
    policy = study.check(Policy("rules", {"worth_h": 0, "idle_s": 60} | rules))
    scores, always_on = study.score([policy, Policy("always_on")], "train")
    row = pruned(study, study.spaces()["rules"], Evaluation(policy, scores), always_on, ["money", "wait_mean_s"], {})
    assert list(map(str, GRAMMAR.rules_in(row.policy.parameters))) == ["hour is morning: ready 0.5"]
    assert row.scores == scores


@pytest.mark.parametrize(("limits", "kept", "money"), [({}, ["b", "c"], 803), ({"money": 802}, ["a", "b", "c"], 800)])
def test_all_steps_together_cost_at_most_a_two_hundredth_of_the_saving_and_keep_the_limits(limits, kept, money):
    # The policy saves 1,000, so 5 may go. Without its special cases it would cost 3, 3 and 50 more.
    costs = {"a": 3, "b": 3, "c": 50}

    def score(policies, _):
        return [{"money": 800 + sum(costs[x] for x in costs if policies[0].parameters[f"{x}.idle_s"] == 600)}]

    study = SimpleNamespace(check=lambda policy: policy, score=score, simpler=lambda space, own, _: space.simpler(own))
    row = Evaluation(Policy("timeout", {"idle_s": 600} | {f"{x}.idle_s": 60 for x in costs}), {"money": 800})
    row = pruned(study, timeout_space(9, list(costs)), row, {"money": 1800}, ["money"], limits)
    assert [x for x in costs if row.policy.parameters[f"{x}.idle_s"] == 60] == kept
    assert row.scores == {"money": money}


def test_a_tune_leaves_no_special_case_that_changes_nothing():
    class Special(Toy):
        def spaces(self):
            parameters = (*PLAIN.parameters, replace(PLAIN.parameters[0], name="gpu.percent"))
            return {"plain": replace(PLAIN, parameters=parameters, special_cases={"gpu.percent": "percent"})}

        def check(self, policy):
            return policy

    rows = [row for row in tuned(Special(), families=["plain"], evaluations=60).rows if row.kind == "tuned"]
    assert len(rows) > 5
    assert all(row.policy.parameters["gpu.percent"] == row.policy.parameters["percent"] for row in rows)
