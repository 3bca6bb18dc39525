"""Whole jobs and idle nodes. A busy core draws 1 kW, so a core-hour at 1,000 g/kWh emits 1 kg."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from pytest import approx

from moo.cli.printing import pick_blocks
from moo.contract import GroupWait
from moo.errors import InputError
from moo.impact.wear import Use, wear
from moo.inputs.example import FIRST_MONDAY_S
from moo.report.answer import answer
from moo.results.picking import pick
from moo.runs.tune import tune_study
from moo.settings import default_settings
from moo.studies import open_study
from moo.studies.shares.job_replay import Enforcement, WholeJobs, replay_jobs
from moo.studies.shares.nodes import Machine
from policies.shares.holds import Ledger, cleanest_starts_s, expected_waits_s
from policies.shares.spaces import Terms
from policies.space import Policy
from tests.cli.helpers import succeeds
from tests.studies.shares.build import HOUR_S, outcome_of, scores_of
from tests.studies.shares.logs import CLUSTER, starts_h, study_of, write_log
from tests.studies.shares.plain_jobs import Job, Plain, Tenant

DAY_S = 24 * HOUR_S


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("capped", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_a_plain_simulator_agrees(seed, capped):
    random, step_s, steps, periods, tenants = np.random.default_rng(seed), 5, 8, 5, 3
    count, room, max_hold_s = 50, random.choice([6, 30]), int(random.choice([12, 60, 1000]))
    arrival_s, tenant = np.sort(random.integers(0, 160, count)), random.integers(0, tenants, count)
    run_s, limit_s, cores = random.integers(0, 25, count), random.integers(1, 40, count), random.integers(1, 6, count)
    aware = (random.random(tenants) < 0.3) & (not capped)
    wants_s = arrival_s + aware[tenant] * random.integers(0, 12, count)
    terms = Terms(*(float(random.choice([0, 1, random.random()])) for _ in range(3)))
    weights = random.random((periods, tenants)) * (random.random((periods, tenants)) > 0.1)
    allowances, core_g = weights * random.uniform(20, 100), random.uniform(0.5, 2, steps * periods)
    caps = (random.uniform(50, 400, tenants), random.uniform(3, 12, tenants)) if capped else None
    enforcement = Enforcement(terms, weights, allowances, max_hold_s, np.zeros(tenants, bool), aware, caps)
    jobs = WholeJobs(tenant, arrival_s, run_s, limit_s, cores, wants_s, np.arange(count))
    done = replay_jobs(jobs, enforcement, np.arange(periods + 1) * steps, step_s, core_g, room)
    plain = [Job(*row) for row in zip(tenant, arrival_s, run_s, limit_s, cores, wants_s, strict=True)]
    simulator = Plain(plain, [Tenant() for _ in range(tenants)], terms, step_s, room, max_hold_s)
    grams = simulator.replay(weights, allowances, steps, core_g, caps)
    assert done.start_s.tolist() == [-1 if job.start is None else job.start for job in plain]
    assert done.work_g == approx(np.array(grams))


def test_without_a_limit_jobs_start_as_logged_and_emit_what_throttled_ones_do():
    jobs = [("a", 0.1, 30, 8), ("b", 1.3, 0.2, 12), ("b", 1.5, 5, 12)]
    held, throttled = (study_of(jobs, weights={"a": 1, "b": 1}, mode=mode) for mode in ("hold", "throttle"))
    assert starts_h(held, "no_limit") == approx([0.1, 1.3, 1.5])
    scores = scores_of(held, "no_limit")
    assert (scores["carbon_kg"], scores["added_wait_s"], scores["qos"]) == (approx(302.4), 0, 0)
    assert scores_of(throttled, "no_limit")["carbon_kg"] == approx(302.4)


def test_jobs_wait_until_the_share_has_come_in_and_the_wait_is_scored():
    # 24 kg a day: the bucket begins with 6 kg, and gains 0.75 kg an hour, so 3 kg in 4 hours. A poll also
    # sees what came in its last 15 minutes.
    study = study_of([("a", 1, 1, 3)] * 4, limit="24kg")
    assert starts_h(study, "bucket", depth=0.25, lending=0) == [1, 1, 4.75, 8.75]
    assert scores_of(study, "bucket", depth=0.25, lending=0)["added_wait_s"] == approx(11.5 * HOUR_S / 5)


def test_a_job_larger_than_a_whole_share_runs_and_its_debt_is_carried_over():
    study = study_of([("a", 1, 1, 2), ("a", 2, 5, 5), ("a", 3, 1, 1)], days=5, limit="10kg")
    # The second waits for a full share, and owes 15 kg. The third day leaves 5 kg of that, and the fourth has 5 kg.
    assert starts_h(study, "footprint_fair") == [1, 24, 72]
    assert scores_of(study, "footprint_fair")["over_limit"] == approx(15 / 50)


@pytest.mark.parametrize(("max_hold_s", "kept_kg"), [(7 * DAY_S, 20), (HOUR_S, 40)])
def test_the_limit_that_is_kept_is_the_carbon_where_that_exceeds_the_limit(max_hold_s, kept_kg):
    study = study_of([("a", 1, 1, 5)] * 8, days=2, limit="10kg", max_hold_s=max_hold_s)
    assert scores_of(study, "footprint_fair")["kept_limit_kg"] == approx(kept_kg)
    # A tenant that leaves its share unused does not lower the limit.
    thrifty = study_of([("a", 1, 1, 5)], days=2, limit="10kg", max_hold_s=max_hold_s)
    assert scores_of(thrifty, "footprint_fair")["kept_limit_kg"] == approx(20)


def test_no_hold_outlasts_the_maximum():
    study = study_of([("a", 1, 1, 5)] * 4, limit="10kg", max_hold_s=5 * HOUR_S)
    assert starts_h(study, "footprint_fair") == [1, 1, 6, 6]


@pytest.mark.parametrize(
    ("queued", "lending", "kg"), [("abc", 1, [40, 80, 120]), ("ab", 1, [80, 160, 0]), ("ab", 0, [40, 80, 0])]
)
def test_full_queues_get_carbon_by_weight_and_an_idle_share_is_lent(queued, lending, kg):
    jobs = [(name, 0, 0.5, 1) for name in queued for _ in range(400)] + [("c", 0, 0, 1)]
    study = study_of(jobs, weights={"a": 1, "b": 2, "c": 3}, limit="60kg", cluster={"nodes": 2000})
    emitted_g = outcome_of(study, "bucket", depth=0.02, lending=lending).books.work_g.sum(axis=0)[:3]
    assert emitted_g / 1000 == approx(kg, rel=0.03) and emitted_g.sum() <= 241_000


def test_free_jobs_that_the_scheduler_keeps_waiting_do_not_start_together():
    # b fills the cluster for three days, in which a's tokens would have paid for 30 jobs.
    tenant, arrival_s = np.array([1] + [0] * 30), np.zeros(31, np.int64)
    run_s, cores = np.array([72] + [1] * 30) * HOUR_S, np.array([40] + [1] * 30)
    shares = np.tile([10.0, 1e6], (4, 1))
    nobody = np.zeros(2, bool)
    enforcement = Enforcement(Terms(1.0, 0.0, 0.0), shares, shares, 9 * DAY_S, nobody, nobody)
    whole = WholeJobs(tenant, arrival_s, run_s, run_s, cores, arrival_s, np.arange(31))
    done = replay_jobs(whole, enforcement, 24 * np.arange(5), HOUR_S, np.ones(96), 40)
    assert done.work_g[:, 0].tolist() == [0, 0, 0, 10]


def test_an_aware_job_starts_in_the_cleanest_hours():
    stamps = np.datetime64(FIRST_MONDAY_S, "s") + np.arange(-192, 192) * np.timedelta64(1, "h")
    rows = (f"{stamp}Z,{100 if hour % 24 in (13, 14) else 500}\n" for hour, stamp in enumerate(stamps))
    Path("carbon.csv").write_text("time,carbon_intensity\n" + "".join(rows))
    study = study_of([("a", 3, 2, 1), ("a", 13.5, 1, 1)], carbon="carbon.csv", aware=True, limit="9t")
    assert starts_h(study, "footprint_fair") == [13, 13.5] and starts_h(study, "no_limit") == [3, 13.5]


@pytest.mark.parametrize(("latest_h", "start_h"), [(0.9, 0.5), (1.9, 1), (2, 2), (7, 3)])
def test_the_cleanest_start_is_no_later_than_the_deadline_allows(latest_h, start_h):
    ahead = np.array([[9, 5, 6, 2, 2, 2, 9, 1.0]])
    chosen_s = cleanest_starts_s(ahead, *(np.array([round(HOUR_S * each)]) for each in (0.5, 2, latest_h)))
    assert chosen_s.tolist() == [start_h * HOUR_S]


def test_the_expected_wait_counts_the_jobs_ahead_and_the_periods_to_come():
    ledger = Ledger.empty(3)
    ledger.buckets.allowance_g[:], ledger.funds_g[:], ledger.run_share[:] = [100, 100, 0], [-5, 0, 0], 1
    ledger.common["usual_core_g"] = 1
    # Half of 100 g comes at once and half over 1,000 s, of which 400 s and so 20 g are left.
    tenant, core_s = np.array([0, 0, 0, 0, 1, 2]), np.array([10, 30, 40, 500, 10, 1.0])
    waits_s = expected_waits_s(ledger, Terms(0.5, 0.0, 0.0), tenant, core_s, 1000, 400)
    assert waits_s == approx([300, 400, 700, 1400, 200, np.inf])


def test_idle_nodes_are_switched_off_with_their_energy_wear_and_wait():
    watts = {"nodes": 2, "idle_w": 100, "busy_w": 1100, "off_w": 10, "boot_w": 210, "shutdown_w": 110}
    study = study_of([("a", 20, 10, 1)], cluster=watts | {"boot_s": 360, "shutdown_s": 36}, idle_s=HOUR_S)
    scores = scores_of(study, "no_limit")
    # Both nodes are on for the first hour, and one for the job and an hour more. It boots once; three shut down.
    assert scores["energy_kwh"] == approx(10 + 13 * 0.1 + (192 - 13) * 0.01 + 0.1 * 0.2 + 3 * 0.01 * 0.1)
    worn = wear(Use(np.array([12.0, 1]), np.array([10.0, 0]), np.array([1.0, 0])), default_settings().wear)
    assert (scores["wear_money"], scores["wear_carbon_kg"]) == approx(worn) and worn.money > 0
    assert scores["added_wait_s"] == approx(360 / 2)


@pytest.mark.parametrize("idle_steps", range(6))
def test_nodes_are_on_for_as_long_as_single_timers_keep_them(idle_steps):
    busy = np.random.default_rng(idle_steps).integers(0, 5, 60) * (np.arange(60) % 20 < 9)
    last, powered = [-1] * 4, []
    for at, count in enumerate(busy):
        last[:count] = [at] * count
        powered.append(sum(at - each <= idle_steps for each in last))
    machine = Machine(8, 400, 1, 4, 0, 0, 0, 0, idle_s=10 * idle_steps)
    assert machine.counts(2.0 * busy, 10).powered.tolist() == powered


def test_work_keeps_as_many_nodes_busy_as_in_the_log():
    jobs = [("a", 0, 96, 1, "n1"), ("a", 0, 96, 1, "n2"), ("a", 0, 96, 2, "n2", "n3")]
    study = study_of(jobs, cluster={"nodes": 4, "cores": 8})
    assert set(outcome_of(study, "no_limit").counts.busy) == {3}


@pytest.mark.parametrize(("limit", "meets"), [(0.6, True), (0.55, False)])
def test_the_answer_says_when_a_timeout_alone_would_meet_the_limit(limit, meets):
    # Of 20 nodes that idle at 100 W, one works at 2,700 W more: 4.7 kW with all on, and about 2.8 kW with the rest off.
    study = study_of([("a", 0, 96, 1)], cluster={"idle_w": 100, "busy_w": 2800}, limit=limit)
    assert any("A timeout alone would meet the limit" in each for each in study.notes.warnings) == meets


def test_who_waits_is_told_by_tenant_and_job():
    # a's third and fourth jobs, the log's fifth and sixth, wait from hour 1 for the 5 hours that a hold may last.
    jobs = [("a", 1, 1, 5)] * 4 + [("b", 2, 1, 1)]
    study = study_of(jobs, weights={"a": 1, "b": 1}, limit="20kg", max_hold_s=5 * HOUR_S)
    waits = study.waits(study.check(Policy("footprint_fair")))
    assert waits.groups["account"][:2] == [GroupWait("a", 4, 2, 2.5 * HOUR_S, 5 * HOUR_S), GroupWait("b", 1, 0, 0, 0)]
    assert (waits.longest_job, waits.longest_due_s) == ("5", FIRST_MONDAY_S + HOUR_S)


def tuned(jobs, **keys):
    study = study_of(jobs, days=8, **keys)
    return tune_study(study, default_settings(study="shares", shares=study.keys.model_dump(), evaluations=12), [])


def test_a_tighter_limit_that_only_holds_jobs_for_longer_is_not_suggested():
    # Every job is done by the end, and the intensity is flat, so all limits emit the same.
    run = tuned([("a", 24 * day + hour, 1, 5) for day in (0, 1, 2, 3, 6) for hour in range(12)], max_hold_s=DAY_S)
    assert run.goal_score == "kept_limit_kg" and max(row.train["added_wait_s"] for row in run.rows) > HOUR_S
    assert [run.row(id).train["added_wait_s"] for id in run.suggestions.values()] == [0]


def test_no_policy_is_recommended_where_a_timeout_would_do():
    jobs = [("a", hour, 1, 1) for hour in range(192)]
    found = answer(tuned(jobs, cluster={"idle_w": 100, "busy_w": 2800}, limit=0.9), Path("run"))
    assert (found.row, found.commands, list(found.lines)) == (None, [], ["Do", "Why", "More"])
    assert found.conclusion.startswith("A timeout alone") and found.conclusion not in found.warnings
    assert "switch idle nodes off" in found.lines["Do"] and "puts carbon off" in found.lines["Why"]


def test_no_policy_is_recommended_where_holds_are_too_short_to_cut_anything():
    # Each job runs an hour late at most, and none is due in the last hours of a day.
    jobs = [("a", 24 * day + hour, 1, 5) for day in range(8) for hour in range(12)]
    found = answer(tuned(jobs, limit=0.5, max_hold_s=HOUR_S), Path("run"))
    assert (found.conclusion, found.row) == ("Holding jobs does not meet this limit.", None)
    assert "exceeds the limit by 100%" in found.lines["Why"]


def test_a_policy_that_holds_jobs_comes_with_its_price_and_its_controller():
    run = tuned([("a", hour, 1, 5) for hour in range(192)], limit=0.8)
    found = answer(run, Path("run"))
    assert "of the work is still waiting at the end" in found.lines["Saves"] and "start later" in found.lines["Waits"]
    assert found.commands[1] == f"control run/{found.row.id}.yaml --scheduler slurm"
    assert "puts carbon off" in str(pick_blocks(run, pick(run, limits={}), Path("p.yaml")))


def test_a_short_log_is_repeated_job_by_job():
    write_log([("a", 2, 1, 1)], 1)
    settings = default_settings(study="shares", window="all", cluster=CLUSTER, shares={"days": 6})
    assert starts_h(open_study([Path("jobs.psv")], settings), "no_limit") == [2 + 24 * day for day in range(6)]


def test_only_a_job_log_can_be_held():
    with pytest.raises(InputError, match="needs a job log"):
        open_study([], default_settings(study="shares", shares={"mode": "hold"}))


def test_a_policy_that_was_stored_without_the_mode_is_still_throttled():
    write_log([("a", hour, 3, 4) for hour in range(0, 90, 2)] + [("b", 5, 70, 2)], 4)
    keys = ["study=shares", "shares.limit=0.9", "window=all", "cluster.nodes=2", "cluster.cores=8"]
    succeeds("tune", "jobs.psv", *keys, "evaluations=20", "workers=1", "out=run")
    succeeds("pick", "run", "--id", "b2", "-o", "new.yaml")
    stored = yaml.safe_load(Path("new.yaml").read_text())
    del stored["assumptions"]["shares"]["mode"], stored["checksum"]
    Path("old.yaml").write_text(yaml.safe_dump(stored))
    for name in ("new", "old"):
        succeeds("simulate", "jobs.psv", "--policy", f"{name}.yaml", "trace=false", f"out={name}")
    assert json.loads(Path("new/scores.json").read_text()) == stored["predicted"]["whole"]
    assert yaml.safe_load(Path("old/config.yaml").read_text())["shares"]["mode"] == "throttle"
