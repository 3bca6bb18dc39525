"""The controller's stored state and its ledger, kept by the simulator's own rules for weights and buckets.

A poll first settles the time that has really passed, with what was really used. It then asks the same rule what the
next interval would be granted, and books nothing of that. So a late poll or a restart leaves no carbon uncounted.
"""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, ValidationError

from moo.control.folder import damaged
from moo.inputs.records import Floats
from moo.studies.shares.policy import Deployment, SharesSite
from policies.shares.bucket import Buckets, charge, grant
from policies.shares.spaces import terms_of
from policies.shares.weights import History, headroom, remember
from policies.space import Policy
from policies.units import J_PER_KWH


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Balance(Stored):
    """What every controller keeps of a tenant. `spent_g` and the demand are of this period."""

    history: list[float]
    allowance_g: float = 0
    tokens_g: float = 0
    spent_g: float = 0
    demand_core_s: float = 0
    square_core_s: float = 0
    peak_cores: float = 0


class Account(Balance):
    identity: int = 0
    usage_us: int = 0
    throttles: int = 0
    """Where a state without `nodes` has the counters of its one host."""
    watched_s: float = 0
    quota_cores: float | None = None
    """The last decision: None for no quota, and 0 for frozen."""


class Books(Stored):
    """One period's emissions and limit."""

    from_s: int
    to_s: int
    baseload_g: float = 0
    work_g: float = 0
    limit_g: float = 0


class Ledger(Stored):
    policy: str
    """A digest, to notice another policy."""
    polled_s: int
    g_per_kwh: float
    """The intensity at the last poll."""
    expected_g_per_kwh: float
    """The intensity assumed for the baseload of the rest of the period."""
    books: Books
    closed: list[Books] = []
    pool_g: float = 0
    accounts: dict[str, Account] = {}


class Undo(Stored):
    """What was done to one cgroup. It is saved before it is done."""

    tenant: str
    original: str
    """The site's own cpu.max."""
    written: list[str] = []
    """The last two values of cpu.max that we wrote, since a crash may come between saving one and writing it."""
    frozen: bool = False


class Place(Stored):
    """A tenant on one node, as of that node's last report."""

    identity: int
    usage_us: int
    throttles: int
    cores: float = 0
    wanted_cores: float = 0
    at_quota: bool = False
    quota_cores: float | None = None
    safe_cores: float = 0
    presumed_core_s: float = 0
    """What it was charged for while the agent was silent."""
    presumed_g: float = 0
    """The carbon of that, as far as it fell in this period."""


class Node(Stored):
    seen_s: int = 0
    lost: bool = False
    power_factor: float = 1
    places: dict[str, Place] = {}


class Fallback(Stored):
    """An agent's safe quotas. None of them is a freeze."""

    period_end_s: int
    cores: dict[str, tuple[NonNegativeFloat, NonNegativeFloat]]
    """Each tenant's until the period ends, and after."""

    def at(self, tenant: str, now_s: int) -> float:
        return max(self.cores[tenant][now_s >= self.period_end_s], math.ulp(1))


LOCAL = ""
"""In the place of a URL, the agent within the enforcer's own process."""


class State(Stored):
    """An enforcer's state, an agent's, or that of both in one process."""

    root: str = ""
    applying: bool = False
    ledger: Ledger | None = None
    undo: dict[str, Undo] = {}
    """What was done to each cgroup, by its path under the root."""
    fallback: Fallback | None = None
    nodes: dict[str, Node] = {}
    """By the agent's URL."""
    certificate: str = ""
    metered: bool = False


def state_of(data: Mapping[str, Any], folder: Path) -> State:
    try:
        state = State.model_validate(data)
    except ValidationError:
        raise damaged(folder) from None
    if state.ledger and "nodes" not in data:
        counters = {"identity", "usage_us", "throttles", "quota_cores"}
        seen = {name: account for name, account in state.ledger.accounts.items() if account.identity}
        places = {name: Place(**account.model_dump(include=counters)) for name, account in seen.items()}
        state.nodes = {LOCAL: Node(seen_s=state.ledger.polled_s, places=places)}
    return state


GROWTH = 1.25
"""A tenant that is not held back is expected to want this much more than it has just used."""
KEPT_PERIODS = 400


class Use(NamedTuple):
    """What a tenant used since the last poll."""

    core_s: float
    held_back: bool
    power_factor: float = 1
    """The metered watts of its cores, over the policy's."""


def policy_digest(policy: Policy, site: SharesSite) -> str:
    """What tells one policy from another in a stored ledger. Keep the text: under a new digest, savings are lost."""
    text = (
        f"(Policy(family={policy.family!r}, parameters={policy.parameters!r}), Site(kind={site.kind!r}, "
        f"origin_s={site.origin_s}, period_s={site.period_s}, limit_kg={site.limit_kg}, work_kg={site.work_kg}, "
        f"cores={site.cores}, baseload_w={site.baseload_w}, core_w={site.core_w}, "
        f"mean_g_per_kwh={site.mean_g_per_kwh}, tenants={site.tenants!r}))"
    )
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Accountant:
    """Moves the ledger on at each poll, and works out the quotas."""

    def __init__(self, deployed: Deployment, ledger: Ledger | None, now_s: int, g_per_kwh: float) -> None:
        self.deployed, self.terms, self.names = deployed, terms_of(deployed.policy), deployed.tenants.names
        digest = policy_digest(deployed.policy, deployed.site)
        self.ledger = ledger or Ledger(
            policy=digest,
            polled_s=now_s,
            g_per_kwh=g_per_kwh,
            expected_g_per_kwh=max(g_per_kwh, deployed.site.mean_g_per_kwh),
            # What was emitted earlier in this period is unknown, so only the rest of it gets a limit.
            books=Books(from_s=now_s, to_s=self._period_end_s(now_s)),
        )
        known = self.ledger.accounts
        self.accounts = [
            known.get(name) or Account(history=history.tolist())
            for name, history in zip(self.names, np.column_stack(deployed.history), strict=True)
        ]
        self.ledger.accounts = dict(zip(self.names, self.accounts, strict=True))
        if self.ledger.policy != digest:
            self.ledger.policy, self.ledger.pool_g = digest, 0
            self._start_over_from_what_is_spent()

    def _start_over_from_what_is_spent(self) -> None:
        for account in self.accounts:
            account.allowance_g, account.tokens_g = 0, -account.spent_g

    def _period_end_s(self, time_s: int) -> int:
        site = self.deployed.site
        return time_s + site.period_s - (time_s - site.origin_s) % site.period_s

    def _column(self, field: str) -> Floats:
        return np.array([getattr(account, field) for account in self.accounts], float)

    def _history(self) -> History:
        return History(*np.array([account.history for account in self.accounts]).T)

    def _buckets(self) -> Buckets:
        b = Buckets.empty(len(self.names))
        b.weight[:] = self.deployed.weights(self._history())
        b.allowance_g[:], b.tokens_g[:] = self._column("allowance_g"), self._column("tokens_g")
        return b

    def advance(self, now_s: int, g_per_kwh: float, uses: Mapping[str, Use], baseload_w: float | None = None) -> None:
        """Settles the time up to `now_s`, with the metered baseload if there is one.

        The share of a tenant that is not in `uses` is not lent.
        """
        baseload_w = self.deployed.site.baseload_w if baseload_w is None else baseload_w
        ledger = self.ledger
        now_s, mean_g_per_kwh = max(now_s, ledger.polled_s), (ledger.g_per_kwh + g_per_kwh) / 2
        gap_s = now_s - ledger.polled_s
        if now_s >= ledger.books.to_s:
            self._settle(ledger.books.to_s, mean_g_per_kwh, uses, gap_s, baseload_w)
            self._open_period(now_s)
        self._settle(now_s, mean_g_per_kwh, uses, gap_s, baseload_w)
        ledger.g_per_kwh = g_per_kwh

    def _settle(self, until_s: int, g_per_kwh: float, uses: Mapping[str, Use], gap_s: int, baseload_w: float) -> None:
        ledger, books = self.ledger, self.ledger.books
        seconds = until_s - ledger.polled_s
        books.baseload_g += baseload_w * seconds / J_PER_KWH * g_per_kwh
        self._allot(until_s, uses)
        core_s = np.array([uses[name].core_s if name in uses else 0 for name in self.names], float)
        core_s *= seconds / gap_s if gap_s else 1
        b = self._buckets()
        factors = [uses[name].power_factor if name in uses else 1 for name in self.names]
        b.ask_g[:] = b.used_g[:] = core_s * factors * self.deployed.core_g(1, g_per_kwh)
        pool_g = grant(b, self.terms, seconds / (books.to_s - books.from_s), ledger.pool_g)
        ledger.pool_g, ledger.polled_s = charge(b, self.terms, pool_g), until_s
        books.work_g += float(b.used_g.sum())
        for column, (name, account) in enumerate(zip(self.names, self.accounts, strict=True)):
            account.tokens_g, account.spent_g = float(b.tokens_g[column]), account.spent_g + float(b.used_g[column])
            if name in uses and seconds:
                _watch(account, float(core_s[column]) / seconds, seconds, uses[name].held_back)

    def _allot(self, until_s: int, uses: Mapping[str, Use]) -> None:
        """Updates the allowances as the baseload becomes known, and the tokens as if they had been so all along."""
        ledger, books, deployed = self.ledger, self.ledger.books, self.deployed
        baseload_g = books.baseload_g + deployed.baseload_g(books.to_s - until_s, ledger.expected_g_per_kwh)
        length_s = books.to_s - books.from_s
        part = length_s / deployed.site.period_s
        limit_kg = deployed.site.limit_kg
        books.limit_g = baseload_g + deployed.work_g(baseload_g, part) if limit_kg is None else 1000 * limit_kg * part
        issued = self.terms.depth + (1 - self.terms.depth) * (ledger.polled_s - books.from_s) / length_s
        allowances_g = deployed.allowances_g(deployed.weights(self._history()), baseload_g, part).tolist()
        for name, account, allowance_g in zip(self.names, self.accounts, allowances_g, strict=True):
            if name in uses or account.allowance_g:
                tokens_g = account.tokens_g + issued * (allowance_g - account.allowance_g)
                # A tenant that is new to these books brings no savings.
                most_g = math.inf if account.allowance_g else self.terms.depth * allowance_g
                account.allowance_g, account.tokens_g = allowance_g, min(tokens_g, most_g)

    def _open_period(self, now_s: int) -> None:
        ledger, past, watched_s = self.ledger, self._history(), self._column("watched_s")
        seen, seconds = watched_s > 0, np.maximum(watched_s, 1)
        mean = np.where(seen, self._column("demand_core_s") / seconds, past.recent)
        later = remember(past, mean, self._column("square_core_s") / seconds, self._column("peak_cores"), seen)
        for account, history in zip(self.accounts, np.column_stack(later), strict=True):
            account.history = history.tolist()
            account.allowance_g = account.tokens_g = account.spent_g = 0
            account.watched_s = account.demand_core_s = account.square_core_s = account.peak_cores = 0
        books = ledger.books
        if (
            books.to_s - books.from_s == self.deployed.site.period_s
            and books.baseload_g
            and self.deployed.site.baseload_w
        ):
            ledger.expected_g_per_kwh = books.baseload_g / self.deployed.baseload_g(books.to_s - books.from_s, 1)
        to_s = self._period_end_s(now_s)
        ledger.closed, ledger.pool_g = [*ledger.closed, books][-KEPT_PERIODS:], 0
        ledger.polled_s = max(to_s - self.deployed.site.period_s, books.to_s)
        ledger.books = Books(from_s=ledger.polled_s, to_s=to_s)

    def refund(self, refunds_g: Mapping[str, float]) -> None:
        """Takes back what tenants were charged in this period and turn out not to have emitted."""
        for name, refund_g in refunds_g.items():
            account = self.ledger.accounts[name]
            refund_g = min(refund_g, account.spent_g)
            account.spent_g -= refund_g
            account.tokens_g = min(account.tokens_g + refund_g, self.terms.depth * account.allowance_g)
            self.ledger.books.work_g -= refund_g

    def safe_cores(self, name: str) -> tuple[float, float]:
        """The even rates that keep a tenant within its allowance unwatched: for the rest of this period, and later."""
        ledger, site, account = self.ledger, self.deployed.site, self.ledger.accounts[name]
        core_g = self.deployed.core_g(1, max(ledger.g_per_kwh, site.mean_g_per_kwh))
        if core_g <= 0:
            return site.cores, site.cores
        even = account.allowance_g / (ledger.books.to_s - ledger.books.from_s) / core_g
        left = max(account.allowance_g - account.spent_g, 0) / (ledger.books.to_s - ledger.polled_s) / core_g
        return min(even, left), even

    def quotas_cores(self, interval_s: float, wanted_cores: Floats) -> Floats:
        """The next interval's quotas. A lender keeps its own: if it wakes, those who borrowed owe the excess."""
        books, core_g = self.ledger.books, self.deployed.core_g(interval_s, self.ledger.g_per_kwh)
        if core_g <= 0:
            return np.full(len(self.names), math.inf)
        share = interval_s / (books.to_s - books.from_s)
        lending, alone = self._buckets(), self._buckets()
        lending.ask_g[:] = wanted_cores * core_g
        grant(lending, self.terms, share, self.ledger.pool_g)
        grant(alone, self.terms._replace(lending=0.0), share, 0.0)
        return np.maximum(lending.own_g + lending.loan_g + np.minimum(lending.tokens_g, 0), alone.own_g) / core_g

    def wanted_cores(self, uses: Mapping[str, Use], gap_s: float) -> Floats:
        tenants = self.deployed.tenants
        needed = headroom(tenants, self.deployed.keys.latency_target)
        most = np.where(np.isnan(tenants.cores), self.deployed.site.cores, tenants.cores)
        wanted = np.zeros(len(tenants))
        for column, name in enumerate(self.names):
            if use := uses.get(name):
                rate = use.core_s / max(gap_s, 1) * GROWTH * needed[column]
                wanted[column] = most[column] if use.held_back or not gap_s else min(rate, most[column])
        return wanted


def _watch(account: Account, cores: float, seconds: int, held_back: bool) -> None:
    """Notes a tenant's demand.

    A throttled one's is unseen, and counts as at least its usual so that it keeps its weight.
    """
    cores = max(cores, account.history[History._fields.index("usual")]) if held_back else cores
    account.watched_s += seconds
    account.demand_core_s += cores * seconds
    account.square_core_s += cores**2 * seconds
    account.peak_cores = max(account.peak_cores, cores)
