import numpy as np
import pytest

from moo.search.bridging import Bridges
from moo.search.campaign import search
from moo.search.objectives import tradeoffs
from moo.search.optimisers import candidates_at
from moo.search.plan import Plan
from policies.space import Parameter, Space
from tests.studies.toy import SMART, train_scores

LINE = Space("line", (Parameter("x", 0, 0, 100, "", ""),))
PLANE = Space("plane", (*LINE.parameters, Parameter("y", 0, 0, 100, "", "")))
AIM = ["wait_mean_s", "energy_kwh"]


def told(space, limits, *points):
    """Bridges that know of policies with these genes, limited score and goal."""
    bridges, rows = Bridges(space, limits, 0), np.array(points, float)
    bridges.tell(candidates_at(space, rows[:, :-2]), rows[:, -2:])
    return bridges


def test_a_bridge_lands_just_within_each_limit_that_the_front_crosses():
    # The score is 2 ** (x / 10).
    bridges = told(LINE, [1, 16, 64, 2000], (0.3, 8, 9), (0.5, 32, 5), (0.7, 128, 1))
    first, second = sorted(2 ** (each.policy.parameters["x"] / 10) for each in bridges.ask(5))
    assert (first, second) == (pytest.approx(0.985 * 16, rel=0.02), pytest.approx(0.985 * 64, rel=0.02))


def test_a_bridge_joins_like_policies_though_one_of_them_is_off_the_front():
    front, behind = [(0.3, 0, 8, 9), (0.5, 1, 32, 5)], [(0.5, 0, 32, 6), (0.3, 1, 8, 10)]
    bridges = told(PLANE, [16], *front, *behind)
    assert {bridges.ask(1)[0].policy.parameters["y"] for _ in range(20)} == {0, 100}


def test_no_bridge_goes_to_a_limit_that_a_policy_just_keeps_while_another_has_a_gap():
    bridges = told(LINE, [16, 64], (0.4, 16, 9), (0.5, 32, 5), (0.7, 128, 1))
    assert all(bridges.ask(1)[0].policy.parameters["x"] > 50 for _ in range(20))


def test_a_search_comes_close_to_its_usual_limits():
    found = search(Plan([SMART], AIM, "nsga2", 200, [0], aim=AIM, usual_limits=[5, 60]), train_scores, 1).found
    for limit in (5, 60):
        within = [each.scores for each in found if each.scores["wait_mean_s"] <= limit]
        assert min(within, key=lambda scores: scores["energy_kwh"])["wait_mean_s"] > 0.85 * limit


@pytest.mark.parametrize(("longest_s", "floor_s"), [(1000, 2.5), (4, 0.1)])
def test_waits_far_below_the_least_limit_count_alike_unless_the_whole_front_lies_there(longest_s, floor_s):
    front = [{"wait_mean_s": share * longest_s, "energy_kwh": 2 - share} for share in (0, 0.1, 1)]
    aimed, _ = tradeoffs(AIM, AIM, front, [5, 60])
    none, at, above = aimed([{"wait_mean_s": factor * floor_s, "energy_kwh": 1} for factor in (0, 0.99, 1.1)])[:, 0]
    assert none == at < above
