"""The one ledger of a batch cluster, as it is stored, and its keeping by the simulator's own rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from pydantic import Field, ValidationError

from moo.control.folder import damaged
from moo.inputs.records import Floats, Ints
from moo.studies.shares.control.ledger import KEPT_PERIODS, Balance, Books, Stored
from moo.studies.shares.control.squeue import Run
from moo.studies.shares.policy import Deployment
from policies.jit import Table
from policies.jit.loader import load_kernel
from policies.shares import holds
from policies.shares.holds import END, Ledger, Observed, Queue
from policies.shares.spaces import Terms, terms_of
from policies.shares.weights import Flags, History, Tenants, remember

COMPILE_S = 5
_learn = cast(Any, holds.learn).py_func
"""Too little work to be worth compiling."""


class Account(Balance):
    loan_g: float = 0
    prepaid_g: float = 0
    ended: float = 0
    ran_core_s: float = 0
    asked_core_s: float = 0
    held_jobs: int = 0


class JobBooks(Stored):
    opened_s: int
    polled_s: int
    accounted_s: int
    """When sacct last answered."""
    g_per_kwh: float
    """The intensity at the last poll."""
    usual_core_g: float = 0
    pool_g: float = 0
    books: Books
    closed: list[Books] = Field(default_factory=list)
    accounts: dict[str, Account] = Field(default_factory=dict)
    charged_s: dict[str, int] = Field(default_factory=dict)
    """Until when each recent job is paid for."""
    ended: dict[str, int] = Field(default_factory=dict)
    """The last end of each recent job that has been learnt from."""


class State(Stored):
    scheduler: str = "slurm"
    cluster: str = ""
    applying: bool = False
    ledger: JobBooks | None = None
    holds: dict[str, int] = Field(default_factory=dict)
    """The begin time that we gave each job. It is saved before it is set."""
    own_begins_s: dict[str, int] = Field(default_factory=dict)
    """What it replaced, where that was still to come."""
    cleanest_s: dict[str, int] = Field(default_factory=dict)
    """The start that each carbon-aware job waits for."""
    blocked_s: dict[str, int] = Field(default_factory=dict)
    """When each held job was last seen to wait for something else too. The hold hides that reason."""


def state_of(data: Mapping[str, Any], folder: Path) -> State:
    try:
        return State.model_validate(data)
    except ValidationError:
        raise damaged(folder) from None


SETTLE, CLOSE, OPEN, RELEASE = range(4)


class Call(NamedTuple):
    """One of the rules, with the arguments of all, so that they are compiled and cached together."""

    rule: int
    ledger: Ledger
    terms: Terms
    seen: Observed
    queue: Queue
    share_of_period: float
    core_g: float
    now_s: int
    free_jobs: Table


def call_rule(call: Call) -> None:
    if call.rule == SETTLE:
        holds.settle(call.ledger, call.terms, call.seen, call.share_of_period, call.core_g)
    elif call.rule == CLOSE:
        holds.close_period(call.ledger, call.terms)
    elif call.rule == OPEN:
        holds.open_period(call.ledger, call.terms)
    else:
        call.free_jobs[0] = holds.release(call.ledger, call.terms, call.queue, call.now_s, call.now_s + 1)


class Waiting(NamedTuple):
    """The queued jobs, sorted by tenant and then in the order in which they are to be freed."""

    tenant: Ints
    core_s: Floats
    from_s: Ints
    latest_s: Ints
    blocked: Flags


def _with_newcomers(deployed: Deployment, names: Sequence[str]) -> Deployment:
    def longer(values: np.ndarray, usual: float) -> Any:
        return np.append(values, np.full(len(names), usual, values.dtype))

    known = deployed.tenants
    flags, unknown = (longer(known.interactive, 0), longer(known.aware, 0)), longer(known.fixed_weight, np.nan)
    tenants = Tenants((*known.names, *names), *flags, longer(known.cores, np.nan), longer(known.priority, 1), unknown)
    return replace(deployed, tenants=tenants, history=History(*(longer(each, 0) for each in deployed.history)))


class Bookkeeper:
    """Keeps the ledger through one poll. A tenant that the policy does not know joins as a newcomer."""

    def __init__(
        self, deployed: Deployment, stored: JobBooks | None, now_s: int, g_per_kwh: float, active: Iterable[str]
    ) -> None:
        self.is_new, self.terms, self.period_s = stored is None, terms_of(deployed.policy), deployed.site.period_s
        self._origin_s = deployed.site.origin_s
        # What was emitted earlier in this period is unknown, so only the rest of it gets a limit.
        books = Books(from_s=now_s, to_s=self._period_end_s(now_s))
        self.stored = stored or JobBooks(
            opened_s=now_s, polled_s=now_s, accounted_s=now_s, g_per_kwh=g_per_kwh, books=books
        )
        known = self.stored.accounts
        self.newcomers = sorted({*active, *known}.difference(deployed.tenants.names))
        self.deployed = deployed = _with_newcomers(deployed, self.newcomers)
        self.names = deployed.tenants.names
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.accounts = [
            known.get(name) or Account(history=history.tolist())
            for name, history in zip(self.names, np.column_stack(deployed.history), strict=True)
        ]
        self.ledger, self.seen = Ledger.empty(len(self.names)), Observed.empty(len(self.names))
        self.ledger.common["pool_g"], self.ledger.common["usual_core_g"] = self.stored.pool_g, self.stored.usual_core_g
        self.history = History(*np.array([account.history for account in self.accounts]).T)
        self.period = {name: np.zeros(len(self.names)) for name in _OF_PERIOD}
        for name, table in self._tables().items():
            table[:] = [getattr(account, name) for account in self.accounts]
        self._queue = Queue(np.full(len(self.names), END), _NONE, np.zeros(0), _NONE, _NONE, _NONE)

    def _tables(self) -> dict[str, Floats]:
        of_buckets = {name: getattr(self.ledger.buckets, name) for name in ("allowance_g", "tokens_g", "loan_g")}
        own = {name: getattr(self.ledger, name) for name in ("prepaid_g", "ended", "ran_core_s", "asked_core_s")}
        return of_buckets | own | self.period

    def _period_end_s(self, time_s: int) -> int:
        return time_s + self.period_s - (time_s - self._origin_s) % self.period_s

    def _call(self, rule: int, share_of_period: float = 0.0, now_s: int = 0) -> int:
        core_g, count = self.deployed.core_g(1, self.stored.g_per_kwh), np.zeros(1, np.int64)
        call = Call(rule, self.ledger, self.terms, self.seen, self._queue, share_of_period, core_g, now_s, count)
        load_kernel(call_rule, call, takes_s=COMPILE_S)(call)
        return int(count[0])

    def observe(self, runs: Iterable[Run], now_s: int, since_s: int) -> None:
        """Notes what is not yet paid of the runs, which may come twice. Those that ended by `since_s` are paid."""
        stored, ledger, listed = self.stored, self.ledger, set()
        for run in sorted({(run.id, run.start_s): run for run in runs}.values(), key=lambda run: run.start_s):
            if run.end_s and run.end_s <= max(since_s, run.start_s, stored.opened_s):
                continue
            column, limit_s = self.columns[run.tenant], run.limit_s or self.period_s
            until_s, paid_s = min(run.end_s or now_s, now_s), stored.charged_s.get(run.id, stored.opened_s)
            if not run.resting:
                self.seen.used[column] += run.cores * max(until_s - max(run.start_s, paid_s), 0)
            stored.charged_s[run.id] = max(until_s, paid_s)
            listed.add(run.id)
            if not 0 < run.end_s <= now_s:
                self.seen.running[column] += run.cores * max(run.start_s + limit_s - now_s, 0)
            elif stored.ended.get(run.id, 0) <= run.start_s:
                stored.ended[run.id] = run.end_s
                _learn(ledger, column, run.cores * (run.end_s - run.start_s), run.cores * limit_s)
        stored.charged_s = {job: at_s for job, at_s in stored.charged_s.items() if at_s >= since_s or job in listed}
        stored.ended = {job: at_s for job, at_s in stored.ended.items() if at_s >= since_s}

    def advance(self, now_s: int, g_per_kwh: float, waiting: Waiting, carries_debts: bool) -> None:
        """Settles the time up to `now_s`, period by period. The use is spread evenly over that time."""
        stored, wants = self.stored, (waiting.from_s <= now_s) & ~waiting.blocked
        self.seen.waiting[:] = np.bincount(waiting.tenant[wants], waiting.core_s[wants], len(self.names))
        used, gap_s = self.seen.used.copy(), now_s - stored.polled_s
        if self.is_new:
            self._call(SETTLE)
            self._open()
        while gap_s > 0 and stored.polled_s < now_s:
            until_s = min(now_s, stored.books.to_s)
            self.seen.used[:] = used * (until_s - stored.polled_s) / gap_s
            self._settle(until_s)
            if until_s == stored.books.to_s:
                self._close(carries_debts)
                self._open()
        if gap_s <= 0 and not self.is_new:
            self._settle(stored.polled_s)
        stored.g_per_kwh = g_per_kwh

    def _allowances_g(self, at_s: int) -> Floats:
        """With the baseload so far, and the usual intensity for the rest of the period."""
        books, deployed = self.stored.books, self.deployed
        usual_g, unit_g = self.ledger.common["usual_core_g"], deployed.core_g(1, 1)
        usual_g_per_kwh = float(usual_g / unit_g) if usual_g else self.stored.g_per_kwh
        baseload_g = books.baseload_g + deployed.baseload_g(books.to_s - at_s, usual_g_per_kwh)
        part, limit_kg = (books.to_s - books.from_s) / self.period_s, deployed.site.limit_kg
        books.limit_g = baseload_g + deployed.work_g(baseload_g, part) if limit_kg is None else 1000 * limit_kg * part
        self.ledger.buckets.weight[:] = weights = deployed.weights(self.history)
        return deployed.allowances_g(weights, baseload_g, part)

    def _settle(self, until_s: int) -> None:
        stored, books, b = self.stored, self.stored.books, self.ledger.buckets
        seconds, length_s = until_s - stored.polled_s, books.to_s - books.from_s
        books.baseload_g += self.deployed.baseload_g(seconds, stored.g_per_kwh)
        # A newcomer, another policy or a dirtier baseload changes the tokens as if it had been so all along.
        allowances_g = self._allowances_g(until_s)
        issued = self.terms.depth + (1 - self.terms.depth) * (stored.polled_s - books.from_s) / length_s
        b.tokens_g[:] += issued * (allowances_g - b.allowance_g)
        b.allowance_g[:] = allowances_g
        self._call(SETTLE, seconds / length_s)
        used_g = self.seen.used * self.deployed.core_g(1, stored.g_per_kwh)
        books.work_g, stored.polled_s = books.work_g + float(used_g.sum()), until_s
        self.period["spent_g"] += used_g
        # What a held tenant would have used is unseen, and counts as at least its usual so that it keeps its weight.
        held = np.array([account.held_jobs > 0 for account in self.accounts])
        cores = np.maximum(self.seen.used / max(seconds, 1), held * self.history.usual) * (seconds > 0)
        self.period["demand_core_s"] += cores * seconds
        self.period["square_core_s"] += cores**2 * seconds
        np.maximum(self.period["peak_cores"], cores, out=self.period["peak_cores"])

    def _close(self, carries_debts: bool) -> None:
        stored, books = self.stored, self.stored.books
        self._call(CLOSE)
        if not carries_debts:
            self.ledger.buckets.tokens_g[:] = 0
        mean, square = (self.period[name] / (books.to_s - books.from_s) for name in ("demand_core_s", "square_core_s"))
        self.history = remember(self.history, mean, square, self.period["peak_cores"], np.ones(len(mean), np.bool_))
        self.period = {name: np.zeros(len(self.names)) for name in _OF_PERIOD}
        stored.closed = [*stored.closed, books][-KEPT_PERIODS:]
        stored.books = Books(from_s=books.to_s, to_s=self._period_end_s(books.to_s))

    def _open(self) -> None:
        self.ledger.buckets.allowance_g[:] = self._allowances_g(self.stored.books.from_s)
        self._call(OPEN)

    def decide(self, now_s: int, waiting: Waiting) -> tuple[Flags, Ints]:
        """Which jobs are free, and when each of the others is expected to be."""
        tenant, count = waiting.tenant, len(waiting.tenant)
        following, first = np.arange(1, count + 1), np.full(len(self.names), END)
        following[np.diff(tenant, append=-1) != 0] = END
        heads = np.flatnonzero(np.diff(tenant, prepend=-1))
        first[tenant[heads]] = heads
        self._queue = Queue(first, following, waiting.core_s, waiting.from_s, waiting.latest_s, np.zeros_like(tenant))
        free = waiting.latest_s <= now_s
        free[self._queue.free[: self._call(RELEASE, now_s=now_s)]] = True
        short, until_s = ~free & (waiting.from_s <= now_s), waiting.from_s.astype(float)
        books = self.stored.books
        rest = (self.period_s, books.to_s - now_s, (books.to_s - books.from_s) / self.period_s)
        until_s[short] = now_s + holds.expected_waits_s(
            self.ledger, self.terms, tenant[short], waiting.core_s[short], *rest
        )
        for account, held in zip(self.accounts, np.bincount(tenant[short], minlength=len(self.names)), strict=True):
            account.held_jobs = int(held)
        return free, np.minimum(until_s, waiting.latest_s).astype(np.int64)

    def written_back(self) -> JobBooks:
        for name, table in self._tables().items():
            for account, value in zip(self.accounts, table.tolist(), strict=True):
                setattr(account, name, value)
        for account, history in zip(self.accounts, np.column_stack(self.history).tolist(), strict=True):
            account.history = history
        self.stored.accounts = dict(zip(self.names, self.accounts, strict=True))
        self.stored.pool_g, self.stored.usual_core_g = map(float, self.ledger.common.item())
        return self.stored


_OF_PERIOD = ("spent_g", "demand_core_s", "square_core_s", "peak_cores")
_NONE = np.zeros(0, np.int64)
