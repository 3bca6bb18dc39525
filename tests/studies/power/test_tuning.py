"""What the power study gives a search: a sample of a large log, families that contain each other, and quick checks."""

from dataclasses import replace

import numpy as np
import pytest

from moo.inputs.records import Outage, Series
from moo.notes import Notes
from moo.results.uncertainty import all_stretch_edges_s
from moo.runs.planning import check_plan, default_evaluations
from moo.runs.tune import resume, tune, tune_study
from moo.settings import default_settings
from moo.studies import open_study
from moo.studies.power import sample
from moo.studies.power.realism import stress_cases
from moo.studies.power.replay import Replay
from moo.studies.power.sample import Stretch, chosen_weeks, joined_jobs, joined_outages, joined_series, stretches
from moo.studies.power.study import USUAL_WAITS_S, PowerStudy
from policies.space import Policy
from policies.units import WEEK_S
from tests.studies.power.build import job_log
from tests.studies.power.plain import Job

KEYS = {"workload": {"days": 45}, "cluster": {"nodes": 12}}


@pytest.fixture(scope="module")
def study():
    return open_study([], default_settings(**KEYS))


def test_a_sample_takes_the_middle_week_of_each_band_of_load():
    # 720,000 jobs are 36 times the small log's, so a sixth of 37 weeks is taken: of each six by load, the fourth.
    assert chosen_weeks(np.full(37, 720_000 // 37), -np.arange(37.0)) == [2, 3, 9, 15, 21, 27, 33]


@pytest.mark.parametrize(("weeks", "jobs"), [(50, 60_000), (12, 5_000_000)])
def test_a_log_that_is_small_or_short_has_no_sample(weeks, jobs):
    assert chosen_weeks(np.full(weeks, jobs // weeks), np.ones(weeks)) == []


def test_weeks_that_follow_one_another_are_not_cut_apart():
    assert stretches(0, [2, 3, 7]) == [(2 * WEEK_S, 4 * WEEK_S, 2 * WEEK_S), (7 * WEEK_S, 8 * WEEK_S, 5 * WEEK_S)]


def test_jobs_prices_and_outages_are_cut_at_the_edges_and_moved_together():
    parts = [Stretch(0, 100, 0), Stretch(300, 400, 200)]
    jobs = job_log([Job("across", 50, 270, 1), Job("between", 150, 20, 1), Job("late", 390, 50, 1)]).jobs
    joined = joined_jobs(replace(jobs, start_s=jobs.submit_s), parts)
    assert sorted(zip(joined.start_s.tolist(), joined.run_s.tolist(), strict=True)) == [(50, 50), (100, 20), (190, 10)]
    prices = joined_series(Series(np.array([0, 200, 350]), np.array([1.0, 2.0, 3.0])), parts)
    assert prices.at(np.array([99, 100, 149, 150])).tolist() == [1, 2, 2, 3]
    assert joined_outages([Outage(80, 310)], parts) == [Outage(80, 100), Outage(100, 110)]


def test_the_default_effort_falls_as_the_log_grows(study):
    spaces = check_plan(study, study.settings).spaces
    assert [space.family for space in spaces] == ["timeout", "fuzzy", "reserve", "rules"]
    assert default_evaluations(spaces, 320_000) == pytest.approx(default_evaluations(spaces, 20_000) / 2, abs=10)
    assert default_evaluations(spaces, 10) == 1000


def test_no_family_is_worse_than_one_that_it_contains_and_every_row_has_its_true_scores(study):
    rows = tune_study(study, default_settings(**KEYS, evaluations=140, workers=1), []).rows

    def least_money(family, wait_s):
        own = [row.train for row in rows if row.policy.family in (family, "always_on")]
        return min(scores["total_money"] for scores in own if scores["wait_mean_s"] <= wait_s)

    for wait_s in (*USUAL_WAITS_S, *(row.train["wait_mean_s"] for row in rows)):
        assert least_money("rules", wait_s) <= least_money("reserve", wait_s) <= least_money("timeout", wait_s)
    for period in ("train", "test"):
        assert [row.scores(period) for row in rows] == study.score([row.policy for row in rows], period)


def test_a_sampled_tune_has_full_scores_and_resumes_to_the_same_front(monkeypatch, tmp_path):
    monkeypatch.setattr(sample, "SMALL_JOBS", 20)
    keys = {"workload": {"days": 200}, "cluster": {"nodes": 4}, "families": ["timeout", "reserve"], "evaluations": 60}
    settings = default_settings(**keys, out=str(tmp_path / "run"))
    whole = tune([], settings)
    assert "on a sample of the train period" in " ".join(whole.run.notes.assumptions)
    rows = whole.run.rows
    assert [row.train for row in rows] == open_study([], settings).score([row.policy for row in rows], "train")

    lines = (whole.folder / "journal.jsonl").read_text().splitlines(keepends=True)
    (cut := tmp_path / "cut").mkdir()
    (cut / "journal.jsonl").write_text("".join(lines[:50]))
    resume(cut, workers=3)
    assert (cut / "front.csv").read_text() == (whole.folder / "front.csv").read_text()


def test_one_replay_gives_the_test_period_the_window_and_their_stretches(study, monkeypatch):
    policy, replays, run = study.check(Policy("timeout", {"idle_s": 777})), [], Replay.run
    monkeypatch.setattr(Replay, "run", lambda *given, **options: replays.append(1) or run(*given, **options))
    [test], [whole] = study.score([policy], "test"), study.score([policy], "whole")
    parts = study.score_between(policy, all_stretch_edges_s(study.span))
    assert len(replays) == 1
    assert sum(part["total_money"] for part in parts) == pytest.approx(whole["total_money"])
    assert test == pytest.approx(study.scores_of(study.run(policy), "test"))


def test_a_stress_scores_as_a_study_prepared_afresh_does(study):
    policies = [study.check(Policy(family, {"idle_s": 300})) for family in ("timeout", "reserve")]
    usual = study.score(policies, "test")
    for name, inputs in stress_cases(study.log, study.cluster, study.settings).items():
        afresh = PowerStudy(*inputs(), Notes(), like=study).score(policies, "test")
        assert study.stresses()[name]().score(policies, "test") == afresh != usual
