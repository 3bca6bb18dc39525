"""The page of one tune, and the sentences and charts of its checks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from moo.contract import Study
from moo.formatting import counted, number
from moo.report import parts, sentences
from moo.report.answer import grade, stressed_savings
from moo.report.explorer import explorer, level_of
from moo.report.first_screen import first_screen
from moo.report.parts import Measure, Tile, given_inputs, run_measures, tiles
from moo.report.picture import front_svg
from moo.report.rendering import drawn, render
from moo.report.sentences import recommended, verdict
from moo.report.waits import wait_views, worst_case
from moo.report.wording import interval_text, meaning_of, period_text, with_qos_explained
from moo.results.folder import VIEWS_FILE, Views, views_text
from moo.results.run import Fold, Row, Run
from moo.results.uncertainty import CONFIDENCE, FEWEST_BLOCKS
from moo.settings import stored_values
from moo.views import MOST_WEEKS_CHARS, Axis, Chart, Curve, Mark, Value, View, Weeks
from policies.space import Policy
from policies.units import YEAR_S

NAME = "report.html"
PICTURE_WIDTHS_PX = (720, 340)
"""For paper or a laptop, and for a phone."""


def tuning_files(run: Run, study: Study, folder: Path) -> dict[str, str]:
    """The report's files in a run folder, by name. After an interrupt nothing more is replayed."""
    first = choice.row.id if (choice := recommended(run)) else ""
    views = {} if run.interrupted else _dashboards(study, {row.id: row.policy for row in run.advised}, first)
    stored = {VIEWS_FILE: views_text(views)} if any(views.values()) else {}
    return {NAME: tuning_page(run, folder, views), **stored}


def _dashboards(study: Study, policies: Mapping[str, Policy], first: str) -> Views:
    """Each row's views, with as many of their weeks as a page has room for. Those of the row `first` come first."""
    room = MOST_WEEKS_CHARS

    def cut(view: View) -> View:
        nonlocal room
        if not isinstance(view, Weeks):
            return view
        used = list(accumulate((len(week.changes) for week in view.weeks), initial=len(view.lanes)))[1:]
        weeks = [
            week if size <= room else replace(week, changes="") for week, size in zip(view.weeks, used, strict=True)
        ]
        room -= used[-1]
        return replace(view, weeks=weeks, lanes=view.lanes if weeks[0].changes else "")

    in_turn = sorted(policies, key=lambda id: id != first)
    kept = {id: list(map(cut, study.views_within(policies[id], "test", room))) for id in in_turn}
    return {id: kept[id] for id in policies}


def tuning_page(run: Run, folder: Path, views: Views | None = None) -> str:
    """The page of a run that lies in `folder`, which its commands name. `views` are of the test period."""
    labelled, settings, zone = run_measures(run), stored_values(run.settings), run.span.timezone
    subject = parts.subject(given_inputs(run.inputs, settings))
    if run.notes.withheld:
        keys = list(parts.keys(settings))
        return render("withheld.html", [folder], {"views": {}}, kind="Tuning", subject=subject, run=run, keys=keys)
    first, dials = first_screen(run, folder), run.entry.dials(run)
    waits = run.checks.waits.get(first.row.id) if first.row else None
    groups: Views = {
        "waits": wait_views(waits) if waits else [],
        "folds": fold_charts(run, labelled),
        "convergence": convergence_charts(run),
        **{f"of {id}": own for id, own in (views or {}).items()},
    }
    data = {
        "views": {name: drawn(own, zone) for name, own in groups.items()},
        "front": explorer(run, labelled, folder, first.row),
        "dials": [vars(dial) for dial in dials],
    }
    return render(
        "tuning.html",
        [folder],
        data,
        kind="Tuning",
        subject=subject,
        run=run,
        folder=folder,
        measures=labelled,
        first=first,
        dials=dials,
        pictures=[front_svg(run, width_px) for width_px in PICTURE_WIDTHS_PX],
        worst_case=worst_case(waits, zone) if waits else "",
        dashboards=[row for row in run.advised if views and views.get(row.id)],
        level_of=level_of,
        questions=_questions(run, labelled),
        tiles=_tiles(run, first.row, labelled) if first.row else [],
        stresses=sentences.stress_figures(run, run.advised),
        search_sentences=_on_search(run),
        keys=list(parts.keys(settings)),
    )


@dataclass(frozen=True)
class Question:
    asked: str
    short: str
    sentences: list[str]


def _questions(run: Run, measures: Mapping[str, Measure]) -> list[Question]:
    """The evidence behind the first screen."""
    found, choice = verdict(run), recommended(run)
    told = [with_qos_explained(each, run.scores) for each in found.reasons if each != run.scaled_up]
    reasons = [Question(found.question, found.answer, told)] if found.reasons else []
    return [_sureness(run, choice.row, measures[run.saved_score]), *reasons] if choice else reasons


def _tiles(run: Run, row: Row, measures: Mapping[str, Measure]) -> list[Tile]:
    own, before = run.rates(row), run.rates(run.reference)
    return tiles(measures, own, before, row.whole_intervals, run.service_score, run.saved_score)


def _on_search(run: Run) -> list[str]:
    tried = (
        f"It tried {run.evaluations:,} {'policy' if run.evaluations == 1 else 'policies'} with "
        f"{run.settings.algorithm} on {period_text(run.span, 'train')}{sentences.limited(run)}, "
        f"and made these least: {'; '.join(meaning_of(run.scores, name) for name in run.objectives)}."
    )
    ranges = [] if run.interrupted else [sentences.interval_caption(run)]
    found = [tried, *ranges, *sentences.search_sentences(run), *sentences.advantage_sentences(run)]
    return [with_qos_explained(each, run.scores) for each in found]


def _sureness(run: Run, row: Row, goal: Measure) -> Question:
    evidence = [*_on_luck(run, row, goal), *_on_folds(run, row), *_on_stresses(run, row, goal), *_on_figures(run)]
    return Question(f"How sure is {row.id}'s saving?", grade(run, row), evidence)


def _on_luck(run: Run, row: Row, goal: Measure) -> Iterator[str]:
    whole, test = (number(run.rate_saved(row, goal.name, period)) for period in ("whole", "test"))
    sentence = (
        f"It saves {whole} {goal.rate} over the whole window. The check is the test period, which the search never "
        f"saw: there it saves {test}"
    )
    if interval := row.intervals.get(goal.name):
        yield f"{sentence} ({CONFIDENCE:.0%} interval {interval_text(interval)})."
    elif run.reference.intervals or run.interrupted:
        yield f"{sentence}."
    else:
        yield f"{sentence}. An interval for that would need a test period of {FEWEST_BLOCKS} weeks."


def _on_folds(run: Run, row: Row) -> Iterator[str]:
    folds = [fold.scores for fold in run.checks.folds if row.id in fold.scores]
    if len(folds) > 1:
        better = sum(fold[row.id][run.saved_score] < fold[run.reference.id][run.saved_score] for fold in folds)
        some = "all" if better == len(folds) else f"{better} of the"
        yield f"It saves in {some} {len(folds)} stretches of the window."


def _on_stresses(run: Run, row: Row, goal: Measure) -> Iterator[str]:
    if savings := stressed_savings(run, row):
        name, saving = min(savings.items(), key=lambda entry: entry[1])
        outcome = f"{'saves' if saving >= 0 else 'loses'} {number(abs(saving))} {goal.rate}"
        yield f"In the worst of {counted(len(savings), 'changed assumption')} ({name}) it {outcome} on the test period."


def _on_figures(run: Run) -> Iterator[str]:
    if assumed := sum(figure.assumed for figure in run.figures):
        some = "All" if assumed == len(run.figures) else f"{assumed} of the"
        yield f"{some} {len(run.figures)} figures behind it are still defaults, not your site's own."


EVALUATIONS = Axis("Evaluations", "policies tried")
HYPERVOLUME = Axis("Hypervolume", "final front = 1")


def fold_charts(run: Run, measures: Mapping[str, Measure]) -> list[Chart]:
    folds, goal, service = run.checks.folds, measures[run.saved_score], measures[run.service_score]
    choice = recommended(run)
    if not folds or choice is None:
        return []

    def rise(fold: Fold, row: Row, measure: Measure) -> float:
        """Amounts are yearly rates, so that stretches of unequal length compare."""
        scale = YEAR_S / (fold.end_s - fold.start_s) if measure.amount and not run.per_run else 1
        return measure.scale * scale * (fold.scores[row.id][measure.name] - fold.scores[run.reference.id][measure.name])

    def chart(title: str, axis: Axis, value: Callable[[Fold, Row], float]) -> Chart:
        times: list[Value] = [edge_s for fold in folds for edge_s in (fold.start_s, fold.end_s)]
        curves = [
            Curve(
                f"{row.id} {sentences.label(run, row)}",
                times,
                [value(fold, row) for fold in folds for _ in range(2)],
                "line" if row.id in run.suggestions.values() else "dashed",
            )
            for row in run.advised
            if row.id in run.suggestions.values() or row is choice.row
        ]
        caption = f"Against {run.reference.name}, in each stretch of about a month, or less in a short window."
        return Chart(title, caption, Axis("Time", kind="time"), axis, curves, marks=[Mark(run.span.cut_s, "test")])

    return [
        chart(
            f"{goal.saved_label}, over time", Axis("Saved", goal.axis_unit), lambda fold, row: -rise(fold, row, goal)
        ),
        chart(
            f"{service.label}, over time", Axis("Added", service.axis_unit), lambda fold, row: rise(fold, row, service)
        ),
    ]


def convergence_charts(run: Run) -> list[Chart]:
    curves = [
        Curve(f"seed {each.seed}", list(each.evaluations), list(each.hypervolume), "step") for each in run.convergence
    ]
    caption = (
        "How much of the space of the objectives the front covers. A curve that still rises asks for more evaluations."
    )
    return [Chart("Hypervolume by evaluations", caption, EVALUATIONS, HYPERVOLUME, curves, wide=True)] if curves else []
