from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from plotly.offline import get_plotlyjs

import ecofront
from moo.formatting import number
from moo.notes import Notes
from moo.report import sentences
from moo.report.first_screen import first_screen
from moo.report.picture import front_svg
from moo.report.rendering import lightened
from moo.report.sentences import recommended
from moo.report.tuning_page import _dashboards, tuning_page
from moo.report.wording import shell_word
from moo.results.picking import pick
from moo.results.policy_file import policy_text
from moo.results.run import Interval
from moo.views import MOST_WEEKS_CHARS, Week, Weeks
from tests.report.helpers import MARKUP, RELEASED, Page
from tests.studies.toy import tuned


@pytest.fixture(scope="module")
def page(folder):
    return Page(folder / "report.html")


@pytest.fixture(scope="module")
def toy():
    return replace(tuned(evaluations=30), summary={"read": "A toy.", "facts": [], "skipped": {}})


def with_yearly(run, id, intervals=None, **scores):
    """Over the toy's window of two years. The test period is left as it is."""
    whole = {name: value * (1 if name == "wait_mean_s" else 2) for name, value in scores.items()}
    changed = replace(run.row(id), whole=run.row(id).whole | whole, whole_intervals=intervals or {})
    return replace(run, rows=[changed if row.id == id else row for row in run.rows])


def priced(run, money, **more):
    """Always-on's bill is 10,000 a year, and that of the balanced policies `money`."""
    run = with_yearly(run, run.reference.id, money=10_000)
    for suggestions in (run.suggestions, run.stand_ins):
        run = with_yearly(run, suggestions["balanced"], money=money, **more)
    return run


def text_of(run):
    return Page(tuning_page(run, Path("run"))).text


def test_the_page_needs_no_other_file_and_stays_under_7_mb(folder, page):
    assert {
        value[0] if value.startswith("#") else value[:5] for name, value in page.attributes if name in ("src", "href")
    } == {"#", "data:"}
    assert (folder / "report.html").stat().st_size < 7e6


def test_the_page_gives_the_saving_its_cost_and_its_range(toy):
    run = with_yearly(toy, toy.reference.id, energy_kwh=4000, wear_money=100)
    run = priced(run, 8500, intervals={"money": Interval(1200, 1800)}, energy_kwh=3000, wear_money=350, wait_mean_s=300)
    text = text_of(run)
    assert "Money saved 1,500 EUR a year 15.0% of an electricity bill of 10,000 likely 1,200 to 1,800" in text
    assert "Energy saved 1,000 kWh a year 25.0% of 4,000" in text
    assert "Wear added 250 EUR a year" in text
    assert "how much varies with the period" in text
    assert "The saving is clear of the noise." in text_of(toy)


def test_a_loss_is_called_a_loss(toy):
    run = priced(toy, 10_200)
    assert "loses 200 EUR a year" in sentences.headline(run)
    assert "loses 200 EUR a year" in text_of(run)


def test_a_saving_whose_range_reaches_zero_is_not_called_sure(toy):
    assert "Not sure" in text_of(priced(toy, 9900, intervals={"money": Interval(-50, 250)}))


def test_the_headline_is_the_balanced_policys_saving_on_the_bill(toy):
    assert "saves 1,500 EUR a year on the electricity bill (15.0%" in sentences.headline(priced(toy, 8500))


def test_the_plain_stand_in_is_recommended_where_a_controller_gains_nothing(toy):
    assert "Is plain slurm.conf enough? It works, but a controller saves more." in text_of(toy)
    gains = {name: replace(gain, saving=0.0) for name, gain in toy.checks.gains.items()}
    run = replace(toy, checks=replace(toy.checks, gains=gains))
    assert recommended(run).row.id == toy.stand_ins["balanced"]
    assert "Is plain slurm.conf enough? Yes." in text_of(run)


def test_the_figures_are_of_the_policy_that_a_studys_conclusion_names(toy):
    careful = toy.suggestions["careful"]
    text = text_of(replace(toy, static_family="", stand_ins={}, findings=[f"Take {careful}.", "Because."]))
    assert f"Take {careful}. What to do Use policy {careful}:" in text
    assert "slurm.conf enough" not in text


def test_a_run_in_which_nothing_pays_says_so(toy):
    text = text_of(replace(toy, suggestions={}, stand_ins={}))
    assert "no policy saves money" in text
    assert "What to do" not in text


def test_every_rows_download_is_the_file_that_pick_writes(run, page):
    front = page.data["front"]
    files = {row["id"]: "".join(front["blocks"][place] for place in row["file"]) for row in front["rows"]}
    assert files == {row.id: policy_text(pick(run, limits={}, id=row.id).policy_file) for row in run.rows}
    assert sum(map(len, front["blocks"])) < sum(map(len, files.values())) / 2


def test_a_warning_about_another_policy_stays_off_the_first_screen(toy):
    own = recommended(toy).row.id
    other = next(row.id for row in toy.rows[1:] if row.id != own)
    warnings = ["Set `grid.price`.", f"{other} breaks a limit.", f"{own} breaks a limit on qos."]
    found = first_screen(replace(toy, notes=Notes([], warnings)), Path("run"))
    assert (found.warnings[0], found.other_warnings) == (warnings[0], [warnings[1]])
    assert found.warnings[1].startswith(warnings[2]) and "nothing to do with Slurm's QOS" in found.warnings[1]


def test_the_picture_puts_each_policy_where_its_scores_say(run):
    points = ElementTree.fromstring(front_svg(run)).findall(".//*[@data-id]")
    places = {each.get("data-id"): [*map(float, each.get("d")[1:].partition("m")[0].split())] for each in points}
    xs, ys = zip(*(places[row.id] for row in run.rows), strict=True)
    assert np.corrcoef(ys, [row.whole["money"] for row in run.rows])[0, 1] > 0.9999
    by_wait = [x for _, x in sorted(zip((row.whole["wait_mean_s"] for row in run.rows), xs, strict=True))]
    assert by_wait == sorted(by_wait) and by_wait[0] < 100 and by_wait[-1] > 650


def test_a_notebook_shows_a_tune_with_its_front_and_a_simulation_as_its_table(folder, run, tmp_path):
    html = ecofront.load_run(folder)._repr_html_()
    assert (html.count("data-id="), "<script" in html) == (len(run.rows), False)
    assert "of the electricity bill" in html
    assert "<table" in ecofront.load_run(RELEASED / "simulate")._repr_html_()


def test_users_text_stays_text_in_the_picture(toy):
    picture = ElementTree.fromstring(front_svg(replace(toy, currency=MARKUP), 2000))
    assert MARKUP in "".join(picture.itertext())


def test_the_weeks_of_the_recommended_policy_get_the_room_first():
    third = "x" * (MOST_WEEKS_CHARS // 3 - 1)
    view = Weeks("", "", "node", "n", {}, [], [Week(0, 1, third), Week(1, 2, third)])
    rooms = []
    study = SimpleNamespace(views_within=lambda policy, period, room: rooms.append(room) or [view])
    kept = _dashboards(study, dict.fromkeys(["p1", "p2", "p3"]), "p2")
    assert rooms[:2] == [MOST_WEEKS_CHARS, MOST_WEEKS_CHARS // 3 + 1]
    assert [[bool(week.changes) for week in own.weeks] for [own] in kept.values()] == [[1, 0], [1, 1], [0, 0]]


def test_each_suggestion_has_its_dashboard_and_each_restart_its_convergence(run, page):
    assert {name for name in page.data["views"] if name.startswith("of ")} == {f"of {row.id}" for row in run.advised}
    [curve] = page.view("convergence", "Hypervolume by evaluations")["curves"]
    assert (curve["x"][-1], curve["y"][-1]) == (60, 1)


def test_every_assumption_stands_with_its_key(run, page):
    assert all(sentence in page.text for sentence in run.notes.assumptions)
    assert "cluster.idle_w 150 W idle assumed" in page.text
    assert "wear.swing_k 26 K how far a server cools" in page.text


def test_the_installed_plotly_can_be_lightened_and_any_other_stays_whole():
    assert lightened(get_plotlyjs()).count("register(neededModules([") == 1
    assert lightened("Plotly.register([bar(),pie()])") == "Plotly.register([bar(),pie()])"


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234567.8, "1,234,568"), (-250.4, "-250"), (99.99, "100"), (12.345, "12.3"), (0.04567, "0.0457"), (-0.0, "0")],
)
def test_numbers_are_short_and_plain(value, text):
    assert number(value) == text


def test_a_folder_named_like_a_flag_stays_a_path():
    assert shell_word(Path("-m")) == "./-m"
