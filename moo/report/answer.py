"""What a tune comes to, in the few sentences that the terminal and the page's first screen begin with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from moo.contract import Scores, StudyEntry, Verdict, Waits
from moo.formatting import counted, duration, fine_percent, number
from moo.report import sentences
from moo.report.waits import who_waits
from moo.report.wording import amount_text, capitalised, interval_text, meaning_of, other_warnings, spoken, wear_text
from moo.results.run import Row, Run
from moo.results.uncertainty import MUCH_WORSE, ON_THE_PERIODS, is_unlike_whole
from policies.units import DAY_S

SLIGHT = {
    "none": "Once wear is counted, it saves nothing.",
    "noise": "Not sure: once wear is counted, the saving is within the noise.",
    "tiny": "The saving is too small to matter.",
}


@dataclass(frozen=True)
class Answer:
    conclusion: str
    row: Row | None
    """The one policy that is recommended, if any is."""
    lines: dict[str, str]
    """Sentences by their label: Do, Saves, Waits or Costs, How sure and More."""
    commands: list[str]
    """The arguments of the commands that take the policy to production."""
    warnings: list[str]
    """Those of the run, less any that are only about other policies, or that the lines have told already."""


def answer(run: Run, folder: Path) -> Answer:
    """The answer of the run that lies in `folder`, which its commands name."""
    found, choice = sentences.verdict(run), sentences.recommended(run)
    if choice is None or not found.pays:
        why = found.why or (_best_found(run, choice.row) if choice else " ".join(found.reasons))
        lines = {"Do": found.instead, "Supply" if run.notes.withheld else "Why": why, "More": found.more}
        untold = [warning for warning in _warnings(run, None) if warning != found.conclusion]
        return Answer(found.conclusion, None, _filled(lines), [], untold)
    row, waits = choice.row, run.checks.waits.get(choice.row.id)
    lines = {
        "Do": found.action or f"Use {sentences.named(row)}: {row.description[0].rstrip('.')}.",
        "Saves": f"{saves(run, row)} {found.proviso}".strip(),
        "Waits" if waits and run.unit(run.service_score) == "s" else "Costs": costs(run, row),
        "How sure": " ".join(_sureness(run, row, found)),
        "More": found.more,
    }
    return Answer(found.conclusion, row, _filled(lines), sentences.next_steps(run, row, folder), _warnings(run, row))


def _warnings(run: Run, row: Row | None) -> list[str]:
    """Those about the inputs come first, then those about `row`."""
    ids = {each.id for each in run.rows}
    every = other_warnings(run.notes.warnings, run.notes.withheld)
    warnings = [warning for warning in every if not warning.startswith(ON_THE_PERIODS)]
    named = {warning: ids.intersection(re.findall(r"\w+", warning)) for warning in warnings}
    about_row = [warning for warning, found in named.items() if row and row.id in found]
    return [*(warning for warning, found in named.items() if not found), *about_row]


def _best_found(run: Run, row: Row) -> str:
    return f"{capitalised(sentences.named(row))} {sentences.saving_text(run, row)}. {grade(run, row)}"


def _filled(lines: dict[str, str]) -> dict[str, str]:
    return {label: text for label, text in lines.items() if text}


def saves(run: Run, row: Row) -> str:
    """What `row` saves over the whole window, with the price beside a saving of carbon."""
    own, before, money = run.rates(row), run.rates(run.reference), f"{run.currency} {run.per}"
    against = spoken(run.reference.name)
    if row is run.reference:
        return f"Nothing: it is {against}, which the others are compared with."
    if not run.on_bill:
        said = f"{_saved(before[run.saved_score], own[run.saved_score], f'kg CO2e {run.per}', 'the carbon')},"
        quoted = f'"{against}"'
        price = f"It costs {number(own['total_money'])} {money} instead of {number(before['total_money'])}."
        return f"{said} against the baseline {quoted}. {price}"
    carbon_kg, wear = (run.rate_saved(row, name) for name in ("carbon_kg", "wear_money"))
    carbon = f"{number(abs(carbon_kg))} kg CO2e" + (" more is emitted" if carbon_kg < 0 else "")
    said = f"{_saved(before['money'], own['money'], money, 'the electricity bill')}, and {carbon}."
    if wear:
        said += f" Hardware {wear_text(wear, money)}."
    if (current := run.current) and current is not row:
        gain = run.rates(current)["money"] - own["money"]
        said += (
            f" That is {number(abs(gain))} {run.currency} {'more' if gain >= 0 else 'less'} than your current "
            f"setting saves, whose {_service(run, current)}."
        )
    return said


def _saved(before: float, after: float, unit: str, whole: str) -> str:
    amount = f"{number(abs(before - after))} {unit}"
    share = f", {fine_percent(abs(before - after) / before)} of {whole}" if before > 0 else ""
    return amount + share if after <= before else f"Nothing: it adds {amount}{share}"


def _service(run: Run, row: Row, score: str = "") -> str:
    score = score or run.service_score
    return f"{meaning_of(run.scores, score)} is {amount_text(run.scores, score, row.whole[score], run.currency)}"


def told_costs(entry: StudyEntry, scores: Scores, waits: Waits | None) -> str:
    """What the users pay, in the study's words or by who waits. It is empty where there are neither."""
    return entry.costs(scores, waits) or (who_waits(waits) if waits else "")


def costs(run: Run, row: Row) -> str:
    """What the users pay for `row`."""
    if told := told_costs(run.entry, row.whole, run.checks.waits.get(row.id)):
        return told
    # Where the goal is no amount, such as the work that is not done, users pay in that too.
    scores = dict.fromkeys([run.service_score, *({run.goal_score} - set(sentences.AMOUNTS) - {run.saved_score})])
    said = []
    for name in scores:
        before = run.reference.whole[name]
        instead = f", instead of {amount_text(run.scores, name, before, run.currency)}"
        said.append(f"The {_service(run, row, name)}{instead if before and before != row.whole[name] else ''}.")
    return " ".join(said)


def _sureness(run: Run, row: Row, found: Verdict) -> Iterator[str]:
    if row is run.reference:
        return
    yield grade(run, row)
    rate = f"{run.unit(run.saved_score)} {run.per}"
    if (interval := row.whole_intervals.get(run.saved_score)) and number(interval.low) != number(interval.high):
        yield f"It is likely {interval_text(interval)} {rate}."
    tested = run.rate_saved(row, run.saved_score, "test")
    yield (
        f"In {_test_period(run)}, which the search never saw, it {'saves' if tested >= 0 else 'loses'} "
        f"{number(abs(tested))} {rate}{_service_on_test(run, row)}."
    )
    # An interrupted run has a notice of its own.
    yield from filter(None, ["" if run.interrupted else run.stopped, run.scaled_up, found.doubt, _on_figures(run)])


def _test_period(run: Run) -> str:
    test_s = run.span.end_s - run.span.cut_s
    return f"the last {test_s / DAY_S:.0f} days" if test_s >= 2 * DAY_S else f"the last {duration(test_s)}"


def _service_on_test(run: Run, row: Row) -> str:
    """The end of a sentence, where users fare much worse on the test period than on train."""
    name, train, test = run.service_score, run.added_service(row, "train"), run.added_service(row, "test")
    if test <= 0 or train >= (1 - MUCH_WORSE) * test:
        return ""
    return f", and the {meaning_of(run.scores, name)} is {amount_text(run.scores, name, row.test[name], run.currency)}"


def grade(run: Run, row: Row) -> str:
    """How far the saving of `row` can be trusted, in a few words."""
    interval = row.whole_intervals.get(run.saved_score)
    if run.saving(row, "test", run.saved_score) <= 0:
        return f"Not sure: on the test period it does no better than {spoken(run.reference.name)}."
    if interval and interval.low <= 0:
        return "Not sure: the saving is within the noise."
    if run.on_bill and (slight := SLIGHT.get(sentences.weight_of(run, row))):
        return slight
    if any(saving <= 0 for saving in stressed_savings(run, row).values()):
        return "It depends on the assumptions."
    if is_unlike_whole(run, row):
        return "It saves, but how much varies with the period."
    return "The saving is clear of the noise." if interval else "The saving held, but the log is too short for a range."


def stressed_savings(run: Run, row: Row) -> dict[str, float]:
    """The saving on the test period under each changed assumption."""
    figures = sentences.stress_figures(run, [row]) if row in run.advised else {}
    return {name: saving for name, [(saving, _)] in figures.items() if name in run.checks.stresses}


def _on_figures(run: Run) -> str:
    if not (assumed := [figure for figure in run.figures if figure.assumed]):
        return ""
    example = min(assumed, key=lambda figure: "(" in figure.text)
    some = capitalised(counted(len(assumed), "figure")) + (" is a default" if len(assumed) == 1 else " are defaults")
    return f"{some}, not your site's own, such as {example.text} ({example.key})."
