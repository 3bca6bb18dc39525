import base64
import json
import zlib
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moo.results.folder import as_data
from moo.results.tables import write_table
from moo.studies.power import weeks
from moo.studies.power.charts import recorded_views
from moo.studies.power.describe import inferred, off_degree, rule_views
from moo.studies.power.trace import Levels
from policies.fuzzy_system import fuzzy_system
from policies.power.spaces import GRAMMAR
from policies.space import Policy
from tests.studies.power.build import alike, study_of
from tests.studies.power.plain import Job

HOUR, DAY = 3600, 86_400
WEEKS = "Any week, by the hour"


def views_of(study, family, period="whole", **parameters):
    return {view.title: view for view in study.views(study.check(Policy(family, parameters)), period)}


def curves(chart):
    return {curve.name: curve.y for curve in chart.curves}


def area(chart, name):
    [curve] = [curve for curve in chart.curves if curve.name == name]
    return np.trapezoid(curve.y, curve.x)


def unpacked(text):
    return json.loads(zlib.decompress(base64.b64decode(text)))


def changes_in(view):
    """Time, node, state and cause, in the order of the page."""
    names, states, causes = unpacked(view.lanes), list(view.states), [None, *view.causes]
    for week in (week for week in view.weeks if week.changes):
        gaps, *columns = unpacked(week.changes)
        for time, first, count, code in zip((week.start_s + np.cumsum(gaps)).tolist(), *columns, strict=True):
            for name in names[first : first + count]:
                yield time, name, states[code % len(states)], causes[code // len(states)]


def random_jobs(count, nodes, days=10):
    draw = np.random.default_rng(0)
    submits = np.sort(draw.integers(0, days * DAY, count))
    return [
        Job(str(k), int(t), int(draw.integers(1, HOUR)), cores=int(draw.integers(1, nodes)))
        for k, t in enumerate(submits)
    ]


@pytest.fixture(scope="module")
def worked_example():
    """The nodes start to shut down at 600 and 1600, and boot at 5000. Job 2 runs from 5100 to 6100."""
    jobs = [Job("1", 0, 1000), Job("2", 5000, 1000, cores=2)]
    return views_of(study_of(alike(2), jobs, tick_s=10), "timeout", idle_s=600)


def test_the_worked_example_has_its_shares_of_time(worked_example):
    seconds = {"busy": 3000, "idle": 1200, "booting": 200, "shutting down": 100, "off": 7700, "down": 0}
    shares = curves(worked_example["Share of time in each state"])
    assert shares == {state: [pytest.approx(100 * each / 12_200)] for state, each in seconds.items()}


def test_the_worked_example_has_its_core_seconds_and_its_energy(worked_example):
    cores = worked_example["Requested, used and powered cores"]
    assert [area(cores, name) for name in ("requested", "used", "powered")] == pytest.approx([3200, 3000, 4500])
    energy_j = {name: 3.6e6 * values[-1] for name, values in curves(worked_example["Cumulative energy"]).items()}
    assert energy_j == pytest.approx({"always on": 2_400_000, "this policy": 1_357_000, "saved": 1_043_000})


def test_the_worked_example_has_its_waits_cycles_timeline_and_actions(worked_example):
    assert curves(worked_example["Distribution of added wait"])["jobs"] == [0, 50, 0, 0, 0, 0, 0]
    assert worked_example["Distribution of added wait"].caption.startswith("Only delayed jobs are drawn: 1 of 2.")
    assert curves(worked_example["Power cycles per node"])["mean"] == [1, 1]
    changes = list(changes_in(worked_example[WEEKS]))
    assert [time for time, _, state, _ in changes if state == "off"] == [650, 1650]
    assert [(time, *cause) for time, _, _, cause in changes if cause] == [
        (600, "off", "idle long enough"),
        (1600, "off", "idle long enough"),
        *[(5000, "on", "needed by a job")] * 2,
    ]


@pytest.mark.parametrize(("family", "boot_s"), [("timeout", 100), ("timeout", 0), ("reserve", 100)])
def test_the_weeks_of_a_test_period_hold_every_state_and_action_of_the_whole_trace(family, boot_s):
    study = study_of(alike(6, boot_s=boot_s), random_jobs(300, 6, days=25), window="auto")
    view, span = views_of(study, family, "test")[WEEKS], study.span
    [nodes], [actions] = (study.trace(study.check(Policy(family))).tables[name]() for name in ("nodes", "actions"))
    changes = list(changes_in(view))
    assert sorted((time, name, cause[0]) for time, name, _, cause in changes if cause) == sorted(
        each
        for each in zip(actions["time"], actions["node"], actions["action"], strict=True)
        if span.start_s <= each[0] < span.end_s
    )
    for time in np.random.default_rng(0).integers(span.start_s, span.end_s, 100):
        now = (nodes["start"] <= time) & (time < nodes["end"])
        shown = {name: state.replace(" ", "_") for at, name, state, _ in changes if at <= time}
        assert shown == dict(zip(nodes["node"][now], nodes["state"][now], strict=True))


def test_weeks_begin_on_the_sites_monday_even_when_the_clocks_change():
    saturday = int(datetime(2024, 3, 23, tzinfo=UTC).timestamp())
    edges = weeks.week_edges_s(saturday, saturday + 10 * DAY, "Europe/Madrid")
    assert np.diff(edges).tolist() == [47 * HOUR, 167 * HOUR, 26 * HOUR]


def test_the_first_week_is_kept_however_little_room_there_is():
    study = study_of(alike(6), random_jobs(100, 6, days=17))
    [view] = [view for view in study.views_within(study.check(Policy("timeout")), "whole", 1) if view.title == WEEKS]
    assert [bool(week.changes) for week in view.weeks] == [True, False, False]


def test_idle_nodes_are_mapped_on_the_sites_clock():
    monday = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
    jobs = [Job("1", monday, HOUR), Job("2", monday + 2 * HOUR, HOUR)]
    study = study_of(alike(1), jobs)
    study.span = replace(study.span, timezone="Asia/Kolkata")
    cells = views_of(study, "always_on")["Idle nodes by hour and weekday"].cells
    # The node idles from 06:30 to 07:30 there.
    assert cells[0][4:10] == [None, 0, 0.5, 0.5, 0, None]


@pytest.mark.parametrize("period", ["train", "test", "whole"])
@pytest.mark.parametrize("wear", ["hazard", "eecluster"])
def test_the_cumulative_charts_end_at_the_scores(period, wear):
    study = study_of(alike(6), random_jobs(150, 6), window="auto", wear={"model": wear})
    views = views_of(study, "timeout", period, idle_s=900)
    [scores] = study.score([study.check(Policy("timeout", {"idle_s": 900}))], period)
    times = views["Cumulative energy"].curves[0].x
    yearly = 1 if period == "whole" else 365 * DAY / (times[-1] - times[0])
    ends = [yearly * view.curves[1].y[-1] for title, view in views.items() if title.startswith("Cumulative")]
    assert ends == pytest.approx([scores[name] for name in ("energy_kwh", "money", "carbon_kg", "wear_money")])
    assert yearly * sum(curves(views["Power cycles per node"])["mean"]) == pytest.approx(scores["cycles"])


@pytest.mark.parametrize("family", ["timeout", "fuzzy", "reserve"])
@pytest.mark.parametrize("wake", ["on_demand", "by_policy"])
def test_a_trace_in_pieces_equals_the_whole(family, wake):
    study = study_of(alike(6), random_jobs(100, 6, days=3), wake=wake)
    policy = study.check(Policy(family))
    pieces = [piece.copy() for piece in study.replay.changes_until(policy, [*range(0, study.end_s, 630), study.end_s])]
    assert np.array_equal(np.concatenate(pieces), study.run(policy, stop_s=study.end_s, tracing=True).changes)


def test_a_large_cluster_is_aggregated_and_agrees_with_its_tables(tmp_path):
    study = study_of(alike(450), random_jobs(300, 450), window="auto")
    policy = study.check(Policy("timeout", {"idle_s": 300}))
    views, trace, span = {view.title: view for view in study.views(policy, "whole")}, study.trace(policy), study.span
    assert len(views["Timeline per node"].ys) == 90

    seconds = Counter()
    for stem, chunks in trace.tables.items():
        write_table(tmp_path / f"{stem}.csv", chunks())
    for chunk in trace.tables["nodes"]():
        lengths = np.diff(np.clip([chunk["start"], chunk["end"]], span.start_s, span.end_s), axis=0)[0]
        seconds.update(
            {state.replace("_", " "): lengths[chunk["state"] == state].sum() for state in np.unique(chunk["state"])}
        )
    shares = curves(views["Share of time in each state"])
    assert shares == {state: [pytest.approx(100 * seconds[state] / seconds.total())] for state in shares}
    for view in recorded_views(tmp_path, span, study.summary()):
        assert as_data(view) == as_data(views[view.title])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(-5, 35), st.integers(-3, 3)), min_size=1))
def test_levels_equal_a_sum_over_every_second(rises):
    levels = Levels(np.array([0, 7, 10, 30]))
    levels.rise(*map(np.array, zip(*rises, strict=True)))
    by_second = [sum(amount for time, amount in rises if time <= second) for second in range(30)]
    assert levels.integrals()[0].tolist() == [sum(by_second[:7]), sum(by_second[7:10]), sum(by_second[10:])]


def test_the_fuzzy_surface_counts_whole_nodes():
    parameters = {"terms": 3, "span_s": 1200, "w1": 0, "w2": 0.1, "w3": 0.5}
    assert off_degree(np.array([300, 900, 5000]), parameters).tolist() == pytest.approx([0.05, 0.3, 0.5])
    sets, _, surface = rule_views(Policy("fuzzy", parameters))
    assert [curve.y for curve in sets.curves] == [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]]
    assert surface.cells[surface.ys.index(10)][surface.xs.index(10)] == 1
    assert surface.cells[surface.ys.index(7)][-1] == 3


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_rule_surface_is_what_scikit_fuzzy_infers():
    from skfuzzy.control import ControlSystemSimulation

    rules = list(map(GRAMMAR.parse, ["queue is high and hour is night: worth 4", "queue is medium: worth 0.2"]))
    queue, hour = np.random.default_rng(0).random((2, 8))
    expected = []
    for levels in zip(queue, hour, strict=True):
        simulation = ControlSystemSimulation(fuzzy_system(GRAMMAR, rules))
        simulation.inputs(dict(zip(("queue", "hour"), levels, strict=True)))
        simulation.compute()
        expected.append(simulation.output["worth"])
    assert inferred(rules, "worth", {"queue": queue, "hour": hour}) == pytest.approx(expected, abs=1e-3)
