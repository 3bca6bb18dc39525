"""The placement study from the command line, from a workflow to its exports."""

import csv
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
import yaml

import ecofront
from moo.inputs.tasks import read_runs
from moo.notes import Notes
from moo.runs.pruning import pruned
from moo.runs.tune import tune_study
from moo.search.plan import Evaluation
from moo.settings import default_settings
from moo.studies.placement.prepare import Model
from moo.studies.placement.study import PlacementStudy
from policies.space import Policy
from tests.cli.helpers import refusal, succeeds
from tests.studies.placement.cases import REGIONS, real_carbon

KEYS = ["study=placement", "cluster.cores=2", "cluster.nodes=2", "placement.budget=0.7", "placement.effort=0.2"]
ODD_NAME = "!it's (a.b)\\u000a"


def write_workflow(path, **changes):
    jobs = [
        {"name": "split", "category": "split", "runtime": 1000, "parents": []},
        *({"name": f"map{n}", "category": "map", "runtime": 300, "parents": ["split"]} for n in range(8)),
        *({"name": f"odd{n}", "category": ODD_NAME, "runtime": 600, "parents": ["map0"]} for n in range(3)),
    ]
    jobs[0] = {name: value for name, value in (jobs[0] | changes).items() if value is not None}
    path.write_text(json.dumps({"name": "flow", "schemaVersion": "1.2", "workflow": {"jobs": jobs}}))
    return path


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placement")
    succeeds("tune", write_workflow(folder / "flow.json"), *KEYS, "evaluations=40", f"out={folder / 'run'}")
    ids = {row["name"]: row["id"] for row in rows_of(folder / "run/front.csv")}
    for name in ("50/50", "mashup"):
        succeeds("pick", folder / "run", "--id", ids[name], "-o", folder / f"{name[:2]}.yaml")
    return folder


def test_the_front_has_the_papers_baselines_and_only_those_that_say_so_break_the_budget(folder):
    rows = rows_of(folder / "run/front.csv")
    names = ["hpc_only", "serverless_only", "carbon_opt", "time_opt", "mashup", "25/75", "50/50", "75/25"]
    assert [row["name"] for row in rows if row["kind"] == "baseline"] == names
    budget = 0.7 * float(rows[1]["test_cloud_money"])
    assert all(float(row["test_cloud_money"]) <= budget for row in rows if row["family"] == "weighted")
    assert "It ignores the budget." in yaml.safe_load((folder / "ma.yaml").read_text())["description"]


def test_pick_takes_a_baseline_that_ignores_the_budget_only_by_name(folder, tmp_path):
    least = ["pick", folder / "run", "--minimize", "footprint_kg", "-o"]
    assert "passed over, since it ignores the budget" in succeeds(*least, tmp_path / "kept.yaml").err
    assert yaml.safe_load((tmp_path / "kept.yaml").read_text())["family"] == "weighted"
    assert "ignores the budget" in succeeds(*least, tmp_path / "named.yaml", "--family", "carbon_opt").err


def test_utilisation_is_never_minimised_or_capped(folder, tmp_path):
    pick, tune = ["pick", folder / "run", "-o", tmp_path / "p.yaml"], ["tune", folder / "flow.json", *KEYS]
    for words in (
        [*pick, "--minimize", "home_utilisation"],
        [*pick, "--max", "home_utilisation=0.5"],
        [*tune, "objectives=[qos,home_utilisation]", f"out={tmp_path / 'run'}"],
        [*tune, "limits.home_utilisation=0.5", f"out={tmp_path / 'run'}"],
    ):
        assert "more home_utilisation is better" in refusal(*words)


def test_simulate_writes_each_task_of_one_submission_and_draws_it(folder, tmp_path):
    keys = ["placement.submit=2023-06-01T12:00", f"out={tmp_path / 'run'}"]
    succeeds("simulate", folder / "flow.json", "--policy", folder / "50.yaml", *keys)
    rows, scores = rows_of(tmp_path / "run/tasks.csv"), json.loads((tmp_path / "run/scores.json").read_text())
    assert list(rows[0]) == ["task", "phase", "site", "start", "end", "carbon_kg", "money"]
    assert float(rows[0]["start"]) == 1_685_620_800 + scores["queue_wait_s"]
    assert sum(float(row["carbon_kg"]) for row in rows) == pytest.approx(scores["carbon_kg"], rel=1e-4)
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert all(title in page for title in ("Tasks by site", "Where the time went", "Where the money went"))


def test_the_tasks_of_a_chosen_submission_add_up_to_its_scores_on_grids_that_vary(tmp_path):
    keys = ["study=placement", "workload.days=9", "placement.forecast=seasonal", "placement.effort=0.1", "policy=75/25"]
    said = succeeds("simulate", "-v", *keys, "placement.submit=2023-01-05T07:00", f"out={tmp_path / 'run'}").out
    rows, scores = rows_of(tmp_path / "run/tasks.csv"), json.loads((tmp_path / "run/scores.json").read_text())
    for name in ("carbon_kg", "money"):
        assert sum(float(row[name]) for row in rows) == pytest.approx(scores[name], rel=1e-9)
    for words in ("Carbon 75%, time 25%", "the one submission at 2023-01-05 07:00", "except in home_utilisation"):
        assert words in " ".join(said.split())


def test_a_rise_in_utilisation_is_drawn_as_a_gain(folder, tmp_path):
    succeeds("simulate", folder / "flow.json", *KEYS, "policy=hpc_only", "policy.nodes=1", f"out={tmp_path / 'run'}")
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    tones = dict(re.findall(r'>(\w+)</code></th>(?:(?!</tr>).)*?number (better|worse)">\+', page, re.DOTALL))
    assert (tones["home_utilisation"], tones["qos"]) == ("better", "worse")


def test_several_workflows_are_scored_by_their_mean(folder, tmp_path):
    flows, keys = (
        [folder / "flow.json", write_workflow(tmp_path / "long.json", runtime=3000)],
        [*KEYS, "policy=hpc_only"],
    )
    succeeds("simulate", *flows, *keys, f"out={tmp_path / 'run'}")
    # 120 s in the queue, two waves of 300 s and one of 600, after a split of 1000 or 3000.
    assert json.loads((tmp_path / "run/scores.json").read_text())["qos"] == 3320
    assert rows_of(tmp_path / "run/tasks.csv")[-1]["task"].startswith("long.json:odd")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"parents": ["odd0"]}, "cycle"), ({"parents": ["ghost"]}, "ghost"), ({"runtime": None}, "run time")],
)
def test_a_broken_workflow_gets_one_clear_error(tmp_path, changes, cause):
    assert cause in refusal("inspect", write_workflow(tmp_path / "flow.json", **changes), *KEYS)


def test_a_plan_names_every_task_and_keeps_the_budget(folder):
    plan = json.loads(succeeds("export", folder / "50.yaml", "--to", "plan", "--start", "2031-05-04T10:00").out)
    assert (plan["format"], plan["start"], len(plan["tasks"])) == (1, "2031-05-04T10:00:00+00:00", 12)
    assert plan["tasks"]["split"] == "home"
    assert 0 < plan["predicted"]["cloud_money"] <= plan["budget"]


def test_a_plan_can_be_made_for_another_workflow(folder, tmp_path):
    other = write_workflow(tmp_path / "other.json", runtime=5)
    assert (
        json.loads(succeeds("export", folder / "50.yaml", "--to", "plan", "--input", other).out)["workflow"]
        == other.name
    )


def test_nextflow_gets_an_executor_for_each_process_and_is_told_what_that_loses(folder):
    config = succeeds("export", folder / "50.yaml", "--to", "nextflow").out
    executors = dict(re.findall(r"withName: '([^']*)' \{\n +executor = '(\w+)'\n", config))
    odd = r"\\x{21}it\\x{27}s\\x{20}\\x{28}a\\x{2e}b\\x{29}\\x{5c}u000a"
    assert executors == {"split": "slurm", "map": "awsbatch", odd: "slurm"}
    assert all(words in config for words in ("What is lost", "By task:", "By process:", "aws.region = 'sa-east-1'"))


def test_nextflow_selects_wfcommons_names_and_leaves_the_queues_at_home_alone(folder, tmp_path):
    other = write_workflow(tmp_path / "other.json", category="NFCORE_BACASS.BACASS.FASTQC")
    config = succeeds("export", folder / "50.yaml", "--to", "nextflow", "--input", other).out
    assert "withName: 'NFCORE_BACASS:BACASS:FASTQC' {\n        executor = 'slurm'\n    }" in config
    assert re.findall(r"\bqueue = (.*)", config) == ["params.ecofront_cloud_queue"]


def write_carbon(path, until, values):
    hours = (until - timedelta(hours=back) for back in range(len(values), 0, -1))
    rows = (f"{hour.isoformat()},{value}\n" for hour, value in zip(hours, values, strict=True))
    path.write_text("time,carbon_intensity_g_per_kwh\n" + "".join(rows))
    return path


def test_a_plan_follows_todays_intensities(folder, tmp_path):
    def sites(*words):
        return set(json.loads(succeeds("export", folder / "50.yaml", "--to", "plan", *words).out)["tasks"].values())

    # Ireland is clean in the mornings of the last two days, and Brazil's yearly mean is 102.
    series = write_carbon(tmp_path / "ie.csv", datetime(2031, 5, 4, tzinfo=UTC), ([5] * 12 + [900] * 12) * 2)
    assert sites("--carbon", f"eu-west-1={series}", "--start", "2031-05-04T03:00") == {"home", "eu-west-1"}
    assert sites("--carbon", f"eu-west-1={series}", "--start", "2031-05-04T15:00") == {"home", "sa-east-1"}
    assert sites("--carbon", "sa-east-1=900", "--carbon", "us-east-1=1") == {"home", "us-east-1"}
    export = ["export", folder / "50.yaml", "--to", "plan", "--start", "2031-05-09", "--carbon"]
    assert "neither covers 2031-05-09" in refusal(*export, f"eu-west-1={series}")
    assert "eu-west-1" in refusal(*export, "eu-west=5")
    assert "not an intensity" in refusal(*export, "home=-5")


def test_a_plan_with_carbon_is_for_now_and_reckons_with_that_carbon(folder):
    before = datetime.now(UTC).replace(microsecond=0)
    carbon = dict.fromkeys(("home", *REGIONS), 250)
    plan = json.loads(ecofront.export(folder / "50.yaml", to="plan", carbon=carbon)["plan.json"])
    assert before <= datetime.fromisoformat(plan["start"]) <= datetime.now(UTC)
    assert plan["predicted"]["carbon_kg"] == pytest.approx(0.25 * plan["predicted"]["energy_kwh"])


def test_a_plan_warns_of_a_series_that_does_not_reach_its_start(folder, tmp_path):
    policy = yaml.safe_load((folder / "50.yaml").read_text())
    series = write_carbon(tmp_path / "home.csv", datetime(2023, 2, 1, tzinfo=UTC), [300, 400] * 200)
    policy["assumptions"]["grid"]["carbon"] = str(series)
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(policy))
    export = ["export", tmp_path / "p.yaml", "--to", "plan", "--start"]
    assert "No series reaches the submission for home" in succeeds(*export, "2031-05-04").err
    assert "taken as they stand until 2023-02-01" in succeeds(*export, "2023-02-02").err
    series.unlink()
    assert "No series reaches" not in succeeds(*export, "2031-05-04", "--carbon", "120").err


def test_krake_gets_weights_that_rank_the_cleanest_region_first(folder, tmp_path):
    succeeds("export", folder / "50.yaml", "--to", "krake", "-o", tmp_path)
    merits = next(yaml.safe_load_all((tmp_path / "krake-metrics.yaml").read_text()))["spec"]["static"]["metrics"]
    scores = {
        line.split()[4]: sum(
            merits[name] * float(weight) for name, weight in re.findall(r"metric (\S+) ([\d.]+)", line)
        )
        for line in (tmp_path / "krake-clusters.sh").read_text().splitlines()[1:]
    }
    assert (len(scores), max(scores, key=scores.get)) == (7, "sa-east-1")
    assert "has no weights" in refusal("export", folder / "ma.yaml", "--to", "krake")


def test_every_real_workflow_runs_on_the_real_grids_within_its_budget(data):
    keys = {"forecast": "seasonal", "submissions": 1, "effort": 0.1}
    settings = default_settings(study="placement", placement=keys, **real_carbon(data / "carbon"))
    paths = sorted((data / "workflows").iterdir())
    study = PlacementStudy(Model.of(read_runs(paths, "UTC", Notes()), paths, settings, Notes()), Notes())
    runs = next(study.trace(Policy("weighted"), "test").tables["runs"]())
    assert len(runs["qos"]) == len(paths) > 15
    assert (runs["carbon_kg"] > 0).all()
    assert (runs["cloud_money"] <= [each.budget * (1 + 1e-9) for each in study.model.simulators]).all()


def test_the_search_starts_from_as_fast_and_as_clean_a_plan_as_no_budget_gives(data):
    # Here no part of the work is worth sending away alone, so a search that starts at home finds no slope.
    settings = default_settings(study="placement", placement={"submissions": 2}, **real_carbon(data / "carbon"))
    study = PlacementStudy.open([data / "workflows/montage-chameleon-2mass-005d-001.json"], settings, print)
    starts = study.score([Policy("weighted", each) for each in study.spaces()["weighted"].starts], "train")
    for family, score in (("time_opt", "qos"), ("carbon_opt", "footprint_kg")):
        assert min(each[score] for each in starts) <= 1.01 * study.score([Policy(family)], "train")[0][score]


def test_without_a_budget_each_policy_has_its_own_and_the_front_shows_what_it_buys(tmp_path):
    keys = [key for key in KEYS if "budget" not in key]
    run = tmp_path / "run"
    succeeds("tune", write_workflow(tmp_path / "flow.json"), *keys, "evaluations=40", f"out={run}")
    rows = json.loads((run / "run.json").read_text())["rows"]
    serverless = json.loads(succeeds("inspect", tmp_path / "flow.json", *keys, "--json").out)["workflows"][0]
    spent = {
        row["policy"]["parameters"]["budget_share"]: row["test"]["cloud_money"] / serverless["serverless_money"]
        for row in rows
        if row["policy"]["family"] == "weighted"
    }
    assert all(share <= budget + 1e-9 for budget, share in spent.items())
    assert max(spent.values()) > 0.9 and "What money buys" in (run / "report.html").read_text(encoding="utf-8")
    succeeds("pick", run, "--minimize", "footprint_kg", "--max", "qos=200%", "--max", "qos=1e9", "-o", run / "p.yaml")
    own = yaml.safe_load((run / "p.yaml").read_text())["parameters"]["budget_share"]
    plan = json.loads(succeeds("export", run / "p.yaml", "--to", "plan").out)
    assert own > 0.4 and plan["budget"] == pytest.approx(own * serverless["serverless_money"])
    succeeds("simulate", tmp_path / "flow.json", "--policy", run / "p.yaml", "placement.budget=0", f"out={run / 's'}")
    assert json.loads((run / "s/scores.json").read_text())["cloud_money"] == 0


def test_a_budget_that_does_not_bind_is_cut_to_a_fifth_above_what_is_spent(tmp_path):
    settings = default_settings(study="placement", cluster={"cores": 2, "nodes": 2}, placement={"effort": 0.02})
    study = PlacementStudy.open([write_workflow(tmp_path / "flow.json")], settings, print)
    slack = study.check(Policy("weighted", {"carbon_weight": 0.5, "time_weight": 0.5, "budget_share": 4}))
    scores, home = study.score([slack, Policy("hpc_only")], "train")
    row = pruned(study, study.spaces()["weighted"], Evaluation(slack, scores), home, ["qos", "footprint_kg"], {})
    spent = scores["cloud_money"] / study.model.simulators[0].problem.serverless_money
    assert 0 < 1.2 * spent <= row.policy.parameters["budget_share"] < 1.2 * spent + 0.01
    assert row.scores == pytest.approx(scores)


def test_a_plan_that_is_faster_but_dirtier_than_home_is_at_most_the_careful_suggestion(data):
    settings = default_settings(study="placement", placement={"effort": 0.1}, evaluations=60, workers=1)
    study = PlacementStudy.open([data / "workflows/blast-chameleon-small-001.json"], settings, print)
    run = tune_study(study, settings, [])
    careful, home = run.row(run.suggestions["careful"]).train, run.reference.train
    assert careful["qos"] < 0.9 * home["qos"] and careful["footprint_kg"] > 4 * home["footprint_kg"]
    assert run.suggestions["balanced"] == run.reference.id


def test_a_search_on_a_sample_gives_full_scores_and_a_verdict_with_its_price(tmp_path):
    keys = {"cluster": {"cores": 2, "nodes": 2}, "workload": {"days": 60}, "evaluations": 144, "workers": 1}
    settings = default_settings(study="placement", placement={"effort": 0.02, "forecast": "seasonal"}, **keys)
    tables = read_runs([write_workflow(tmp_path / "flow.json")], "UTC", Notes(), settings.date_order)
    run = tune_study(PlacementStudy(Model.of(tables, [], settings, Notes()), Notes()), settings, [])
    assert "on a sample of the train period" in " ".join(run.notes.assumptions)
    row, afresh = run.row(run.suggestions["balanced"]), Model.of(tables, [], settings, Notes())
    assert PlacementStudy(afresh, Notes()).score([row.policy], "train") == [row.train]
    costs = (f"{each.whole['total_money']:.3g}" for each in (row, run.reference))
    assert "a run costs {} USD instead of {}.".format(*costs) in run.findings[0]
