"""The rules of the power model, on cases worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

from moo.errors import InputError
from moo.notes import Notes
from moo.settings import default_settings
from moo.studies.power import prepare
from moo.studies.power.scores import service
from moo.studies.power.study import PowerStudy
from policies.space import Policy
from tests.studies.power.build import alike, cluster_of, job_log, rows, simulate, starts, study_of
from tests.studies.power.plain import Job, Node

HOUR = 3600


def actions(trace):
    return [(row["time"], row["action"]) for row in rows(trace, "actions")]


def busy_hosts(trace):
    return sorted({row["node"] for row in rows(trace, "nodes") if row["state"] == "busy"})


def test_the_worked_example():
    jobs = [Job("1", 0, 1000), Job("2", 5000, 1000, cores=2)]
    trace = simulate(alike(2), jobs, "timeout", {"idle_s": 600}, tick_s=10)
    assert actions(trace) == [(600, "off"), (1600, "off"), (5000, "on"), (5000, "on")]
    assert [(row["start"], row["end"]) for row in rows(trace, "jobs")] == [(0, 1000), (5100, 6100)]
    assert trace.scores["energy_kwh"] * 3.6e6 == pytest.approx(1_357_000)
    assert (trace.scores["qos"], trace.scores["cycles"]) == (0.1, 2)


def test_by_policy_a_job_boots_its_nodes_at_the_next_tick():
    jobs = [Job("1", 0, 10), Job("2", 1010, 10)]
    assert starts(simulate(alike(1), jobs, "timeout", {"idle_s": 60}))["2"] == 1110
    assert starts(simulate(alike(1), jobs, "timeout", {"idle_s": 60}, wake="by_policy"))["2"] == 1120


def test_a_node_that_is_shutting_down_is_used_only_once_it_is_off():
    trace = simulate(alike(1), [Job("1", 0, 60), Job("2", 130, 10)], "timeout", {"idle_s": 60})
    assert starts(trace)["2"] == 120 + 50 + 100


def test_a_job_waits_for_its_delayed_predecessor_instead_of_booting():
    jobs = [Job("1", 0, 10), Job("2", 1000, 500), Job("3", 1500, 500)]
    trace = simulate(alike(2), jobs, "timeout", {"idle_s": 60})
    assert (starts(trace), trace.scores["cycles"]) == ({"1": 0, "2": 1100, "3": 1600}, 1)


@pytest.mark.parametrize(("submit", "cycles"), [(1471, 2), (1470, 1)])
def test_with_unqueued_s_only_a_job_that_queued_waits_for_its_predecessor(submit, cycles):
    jobs = [Job("1", 0, 10), Job("2", 1000, 500), Job("3", submit, 500, logged_start=1500)]
    assert simulate(alike(2), jobs, "timeout", {"idle_s": 60}, unqueued_s=30).scores["cycles"] == cycles


def test_a_job_that_came_after_the_seat_fell_empty_boots_instead_of_waiting():
    jobs = [Job("1", 0, 10), Job("2", 1000, 500), Job("3", 1590, 500)]
    trace = simulate(alike(2), jobs, "timeout", {"idle_s": 60})
    assert (starts(trace), trace.scores["cycles"]) == ({"1": 0, "2": 1100, "3": 1690}, 2)


def test_a_job_with_no_machine_left_to_boot_waits_for_the_first_late_one():
    jobs = [Job("1", 0, 10), Job("2", 1000, 500), Job("3", 1590, 500)]
    assert starts(simulate(alike(1), jobs, "timeout", {"idle_s": 60}))["3"] == 1600


def on(host, id, submit, run, start=None, cores=1):
    return Job(id, submit, run, cores, submit if start is None else start, nodes=1, hosts=(host,))


def test_jobs_that_the_site_spread_are_not_packed_tighter():
    jobs = [on("n0", "1", 0, HOUR), on("n1", "2", 0, HOUR), on("n0", "3", 0, HOUR)]
    summary = study_of(alike(3, cores=4), jobs).summary()
    assert summary["logged_empty_node_hours"] == summary["replayed_empty_node_hours"] == 1


def test_a_seat_whose_machine_is_off_takes_the_most_recently_idle():
    trace = simulate(alike(2), [on("n0", "1", 0, 1000), on("n1", "2", 1030, 10)], "timeout", {"idle_s": 60})
    assert (starts(trace)["2"], trace.scores["cycles"], busy_hosts(trace)) == (1030, 0, ["n0"])


def test_a_site_that_takes_its_nodes_in_turn_keeps_them_all_on():
    jobs = [on(f"n{k % 3}", str(k), 100 * k, 90) for k in range(30)]
    assert actions(simulate(alike(3), jobs, "timeout", {"idle_s": 300})) == []


def test_a_delay_passes_down_a_chain_until_a_gap_absorbs_it():
    chain = [on("n0", "2", 1000, 500), on("n0", "3", 1000, 500, 1530), on("n0", "4", 1000, 10, 2120)]
    trace = simulate(alike(1, cores=2), [on("n0", "1", 0, 10), *chain], "timeout", {"idle_s": 60})
    assert starts(trace) == {"1": 0, "2": 1100, "3": 1600, "4": 2120}


def test_a_log_that_overcommits_a_node_is_replayed_as_logged_at_no_more_than_busy_watts():
    threads = [on("n0", "1", 0, HOUR, cores=8), on("n0", "2", 0, HOUR, cores=2)]
    study = study_of(alike(1, cores=4), threads)
    trace = study.trace(Policy("always_on"))
    assert (starts(trace), trace.scores["energy_kwh"]) == ({"1": 0, "2": 0}, pytest.approx(0.35))
    assert "draws at most its busy watts: 2 jobs" in " ".join(study.notes.assumptions)


def test_without_node_lists_an_overcommitted_log_keeps_its_starts_and_its_work():
    study = study_of(alike(1), [Job("1", 0, 100, logged_start=0), Job("2", 0, 100, logged_start=40)])
    trace = study.trace(Policy("always_on"))
    assert starts(trace) == {"1": 0, "2": 40}
    assert trace.scores["energy_kwh"] * 3.6e6 == pytest.approx(140 * 150 + 2 * 100 * 200)
    assert "30% of the core-hours find no room" in " ".join(study.notes.warnings)


def test_starts_that_cannot_be_true_on_a_cluster_of_guessed_size_invent_no_idle_time():
    log = job_log(
        [Job("1", 0, HOUR, logged_start=0), Job("2", 0, HOUR, logged_start=0), Job("3", 3 * HOUR, 0, 1, 3 * HOUR)]
    )
    study = PowerStudy(log, replace(cluster_of(alike(1)), real_names=False), default_settings(window="all"), Notes())
    assert study.summary()["idle_kwh"] == pytest.approx(0.15)
    assert "start as soon as they fit" in " ".join(study.notes.warnings)
    assert "at least 50% of the core-hours" in " ".join(study.notes.warnings)


def test_jobs_without_starts_are_scheduled_once_by_backfilling():
    jobs = [Job("1", 0, 100, cores=2), Job("wide", 1, 100, cores=3), Job("short", 2, 50)]
    trace = simulate(alike(3), jobs)
    assert (starts(trace), trace.scores["wait_mean_s"]) == ({"1": 0, "wide": 100, "short": 2}, 0)


def test_jobs_that_fill_their_nodes_fare_the_same_whether_packed_or_seated_as_scheduled(monkeypatch):
    draws = np.random.default_rng(0).integers([0, 1, 1], [40 * HOUR, HOUR, 6], (150, 3)).tolist()
    jobs = [Job(f"j{k}", submit, run, 4 * nodes, nodes=nodes) for k, (submit, run, nodes) in enumerate(sorted(draws))]
    assert prepare._fill_like_nodes(study_of(alike(8, cores=4), jobs).replay)
    packed = simulate(alike(8, cores=4), jobs, "timeout", {"idle_s": 600})
    monkeypatch.setattr(prepare, "_fill_like_nodes", lambda replay: False)
    seated = simulate(alike(8, cores=4), jobs, "timeout", {"idle_s": 600})
    assert (starts(packed), packed.scores) == (starts(seated), pytest.approx(seated.scores))


def test_an_array_that_fills_the_queue_does_not_keep_later_jobs_from_backfilling():
    array = [Job(f"a{k}", 0, 100, cores=2) for k in range(3000)]
    assert starts(simulate(alike(3), [*array, Job("small", 1, 50)], scheduler="easy"))["small"] == 1


def test_a_host_that_is_down_takes_one_machine_out_of_the_accounts(tmp_path):
    # The jobs of the seat n1 run on the first machine, n0, so the other goes down in its place.
    day = 1_704_067_200
    (tmp_path / "down.csv").write_text(f"start,end,node\n{day + 2 * HOUR},{day + 3 * HOUR},n0\n")
    jobs = [on("n1", "1", day, HOUR), on("n1", "2", day + HOUR, 3 * HOUR)]
    scores = simulate(alike(2), jobs, cluster={"outages": str(tmp_path / "down.csv")}).scores
    assert scores["idle_kwh"] == pytest.approx(3 * 0.15)


def test_easy_backfills_what_ends_before_the_reservation_or_fits_beside_it():
    jobs = [
        Job("running", 0, 100, cores=2),
        Job("head", 1, 100, cores=4),
        Job("spare", 2, 500),
        Job("long", 3, 500),
        Job("short", 4, 50, requested=96),
        Job("unsure", 5, 50, requested=96),
    ]
    easy, fcfs = (starts(simulate(alike(5), jobs, scheduler=scheduler)) for scheduler in ("easy", "fcfs"))
    assert easy == {"running": 0, "head": 100, "spare": 2, "long": 200, "short": 4, "unsure": 200}
    assert (fcfs["spare"], fcfs["short"]) == (100, 200)


@pytest.mark.parametrize(
    ("ask", "hosts"),
    [({}, 1), ({"memory_mb": 600}, 2), ({"whole": True}, 2), ({"gpus": 1}, 2), ({"nodes": 2, "cores": 2}, 2)],
)
def test_small_jobs_share_a_node_unless_they_need_more_than_cores(ask, hosts):
    nodes = alike(3, cores=8, memory_mb=1000, gpus=1)
    assert len(busy_hosts(simulate(nodes, [Job("1", 0, 10, **ask), Job("2", 0, 10, **ask)]))) == hosts


def test_a_job_stays_in_its_partition_and_blocks_no_other():
    nodes = [Node("a1", "a", partitions=("a",)), Node("b1", "b", partitions=("b",))]
    jobs = [Job("1", 0, 100, partition="b"), Job("2", 1, 100, partition="b"), Job("3", 2, 100, partition="a")]
    assert starts(simulate(nodes, jobs, scheduler="fcfs")) == {"1": 0, "2": 100, "3": 2}


def test_busy_power_follows_the_cores_and_gpus_in_use():
    trace = simulate(alike(1, cores=4, gpus=2), [Job("1", 0, HOUR, cores=1, gpus=1)], grid={"pue": 1.5})
    assert trace.scores["energy_kwh"] == pytest.approx((150 + 200 / 4 + 250) * 1.5 / 1000)


def test_a_job_wider_than_the_cluster_is_skipped_and_counted():
    summary = study_of(alike(2), [Job("1", 0, 10, cores=2), Job("2", 0, 10, cores=3)]).summary()
    assert (summary["jobs"], summary["skipped"]) == (1, {"wider than the cluster": 1})
    with pytest.raises(InputError, match="every job is wider"):
        study_of(alike(2), [Job("2", 0, 10, cores=3)])


def test_six_silent_hours_with_a_job_waiting_are_an_outage_and_cost_nothing():
    def energy_kwh(second_submit, outages):
        jobs = [Job("1", 0, HOUR, logged_start=0), Job("2", second_submit, HOUR, logged_start=8 * HOUR)]
        return simulate(alike(1), jobs, cluster={"outages": outages}).scores["energy_kwh"]

    assert energy_kwh(2 * HOUR, "auto") == pytest.approx(2 * 0.35 + 1 * 0.15)
    assert energy_kwh(2 * HOUR + 1, "auto") == energy_kwh(2 * HOUR, "none") == pytest.approx(2 * 0.35 + 7 * 0.15)


def test_a_changing_intensity_is_integrated_exactly(tmp_path):
    series = tmp_path / "carbon.csv"
    series.write_text("time,g/kWh\n2024-01-01T16:00Z,20\n2024-01-01T16:30Z,22\n2024-01-01T17:00Z,40\n")
    at_16_15 = 1_704_067_200 + 16 * HOUR + 900
    trace = simulate(alike(1, busy_w=1000), [Job("1", at_16_15, 1800)], grid={"carbon": str(series)})
    assert trace.scores["carbon_kg"] == pytest.approx(0.0105)


def test_work_delayed_past_the_end_of_the_window_is_still_charged():
    day = 1_704_067_200
    jobs = [Job("1", day, 60), Job("2", day + 1000, 1000)]
    trace = simulate(alike(1), jobs, "timeout", {"idle_s": 60}, end=day + 1500)
    busy_j = (trace.scores["energy_kwh"] - trace.scores["idle_kwh"]) * 3.6e6
    assert busy_j == pytest.approx(350 * (60 + 500))


def test_train_stops_at_the_cut_and_charges_the_wait_still_open():
    jobs = [Job("1", 0, 60), Job("2", 1000, 1060)]
    study = study_of(alike(1), jobs, split=0.5)
    policy = study.check(Policy("timeout", {"idle_s": 60}))
    train, test, whole = (study.score([policy], period)[0] for period in ("train", "test", "whole"))
    assert (train["wait_mean_s"], whole["wait_mean_s"]) == (30 / 2, 100 / 2)
    assert (train["energy_kwh"] + test["energy_kwh"]) * 1030 / (365 * 24 * HOUR) == pytest.approx(whole["energy_kwh"])


@pytest.mark.parametrize(("delayed", "qos"), [(9, 0), (10, 2.0), (11, 2.0)])
def test_qos_is_the_least_ratio_that_more_than_nine_tenths_keep(delayed, qos):
    waits_s = np.array([0] * (100 - delayed) + [2] * delayed)
    assert service(waits_s, np.zeros(100, int))["qos"] == qos


def test_wait_percentiles_are_by_nearest_rank():
    scores = service(np.arange(200), np.ones(200, int))
    assert (scores["wait_p95_s"], scores["wait_p99_s"], scores["delayed_share"]) == (189, 197, 199 / 200)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Policy("timout"), "Did you mean timeout"),
        (Policy("timeout", {"idle": 5}), "Did you mean idle_s"),
        (Policy("timeout", {"idle_s": -1}), "whole number from 0"),
        (Policy("timeout", {"keep_on": 3}), "more than the cluster's 2 nodes"),
        (Policy("fuzzy", {"w1": 1.5}), "from 0 to 1"),
        (Policy("fuzzy", {"terms": 1}), "from 2 to 50"),
    ],
)
def test_an_impossible_policy_is_refused(policy, message):
    with pytest.raises(InputError, match=message):
        study_of(alike(2), [Job("1", 0, 10)]).check(policy)


def test_a_log_that_spans_centuries_is_refused():
    with pytest.raises(InputError, match="end of job 2"):
        study_of(alike(1), [Job("1", 0, 10), Job("2", 0, 10**11)])


def test_a_node_that_has_used_up_its_boots_stays_on_until_a_day_has_passed():
    jobs = [Job("1", 0, 60), Job("2", 1200, 60), Job("3", 3 * 86_400, 60)]
    trace = simulate(alike(1), jobs, "timeout", {"idle_s": 60}, guards={"boots_per_day": 1})
    assert actions(trace)[:3] == [(120, "off"), (1200, "on"), (1200 + 86_400, "off")]


def test_boots_beyond_the_guard_wait_their_turn_and_so_does_their_job():
    jobs = [Job("1", 0, 10), Job("2", 1000, 10, cores=5)]
    trace = simulate(alike(5), jobs, "timeout", {"idle_s": 60}, guards={"booting": 2})
    assert [time for time, action in actions(trace) if action == "on"] == [1000, 1000, 1100, 1100, 1200]
    assert starts(trace)["2"] == 1300


@pytest.mark.parametrize("scheduler", ["logged", "easy"])
def test_on_slurm_a_wide_job_waits_for_its_nodes_to_boot_300_a_minute(scheduler):
    log = replace(job_log([Job("1", 0, 10), Job("2", 1000, 10, cores=700)]), format="sacct")
    study = PowerStudy(log, cluster_of(alike(700)), default_settings(window="all", scheduler=scheduler), Notes())
    policy = study.check(Policy("timeout", {"idle_s": 60}))
    trace = study.trace(policy)
    assert [time for time, action in actions(trace) if action == "on"] == [1000] * 300 + [1060] * 300 + [1120] * 100
    assert trace.scores["wait_p99_s"] == starts(trace)["2"] - 1000 == 120 + 100 + 15
    assert study.site(policy).resume_rate == 300


def test_accounts_hold_where_the_cut_falls_on_the_end():
    study = study_of(alike(1), [Job("1", 1_704_067_200, 1)], window="auto")
    assert study.span.cut_s == study.span.end_s
    assert study.summary()["utilisation"] == pytest.approx(1)


def test_a_description_counts_the_nodes_that_a_guard_keeps_on():
    study = study_of(alike(4), [Job("1", 0, 1)], guards={"keep_on": "n3"})
    assert study.describe(study.check(Policy("timeout", {"keep_on": 1}))) == ["off after 30 min, 2 kept on"]
