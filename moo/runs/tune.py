"""`tune` and `resume`: from inputs, through the search, to a run folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from moo import cancelling
from moo.cancelling import Cancelled
from moo.contract import Baseline, Bound, Limits, Scores, Study
from moo.errors import EcofrontError, InputError, Interrupted
from moo.inputs.series.feeds import FEEDS_FILE, fetched_in, fetched_text
from moo.report.tuning_page import tuning_files
from moo.results.folder import check_out, folder_state, load_run, write_run
from moo.results.provenance import versions, with_absolute_files
from moo.results.run import Row, Run, floats, within
from moo.results.suggestions import advised
from moo.runs.checks import Stretches, checked
from moo.runs.feedback import Progress, Say, open_inputs, resume_command, silent
from moo.runs.front import (
    FRONT_SIZE,
    HURRIED_FRONT_SIZE,
    HeldOut,
    Task,
    convergence,
    finished_fronts,
    fronts,
    journalled,
)
from moo.runs.journal import (
    Journal,
    WriteError,
    check_same_scores,
    model_version,
    origin_record,
    own_families,
    pipes_read,
    resume_from_python,
    run_hashes,
    unchanged_origin,
)
from moo.runs.planning import check_plan, earlier_run, note_search, why_stopped
from moo.runs.pruning import pruned
from moo.runs.stopping import Gate, StopRequest, stop_requests
from moo.search.campaign import search
from moo.search.objectives import judge, matrix, nondominated
from moo.search.plan import Evaluation, Outcome
from moo.search.scoring import train_scorers
from moo.search.threads import map_on_threads
from moo.settings import Settings
from moo.storage import replace_files
from policies.space import Policy, Space, identity

Steps = Callable[[int, int], None]

SAVING_S = 3
"""How long rows are scored after a stop. Slurm kills a job 30 s after its SIGTERM."""
NO_VERDICT = "There is no verdict, since the run was interrupted and its front may lack better policies."


OPTUNA_STORAGE = "optuna.log"
AFRESH = "The run was begun under another version of the {} model, so its policies are scored afresh."


class _Unwritable(EcofrontError):
    """The disk is full or gone, which the user can put right."""


@dataclass(frozen=True)
class Tuned:
    run: Run
    folder: Path
    was_finished: bool = False
    """`resume` found nothing to do."""


def tune(inputs: Sequence[Path], settings: Settings, say: Say = silent, progress: Progress = silent) -> Tuned:
    """Searches for the best policies on `inputs`, and writes the run folder."""
    folder = check_out(settings.out, settings.study)
    # Reading a log can take minutes, so a slip in warm_start is looked for first.
    earlier_run(settings)
    tuning = Tuning(open_inputs(inputs, settings, say), settings, inputs, progress)
    fetched = fetched_text(settings)
    origin = origin_record(inputs, settings, tuning.hashes, tuning.families)
    with stop_requests() as stop, Journal.create(folder, origin, {FEEDS_FILE: fetched} if fetched else {}) as journal:
        if fetched:
            tuning.settings = fetched_in(journal.folder, settings)
        say(f"Writing to {journal.folder}.")
        try:
            return _complete(tuning, journal, stop)
        except Exception as error:
            if journal.replays <= len(tuning.plan.baselines) and not isinstance(error, _Unwritable):
                journal.discard()
            raise


def resume(folder: Path, say: Say = silent, progress: Progress = silent, workers: int | None = None) -> Tuned:
    """Finishes an interrupted run: with `workers`, on so many threads of this machine, wherever it began."""
    if folder_state(folder) != "interrupted":
        return Tuned(load_run(folder), folder, was_finished=True)
    with Journal.open(folder) as journal:
        if folder_state(folder) == "finished":
            return Tuned(load_run(folder), folder, was_finished=True)
        origin = unchanged_origin(journal)
        settings = _on_threads(origin.settings, workers) if workers is not None else origin.settings
        if (folder / FEEDS_FILE).exists():
            settings = fetched_in(folder, settings)
        same_model = journal.origin["model"] == model_version(settings.study)
        say(f"The journal holds {journal.replays:,} evaluations." if same_model else AFRESH.format(settings.study))
        if journal.damaged_lines:
            say(f"Torn or damaged lines, which are passed over: {journal.damaged_lines:,}.")
        tuning = Tuning(open_inputs(origin.inputs, settings, say), settings, origin.inputs, progress)
        if same_model:
            check_same_scores(journal, tuning.study, tuning.families)
        else:
            journal.start_afresh(origin_record(origin.inputs, origin.settings, tuning.hashes, tuning.families))
        if journal.started_afresh:
            tuning.study.notes.warn(AFRESH.format(settings.study))
        with stop_requests() as stop:
            return _complete(tuning, journal, stop)


def _on_threads(settings: Settings, workers: int) -> Settings:
    values = settings.model_dump()
    values["dask"]["address"] = None
    return Settings.model_validate(values | {"workers": workers})


def _complete(tuning: "Tuning", journal: Journal, stop: StopRequest) -> Tuned:
    try:
        run = _search_and_save(tuning, journal, stop)
    except KeyboardInterrupt:
        raise Interrupted(f"{_saved(journal)} {_how_to_go_on(journal)}") from None
    except WriteError as error:
        cause = f"{journal.folder}: cannot be written: {error.strerror}."
        raise _Unwritable(f"{cause}\n{_saved(journal)} {_how_to_go_on(journal)}") from None
    if run.interrupted:
        raise Interrupted(
            f"{journal.folder} holds the front so far, from {run.evaluations:,} of {tuning.plan.evaluations:,} "
            f"evaluations, and pick can use it. {_how_to_go_on(journal)}"
        )
    if stop:
        raise Interrupted(f"The run in {journal.folder} was all but done, and is complete.")
    return Tuned(run, journal.folder)


def _search_and_save(tuning: "Tuning", journal: Journal, stop: StopRequest) -> Run:
    outcome, run = tuning.run(journal, stop)
    if run.interrupted and run.evaluations < _evaluations_of_saved_front(journal.folder):
        raise Cancelled
    try:
        pages = tuning_files(run, tuning.study, journal.folder)
    except Cancelled:
        run = replace(run, interrupted=True, stopped="The run was interrupted when it lacked only its charts.")
        pages = tuning_files(run, tuning.study, journal.folder)

    def fill(staging: Path) -> None:
        write_run(run, pages, staging)
        if run.settings.optuna.storage and not run.interrupted:
            from moo.search.optuna_search import write_storage

            write_storage(staging / OPTUNA_STORAGE, tuning.plan, outcome)

    try:
        replace_files(journal.folder, fill)
    except OSError as error:
        raise WriteError(error.errno, error.strerror) from None
    return run


def _evaluations_of_saved_front(folder: Path) -> int:
    """What the folder's front rests on. A run that is scored afresh keeps that front until it has caught up."""
    try:
        return load_run(folder).evaluations
    except InputError:
        return 0


def _saved(journal: Journal) -> str:
    earlier = " The earlier front stays as it was." if (journal.folder / "run.json").exists() else ""
    return f"The journal in {journal.folder} holds {journal.replays:,} evaluations.{earlier}"


def _how_to_go_on(journal: Journal) -> str:
    if pipes := pipes_read(journal):
        return f"It cannot be resumed, because {pipes[0]} was a pipe."
    if own_families(journal):
        return f"To go on:\n{resume_from_python(journal)}"
    return f"To go on:\n{resume_command(journal.folder)}"


def tune_study(study: Study, settings: Settings, inputs: Sequence[Path], progress: Progress = silent) -> Run:
    """The run of a study that is open already, without a folder or a journal."""
    return Tuning(study, settings, inputs, progress).run(None, StopRequest())[1]


class Tuning:
    """One tune of an open study: the search, then its front, suggestions and checks."""

    def __init__(self, study: Study, settings: Settings, inputs: Sequence[Path], progress: Progress) -> None:
        """Bad input is refused here, before anything is written."""
        self.study, self.settings, self._progress = study, settings, progress
        self._sample = study.sample()
        self.plan = check_plan(study, settings, self._sample)
        self.hashes = run_hashes(inputs, settings)
        self.families = [space.family for space in self.plan.spaces]

    def run(self, journal: Journal | None, stop: StopRequest) -> tuple[Outcome, Run]:
        """The search and its run. After a stop that is the front so far, in seconds, or Cancelled if there is none."""

        self._held_out = HeldOut(self.study, self.plan, journal)
        outcome = self._search(journal, stop)
        return outcome, self._conclude(outcome, stop)

    def _search(self, journal: Journal | None, stop: StopRequest) -> Outcome:
        """Searches, always from the beginning, and takes from the journal all that is in it."""

        gate = Gate(journal, self.plan.baselines, self.settings.time_limit_s, stop)
        known = journal.replays if journal else 0

        def steps(done: int, total: int) -> None:
            if done < known:
                self._progress("Replaying the journal", done, known - 1)
            elif not stop:
                self._progress("Searching", done, total)

        def evaluate(score: Callable[[Policy], Scores], policy: Policy, sampled: bool = False) -> Scores | None:
            began_s = time.monotonic()
            if (scores := gate.scores(score, policy, sampled)) and not stop:
                with suppress(Cancelled):
                    self._held_out.get_ahead(time.monotonic() - began_s)
            return scores

        studies = [self.study, self._sample] if self._sample else [self.study]
        with train_scorers(studies, self.settings) as (scorers, threads):
            on_sample = partial(evaluate, scorers[-1], sampled=True) if self._sample else None
            outcome = search(self.plan, partial(evaluate, scorers[0]), threads, steps, on_sample)
        if journal and outcome.halted and gate.out_of_time and journal.timed_out_after is None:
            journal.add_time_out()
        if journal and outcome.halted and stop:
            # The stop may have come before the search had caught up with its journal.
            baselines, found = journalled(journal, self.plan)
            objectives = judge(self.plan.objectives, [each.scores for each in (*baselines, *found)])
            tried = (journal.scores.keys() | journal.sampled.keys()) - set(map(identity, self.plan.baselines))
            return replace(outcome, found=found, objectives=objectives, tried=len(tried))
        return outcome

    def _conclude(self, outcome: Outcome, stop: StopRequest) -> Run:

        def unless_stopped(stage: str, done: int, total: int) -> None:
            if stop:
                raise Cancelled
            self._progress(stage, done, total)

        note_search(self.study, self.plan, outcome)
        try:
            prune = partial(self._pruned, outcome, partial(unless_stopped, "Simplifying the policies"))
            tuned, stretches = finished_fronts(self.study, self.plan, outcome, prune), Stretches(self.study)
            tasks = self._held_out.tasks(outcome.baselines, tuned, stretches.get_ahead)
            _work(tasks, self.settings.workers, partial(unless_stopped, "Scoring the test period"))
            run = advised(self._run(outcome, tuned), self.study)
            # The guard may have added baselines.
            run = replace(run, rows=_with_overall(run.rows, run.objectives, run.limits))
            run = checked(run, self.study, partial(unless_stopped, "Checking the suggestions"), stretches)
        except Cancelled:
            if not stop:
                raise
            run = self._front_so_far(outcome)
        stopped = why_stopped(self.plan, outcome, self.settings.time_limit_s, run.interrupted)
        # The summary repeats the notes, to which the checks have added.
        return replace(run, stopped=stopped, summary=dict(self.study.summary()))

    def _front_so_far(self, outcome: Outcome) -> Run:
        """The best of the policies that were scored ahead, or can be within `SAVING_S`."""

        held_out = self._held_out
        tasks = held_out.tasks(outcome.baselines, self._fronts(outcome, outcome.found, HURRIED_FRONT_SIZE))
        cancelling.cancel(SAVING_S if held_out.replay_s < SAVING_S else 0)
        try:
            _work(tasks, self.settings.workers, partial(self._progress, "Saving the front so far"))
            cancelling.check()
            in_time = len(outcome.baselines) == len(self.plan.baselines)
        except Cancelled:
            in_time = False

        def scored(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
            return [each for each in evaluations if identity(each.policy) in held_out.scores]

        kept = replace(outcome, baselines=scored(outcome.baselines))
        tuned = self._fronts(kept, scored(outcome.found), FRONT_SIZE)
        # Every saving is against the first baseline, and needs another policy.
        if identity(self.plan.baselines[0]) not in held_out.scores or not (kept.baselines[1:] or any(tuned)):
            raise Cancelled
        run = replace(self._run(outcome, tuned), interrupted=True, findings=[] if in_time else [NO_VERDICT])
        return advised(run, self.study)

    def _fronts(self, outcome: Outcome, found: Sequence[Evaluation], size: int) -> list[list[Evaluation]]:

        return fronts(self.study, self.plan, outcome.baselines, found, outcome.objectives.used, size)

    def _pruned(self, outcome: Outcome, progress: Steps, space: Space, front: list[Evaluation]) -> list[Evaluation]:
        """No row passes a limit that it kept, be that the user's or a usual one."""
        rows, service = list(front), self.study.service_score

        def prune(k: int) -> None:
            limits = dict(self.plan.limits)
            if kept := [most for most in self.plan.usual_limits if rows[k].scores[service] <= most]:
                limits[service] = min(*kept, limits.get(service, kept[0]))
            rows[k] = pruned(self.study, space, rows[k], outcome.baselines[0].scores, outcome.objectives.used, limits)

        simpler = partial(self.study.simpler, space)
        tasks: list[Task] = [partial(prune, k) for k, row in enumerate(rows) if any(simpler(row.policy, row.scores))]
        if tasks and outcome.baselines:
            _work(tasks, self.settings.workers, progress)
        return rows

    def _run(self, outcome: Outcome, tuned: Sequence[Sequence[Evaluation]]) -> Run:
        study, plan = self.study, self.plan
        rows = self._rows(outcome.baselines, [each for front in tuned for each in front])
        return Run(
            study=study.name,
            rows=_with_overall(rows, outcome.objectives.used, plan.limits),
            bounds=_bounds(self._held_out.bounds or ()),
            families=self.families,
            scores=list(study.scores),
            objectives=outcome.objectives.used,
            span=study.span,
            currency=study.currency,
            figures=list(study.figures),
            notes=study.notes,
            service_score=study.service_score,
            static_family=study.static_family,
            waste_score=study.waste_score,
            summary={},
            settings=with_absolute_files(self.settings).model_copy(update={"evaluations": plan.evaluations}),
            inputs=self.hashes,
            versions=versions(),
            seeds=list(plan.seeds),
            evaluations=outcome.tried,
            suggestions={},
            stand_ins={},
            convergence=convergence(outcome, plan.limits),
        )

    def _rows(self, baselines: Sequence[Evaluation], tuned: Sequence[Evaluation]) -> list[Row]:
        """A baseline keeps its id where others are missing."""
        study, held_out = self.study, self._held_out.scores

        def row(id: str, policy: Policy, train: Scores, baseline: Baseline | None = None) -> Row:
            (test, whole), policy = held_out[identity(policy)], study.check(policy)
            return Row(
                id=id,
                name=baseline.name if baseline else "",
                policy=policy,
                kind="baseline" if baseline else "tuned",
                overall=False,
                train=floats(train),
                test=test,
                whole=whole,
                description=study.describe(policy),
                site=study.site(policy).stored(),
                ignores=(baseline.ignores if baseline else "") or study.ignores(train),
            )

        train = {identity(each.policy): each.scores for each in baselines}
        named = enumerate(zip(self.plan.baselines, study.baselines(), strict=True), 1)
        return [
            *(
                row(f"b{n}", policy, train[key], own)
                for n, (policy, own) in named
                if (key := identity(policy)) in held_out
            ),
            *(row(f"p{n}", each.policy, each.scores) for n, each in enumerate(tuned, 1)),
        ]


def _with_overall(rows: Sequence[Row], objectives: Sequence[str], limits: Limits) -> list[Row]:

    if not (keeping := within(rows, limits)):
        return list(rows)
    best = nondominated(matrix([row.train for row in keeping], objectives), keep_ties=True)
    ids = {keeping[index].id for index in best}
    return [replace(row, overall=row.id in ids) for row in rows]


def _bounds(bounds: Sequence[Bound]) -> list[Row]:
    return [
        Row(
            id=f"bound{number}",
            name=bound.name,
            policy=Policy("bound"),
            kind="bound",
            overall=False,
            train=floats(bound.train),
            test=floats(bound.test),
            whole=floats(bound.whole),
            description=[bound.description],
            site={},
        )
        for number, bound in enumerate(bounds, 1)
    ]


def _work(tasks: Sequence[Task], workers: int | None, progress: Steps) -> None:

    done = count()

    def advance() -> None:
        progress(next(done), len(tasks))

    advance()
    map_on_threads(tasks, workers, advance)
