"""What a study is to the harness: a light `StudyEntry` in the registry, and a `Study` bound to its inputs."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NotRequired, Self, TypedDict, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from moo.commands import ControlOptions, Options, Verb
from moo.errors import InputError
from moo.keys import CONF, SharedSettings
from moo.notes import Notes
from moo.views import Dial, View
from policies.families import CompiledRule, OwnFamily
from policies.space import Policy, Space

if TYPE_CHECKING:
    from moo.control import Dashboard
    from moo.control.folder import Stored
    from moo.control.session import Controller, Session
    from moo.execution.steering import Steering
    from moo.export import Target
    from moo.results.policy_file import PolicyFile
    from moo.results.run import Run
    from moo.results.simulation import SimulationRun

Period = Literal["train", "test", "whole"]
PERIODS: tuple[Period, ...] = ("train", "test", "whole")
Scores = dict[str, float]
Limits = Mapping[str, float]
"""A score's name to the most that it may be."""
Columns = Mapping[str, Any]
"""Column name to a numpy array; all of one length."""


@dataclass(frozen=True)
class Score:
    """One measure of a policy."""

    name: str
    unit: str
    """`money` stands for the run's currency."""
    meaning: str
    lower_is_better: bool = True
    """Otherwise it is only reported: it cannot be an objective or have a limit."""

    @property
    def is_share(self) -> bool:
        """Whether people say it in per cent."""
        return not self.unit and not {"share", "relative"}.isdisjoint(self.meaning.split()[:2])


SHARED_SCORES = (
    Score("energy_kwh", "kWh", "energy"),
    Score("carbon_kg", "kg", "carbon of the energy"),
    Score("money", "money", "cost of the energy"),
    Score("wear_money", "money", "cost of replacing failed hardware"),
    Score("wear_carbon_kg", "kg", "carbon of replacing failed hardware"),
    Score("total_money", "money", "cost of energy and wear"),
    Score("total_carbon_kg", "kg", "carbon of energy and wear"),
)
"""Every study has these, and a `qos` of its own definition."""


def shared_scores(**meanings: str) -> tuple[Score, ...]:
    """The shared scores, with other `meanings` where a study counts more in them, or less."""
    scores = {score.name: score for score in SHARED_SCORES}
    return tuple((scores | {name: replace(scores[name], meaning=text) for name, text in meanings.items()}).values())


def shared_amounts(
    energy_kwh: float, carbon_kg: float, money: float, wear_money: float, wear_carbon_kg: float
) -> Scores:
    """The values of the shared scores, with their totals."""
    return {
        "energy_kwh": energy_kwh,
        "carbon_kg": carbon_kg,
        "money": money,
        "wear_money": wear_money,
        "wear_carbon_kg": wear_carbon_kg,
        "total_money": money + wear_money,
        "total_carbon_kg": carbon_kg + wear_carbon_kg,
    }


def excess(scores: Mapping[str, float], limits: Limits) -> float:
    """How far `scores` lie above the limits, summed as shares of each limit. It is 0 where all are kept."""
    return sum(max(scores[name] - most, 0.0) / (abs(most) or 1.0) for name, most in limits.items())


@dataclass(frozen=True)
class Baseline:
    """A policy to compare with."""

    name: str
    policy: Policy
    ignores: str = ""
    """A hard rule that it may break, such as `the budget`. `pick` then takes it only when it is named."""


@dataclass(frozen=True)
class Bound:
    """Scores that take knowledge of the future, so that no real policy can be expected to reach them."""

    name: str
    description: str
    train: Scores
    test: Scores
    whole: Scores


@dataclass(frozen=True)
class Assumption:
    """A number that every result rests on, such as the idle watts."""

    key: str
    """The config key that sets it."""
    text: str
    """Value and unit, as shown."""
    assumed: bool
    """True while it is still our default, not the site's own figure."""
    measured: bool = False
    """True where it was fitted to the site's data. A figure that is neither was typed."""


@dataclass(frozen=True)
class Span:
    """The accounted window, and the cut between train and test."""

    start_s: int
    cut_s: int
    end_s: int
    timezone: str


@dataclass(frozen=True)
class Scored:
    """A row of the front, as a study sees it when it draws conclusions."""

    id: str
    name: str
    policy: Policy
    kind: str
    """`tuned`, `baseline` or `bound`."""
    train: Scores
    test: Scores
    whole: Scores
    """Amounts are per 365 days, or per run, as in `train` and `test`."""


@dataclass(frozen=True)
class Trace:
    """One policy's replay in full."""

    scores: Scores
    """Amounts cover the window."""
    tables: Mapping[str, Callable[[], Iterator[Columns]]] = field(default_factory=dict)
    """File stem to its rows, in chunks; there is at least one chunk."""


@dataclass(frozen=True)
class GroupWait:
    """The wait that a policy adds to a group of jobs, such as those of one partition."""

    name: str
    jobs: int
    delayed: int
    mean_s: float
    """Over all its jobs, delayed or not."""
    longest_s: int


@dataclass(frozen=True)
class Waits:
    """Who waits for a policy, over the whole window."""

    overall: GroupWait
    longest_job: str
    longest_due_s: int
    """When that job would have started."""
    groups: dict[str, list[GroupWait]]
    """By what divides them, such as `partition`."""


class Summary(TypedDict):
    """What was read, skipped and assumed, as `run.json` and `inspect --json` give it. A study may add fields."""

    format: str
    skipped: dict[str, int]
    """Reason to count."""
    assumptions: list[str]
    warnings: list[str]
    withheld: NotRequired[list[str]]
    read: NotRequired[str]
    """One sentence that says what was read."""
    facts: NotRequired[list[list[str]]]
    """Pairs of a label and a text."""


PICK_AGAIN = "Write the file with `ecofront pick`, from a tune of your own inputs."


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found: a summary for each input, or for all that are read together."""

    summaries: list[dict[str, Any]]
    cluster_files: Sequence[Callable[[], str]] = ()
    """For each cluster that the inputs describe, what gives its YAML."""

    @property
    def json(self) -> dict[str, Any]:
        first, *others = self.summaries
        return first | {"others": others} if others else first


@dataclass(frozen=True)
class Verdict:
    """What a tune concludes, and why."""

    conclusion: str
    reasons: list[str]
    question: str = "What lies behind it?"
    """The heading of the reasons on the page."""
    answer: str = ""
    """To that question, in a few words."""
    pays: bool = True
    """Otherwise no policy is recommended."""
    action: str = ""
    """What to do, where the study has better words than the recommended policy's description."""
    doubt: str = ""
    """The study's own main uncertainty."""
    more: str = ""
    """What else could be saved, and how."""
    proviso: str = ""
    """What must be known along with that policy's saving."""
    instead: str = ""
    """What to do where no policy is recommended."""
    why: str = ""
    """Why none is, where the study has better words than the best policy's saving."""


class Site(BaseModel):
    """What export and control know of the machines: a policy file's `site`. A study's subclass declares the fields."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    runs_as: dict[str, Any] | None = Field(default=None, exclude=True, repr=False)
    """The `family` and `parameters` of the built-in policy that this one stands for."""
    own_rule: bool = Field(default=False, exclude=True, repr=False)
    """Only its user's code can run the policy."""

    @classmethod
    def read(cls, file: "PolicyFile") -> Self:
        """The checked site of a policy file. A field that is null counts as left out."""
        try:
            return cls.model_validate({str(name): value for name, value in file.site.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(["site", *(part for part in fault["loc"] if isinstance(part, str))])
            rule = fault["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("valid ", "")
            if fault["type"] == "missing":
                raise InputError(
                    f"{key if file.site else 'site'} is missing.", file=file.path, fix=PICK_AGAIN
                ) from None
            raise InputError(f"{key}{' ' if rule.startswith('must') else ': '}{rule}.", file=file.path) from None

    @cached_property
    def _dumped(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def stored(self) -> dict[str, Any]:
        """The plain data of the files."""
        marks = {"runs_as": self.runs_as, "own_rule": self.own_rule}
        return self._dumped | {name: value for name, value in marks.items() if value}

    def running_as(self, policy: Policy) -> Self:
        """A copy which says that its policy stands for the built-in `policy`."""
        return self.model_copy(update={"runs_as": {"family": policy.family, "parameters": dict(policy.parameters)}})


Outcome = TypeVar("Outcome")


class ReplayCache(Generic[Outcome]):
    """Recent replays, since a policy's scores for several periods come from the same ones.

    It holds up to `most` for all threads, and starts afresh when full. Without `most` it holds each thread's last.
    """

    def __init__(self, most: int = 0) -> None:
        self._most = most
        self._shared: dict[Hashable, Outcome] = {}
        self._own = threading.local()

    def get(self, key: Hashable, replay: Callable[[], Outcome]) -> Outcome:
        """The outcome of `replay`, which is called unless one is held under `key`."""
        kept = self._shared if self._most else vars(self._own).setdefault("kept", {})
        if (outcome := kept.get(key)) is None:
            if len(kept) >= self._most:
                kept.clear()
            outcome = kept[key] = replay()
        return outcome


class Study(ABC):
    """A study bound to its inputs and settings. Search, front, pick and report know nothing else about it."""

    name: str
    scores: Sequence[Score]
    default_objectives: Sequence[str] = ("qos", "energy_kwh", "carbon_kg", "money", "wear_money")
    default_families: Sequence[str]
    service_score: str = "qos"
    """The score that tells a careful policy from an aggressive one."""
    goal_score: str = "total_money"
    """What that service is traded for. Suggestions are spread over the front of these two."""
    per_run: bool = False
    """Amounts are means for one run of a job, in every period, and not sums over time."""
    static_family: str = ""
    """The family that production can run without a controller. Empty in a study with no such divide."""
    waste_score: str = "energy_kwh"
    """The score that a bound makes least, and so the one in which a policy's share of the saving is told."""
    span: Span
    currency: str = "EUR"
    notes: Notes
    figures: Sequence[Assumption] = ()
    train_jobs: int = 0
    """How many jobs a train score replays. The default effort of a search follows from it."""

    @classmethod
    @abstractmethod
    def open(cls, inputs: Sequence[Path], settings: Any, say: Callable[[str], None]) -> "Study":
        """The study of `inputs`, or of a generated example. `settings` is an instance of its entry's `keys`."""

    @abstractmethod
    def spaces(self) -> Mapping[str, Space]:
        """The families that can be tuned."""

    @abstractmethod
    def baselines(self) -> Sequence[Baseline]:
        """Policies to compare with. Savings are measured against the first."""

    @abstractmethod
    def check(self, policy: Policy) -> Policy:
        """`policy` with its defaults filled in, as by `checked_policy`. Raises InputError for an impossible one."""

    @abstractmethod
    def score(self, policies: Sequence[Policy], period: Period) -> list[Scores]:
        """Every score of each policy. Amounts are per 365 days for train and test, and cover the window for whole.

        Deterministic, and safe to call from many threads at once. Train scores depend on nothing after the cut.
        """

    @abstractmethod
    def score_between(self, policy: Policy, edges_s: Sequence[int]) -> list[Scores]:
        """The scores between each two of the rising Unix times, from one replay. Amounts cover their stretch.

        In a `per_run` study they are means of the runs that start in the stretch, and empty where none does.
        """

    def amounts_between(self, policy: Policy, edges_s: Sequence[int]) -> list[Scores]:
        """As `score_between`, where only the amounts are needed and a study may leave out the rest."""
        return self.score_between(policy, edges_s)

    def check_split(self) -> None:
        """Raises InputError where train or test would hold too little to score."""
        if not self.span.start_s < self.span.cut_s < self.span.end_s:
            raise InputError("split leaves no time to train on, or none to test on.")

    def sample(self) -> "Study | None":
        """A much smaller study whose train scores rank policies as these do, for a search to work on."""
        return None

    def ignores(self, train: Scores) -> str:
        """A hard rule that a policy with these train scores breaks, as in `Baseline.ignores`."""
        return ""

    def traded_scores(self) -> Sequence[str]:
        """The scores whose trade-off people choose from, at which a search aims."""
        return self.service_score, self.goal_score

    def usual_limits(self) -> Sequence[float]:
        """Values of the service score that people set as a limit. A front keeps its best policy within each."""
        return ()

    def reference(self) -> Baseline:
        """The first baseline. A study for which the others take work to find gives it directly."""
        return self.baselines()[0]

    def on_equal_terms(self, baseline: Scored, policy: Policy) -> Baseline | None:
        """`baseline` under the terms that `policy` has chosen for itself, such as a limit. None if they are its own."""
        return None

    def simpler(self, space: Space, policy: Policy, train: Scores) -> Iterator[Policy]:
        """Policies that should take the place of a tuned one if they score as well, in the order to try them."""
        return space.simpler(policy)

    def bounds(self) -> Sequence[Bound]:
        """What knowledge of the future would score."""
        return []

    def stresses(self) -> Mapping[str, Callable[[], "Study"]]:
        """This study with one assumption changed, by a few words that say which. Each keeps the span."""
        return {}

    def trace(self, policy: Policy, period: Period = "whole", *, tables: bool = True) -> Trace:
        """The scores of one policy, and the tables that `simulate` writes."""
        return Trace(self.score([policy], period)[0])

    def views(self, policy: Policy, period: Period) -> Sequence[View]:
        """What the report draws of one policy, beside the first baseline."""
        return []

    def views_within(self, policy: Policy, period: Period, weeks_chars: int) -> Sequence[View]:
        """As `views`, where the page has only so much room left for `Weeks`, and a study may leave out the rest."""
        return self.views(policy, period)

    def waits(self, policy: Policy) -> Waits | None:
        """Who waits for the policy, in a study that delays jobs."""
        return None

    def findings(self, rows: Sequence[Scored], suggested: Mapping[str, Scored]) -> list[str]:
        """What the front means, in sentences, the conclusion first. `suggested` is by level, and may be empty."""
        return []

    def describe(self, policy: Policy) -> list[str]:
        """The policy in sentences. The first is short enough for a table cell."""
        return [", ".join([policy.family, *(f"{name}={value}" for name, value in policy.parameters.items())])]

    def site(self, policy: Policy) -> Site:
        """What export and control need to know beside the parameters."""
        return Site()

    def summary(self) -> Summary:
        """What was read, skipped and assumed."""
        return Summary(
            format=self.name,
            skipped={},
            assumptions=list(self.notes.assumptions),
            warnings=list(self.notes.warnings),
            read=f"Opened the {self.name} study.",
            facts=[],
        )


class ControlEntry(ABC):
    """A study's live controller, as `ecofront control` finds it."""

    subject: str
    """What it acts on, such as `node`."""
    options: type[ControlOptions] = ControlOptions
    """The flags of `control`, with its own."""

    @abstractmethod
    def open(self, policy: "PolicyFile", session: "Session[Any]") -> "Controller":
        """The controller that runs `policy`."""

    def agent(self, session: "Session[Any]") -> "AbstractContextManager[Controller]":
        """A node's agent, which serves while it is entered. Only a study whose options can ask for one has it."""
        raise NotImplementedError

    @abstractmethod
    def release(self, session: "Session[Any]") -> None:
        """Undoes all that a stopped controller left in force."""

    @abstractmethod
    def dashboard(self, folder: Path, stored: "Stored") -> "Dashboard":
        """What the report draws of the state folder."""


class StudyEntry(ABC):
    """What the harness knows of a study before it reads any input.

    `--help` imports every entry, so one that needs numpy or the study's other modules imports them in its methods.
    """

    name: str
    model_version: int = 1
    """Raise it whenever the same inputs, keys and policy come to score otherwise. `resume` then scores afresh."""
    keys: type[SharedSettings] = SharedSettings
    """The shared keys, and the study's own."""
    conf: Path = CONF
    """The folder whose `study/NAME.yaml` holds the study's defaults."""
    families: Mapping[str, Space]
    """Every built-in family, tuned or not, with its defaults."""
    export_options: type[Options] = Options
    """The flags of `export` that its targets read."""
    controller: ControlEntry | None = None
    instead_of_control: str = "Use `ecofront export`."
    """What `control` advises where there is no controller."""
    compile_rule: Callable[[OwnFamily], CompiledRule] | None = None
    """Compiles a user's own rule, in a study that can replay one."""
    policy_keys: Mapping[str, str] = {}
    """For `--help`: the keys under `policy` that are no family's parameter, and what they mean."""
    saves_on_bill: bool = False
    """The first baseline is how a site runs today, and the others are not rivals to beat.

    Savings are then told on the electricity bill, with wear beside them, and the suggestions are the gentlest
    policies that reach given shares of the best saving.
    """
    counts_whole_bill: bool = False
    """Its scores hold the fixed load and the demand charges. Otherwise their keys are refused."""
    share_meaning: str = "that the bound, {bound}, saves"
    """The end of the sentence "share is of the `waste_score` ..."."""
    own_amounts: Sequence[str] = ()
    """The scores beside the shared ones that add up over time, and so are scaled to a year."""
    additive_scores: Sequence[str] = ()
    """Those whose whole window is train plus test. They settle the window of a policy file that does not state it."""
    site_in_each_row: bool = False
    """Programs read `site` from the rows of run.json, so a large one may not be stored just once."""

    @abstractmethod
    def study_class(self) -> type[Study]:
        """The class that reads inputs and scores policies."""

    def targets(self) -> Mapping[str, "Target"]:
        """What `export --to` can write, by name, the usual one first."""
        return {}

    def verbs(self) -> Sequence[Verb]:
        """The commands that only this study has."""
        return ()

    def audit(self, inputs: Sequence[Path], keys: Mapping[str, Any], policy: Path | None) -> dict[str, Any]:
        """Writes the audit of a policy that is in force, and returns its JSON."""
        raise InputError(f"the {self.name} study has no audit.")

    def steering(self, policy: "PolicyFile") -> "type[Steering]":
        """The class that runs a real workflow under one of its policies."""
        raise InputError(f"is a {self.name} policy, and those run no workflow.", file=policy.path)

    def rule_views(self, policy: Policy) -> list[View]:
        """What the report draws of a policy's rules, from its parameters alone."""
        return []

    def recorded_views(self, run: "SimulationRun", folder: Path) -> Sequence[View]:
        """What the report can draw from the trace of a simulation that stored no views."""
        return []

    def inspect(self, inputs: Sequence[Path], settings: Any, say: Callable[[str], None]) -> Inspection:
        """What `inspect` reports. By default that is the summary of the study, opened on all of `inputs`."""
        return Inspection([{"kind": "jobs", **self.study_class().open(inputs, settings, say).summary()}])

    def read_sentence(self, summary: Mapping[str, Any]) -> str:
        """What was read, for a summary that has no `read`."""
        return f"Read {summary['format']}."

    def facts(self, summary: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Labels and texts, for a summary that has no `facts`."""
        return [("Format", summary["format"])]

    def service_is_noisy(self, settings: Any) -> bool:
        """Whether the service score differs by chance, so that a rise from train to test is no warning."""
        return False

    def verdict(self, run: "Run") -> Verdict | None:
        """The conclusion of a run without findings, from the stored run alone, checks included."""
        return None

    def advice(self, run: "Run", found: Verdict) -> Verdict:
        """The verdict of a run with findings. `found` holds just those."""
        return found

    def control_flags(self, policy: "PolicyFile") -> str:
        """The flags of `control`, where that and not an export is the usual way to run the policy."""
        return ""

    def dials(self, run: "Run") -> list[Dial]:
        """The price of a kWh, and then the watts, as far as the stored run tells what others would save."""
        return []

    def costs(self, scores: Scores, waits: "Waits | None") -> str:
        """What users pay for a policy with these scores, where that is more than its waits or its service score."""
        return ""

    def caveats(self, policy: "PolicyFile") -> Mapping[str, Sequence[str]]:
        """What `pick` must say of a policy before it is exported: sentences, by their heading."""
        return {}
