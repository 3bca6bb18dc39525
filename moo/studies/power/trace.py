"""A traced replay as tables (jobs.csv, nodes.csv, actions.csv), and as the short history that a dashboard shows."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from moo.contract import Columns
from moo.inputs.records import Floats, Ints
from moo.studies.power.kernel.state import BOOTING, CHANGE, IDLE, OFF, SHUTTING_DOWN, STATES, WAITING_TO_BOOT
from moo.studies.power.replay import Outcome, Replay
from moo.studies.power.weeks import ACTIONS, WeekRecorder, last_of_each_node
from moo.views import MOST_WEEKS_CHARS
from policies.jit import Table
from policies.power.observation import REASONS
from policies.units import DAY_S, HOUR_S

CHUNK_ROWS = 500_000
SHOWN_STATES = STATES[:WAITING_TO_BOOT]
STEPS_S = (1, 5, 15, 60, 300, 900, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S, DAY_S, 2 * DAY_S, 3 * DAY_S)
MOST_STEPS = 190
MOST_LANES = 100
CACHED_ROWS = 100_000
"""Arrays of this length stay in the processor's cache."""


def _chunks(count: int) -> list[slice]:
    return [slice(first, first + CHUNK_ROWS) for first in range(0, max(count, 1), CHUNK_ROWS)]


def job_rows(replay: Replay, outcome: Outcome, due_s: Ints) -> Iterator[Columns]:
    logged, start_s = replay.demand.jobs, replay.in_log_order(outcome.start_s) + replay.origin_s
    yield {
        "job": logged.id,
        "attempt": logged.attempt,
        "submit": logged.submit_s,
        "release": replay.in_log_order(due_s) + replay.origin_s,
        "start": start_s,
        "end": start_s + replay.in_log_order(replay.run_s_in(outcome)),
        "cores": logged.cores,
    }


def _stretches(changes: Table, nodes: range, end_s: int) -> tuple[Table, Ints]:
    """The changes of `nodes` that last and that differ from the one before, node by node, and when each ends."""
    at_first = np.zeros(len(nodes), CHANGE)
    at_first["node"], at_first["state"] = nodes, IDLE
    rows = np.concatenate([at_first, changes])
    rows = rows[np.argsort(rows["node"], kind="stable")]

    def ends_s(rows: Table) -> Ints:
        return np.append(np.where(np.diff(rows["node"]) == 0, rows["time_s"][1:], end_s), end_s)[: len(rows)]

    rows = rows[ends_s(rows) > rows["time_s"]]
    repeats = np.logical_and.reduce([rows[name][1:] == rows[name][:-1] for name in ("node", "state", "busy_cores")])
    rows = np.delete(rows, np.flatnonzero(repeats) + 1)
    return rows, ends_s(rows)


def node_rows(replay: Replay, outcome: Outcome) -> Iterator[Columns]:
    hosts, changes = np.array(replay.machine.hosts), outcome.changes
    order = np.argsort(changes["node"], kind="stable")
    first_change = np.append(0, np.cumsum(np.bincount(changes["node"], minlength=len(hosts))))
    per_chunk = max(len(hosts) * CHUNK_ROWS // max(len(changes), 1), 1)
    for first in range(0, len(hosts), per_chunk):
        nodes = range(first, min(first + per_chunk, len(hosts)))
        rows, ends_s = _stretches(changes[order[first_change[first] : first_change[nodes.stop]]], nodes, outcome.end_s)
        yield {
            "node": hosts[rows["node"]],
            "state": np.array(STATES)[rows["state"]],
            "start": rows["time_s"] + replay.origin_s,
            "end": ends_s + replay.origin_s,
            "busy_cores": rows["busy_cores"].astype(np.int64),
        }


def action_rows(replay: Replay, outcome: Outcome) -> Iterator[Columns]:
    hosts, actions = np.array(replay.machine.hosts), outcome.changes
    actions = actions[np.isin(actions["state"], (BOOTING, SHUTTING_DOWN))]
    for chunk in _chunks(len(actions)):
        yield {
            "time": actions["time_s"][chunk] + replay.origin_s,
            "node": hosts[actions["node"][chunk]],
            "action": np.where(actions["state"][chunk] == BOOTING, "on", "off"),
            "reason": np.array(REASONS)[actions["reason"][chunk]],
        }


def trace_tables(replay: Replay, outcome: Outcome, due_s: Ints) -> dict[str, Callable[[], Iterator[Columns]]]:
    return {
        "jobs": lambda: job_rows(replay, outcome, due_s),
        "nodes": lambda: node_rows(replay, outcome),
        "actions": lambda: action_rows(replay, outcome),
    }


def step_edges_s(from_s: int, to_s: int) -> Ints:
    """Steps of a round length, since any other would beat against the daily rhythm. The last may be short."""
    least_s = (to_s - from_s) / MOST_STEPS
    step_s = next((step_s for step_s in STEPS_S if step_s >= least_s), 7 * DAY_S * int(least_s / (7 * DAY_S) + 1))
    return np.append(np.arange(from_s, max(to_s, from_s + 1), step_s), max(to_s, from_s + 1))


class Levels:
    """Rows of step functions, kept only as their integrals between the edges."""

    def __init__(self, edges_s: Ints, rows: int = 1) -> None:
        self.edges_s = edges_s
        self._rises, self._partial = np.zeros((2, rows, len(edges_s) - 1))

    def rise(self, times_s: Ints, amounts: Floats | Ints | int, rows: Ints | int = 0) -> None:
        times_s, steps = np.clip(times_s, self.edges_s[0], self.edges_s[-1]), len(self.edges_s) - 1
        step = np.minimum(np.searchsorted(self.edges_s, times_s, side="right") - 1, steps - 1)
        amounts, cells = np.broadcast_to(amounts, times_s.shape).astype(float), rows * steps + step
        for total, weights in ((self._rises, amounts), (self._partial, amounts * (self.edges_s[step + 1] - times_s))):
            total += np.bincount(cells, weights, total.size).reshape(total.shape)

    def integrals(self) -> Floats:
        return (self._rises.cumsum(axis=1) - self._rises) * np.diff(self.edges_s) + self._partial

    def means(self) -> Floats:
        return self.integrals() / np.diff(self.edges_s)


class History:
    """What the nodes did from `from_s` to `to_s`, in Unix seconds. All are idle until a change says otherwise.

    Its weeks may begin earlier, at `weeks_from_s`, and have `weeks_chars` of room.
    """

    def __init__(
        self,
        hosts: Sequence[str],
        cores: Ints,
        from_s: int,
        to_s: int,
        timezone: str,
        weeks_from_s: int,
        weeks_chars: int = MOST_WEEKS_CHARS,
    ) -> None:
        self.hosts, self.cores, self.timezone = hosts, cores, timezone
        self.edges_s = step_edges_s(from_s, to_s)
        self.from_s, self.to_s = from_s, int(self.edges_s[-1])
        count = len(hosts)
        self.lane = np.arange(count) // -(-count // MOST_LANES)

        self.nodes_in_state = Levels(self.edges_s, (self.lane[-1] + 1) * len(SHOWN_STATES))
        self.powered_cores = Levels(self.edges_s)
        self.idle_nodes = Levels(_hour_edges_s(from_s, self.to_s, timezone))
        self.boots = np.zeros(count, np.int64)
        self.actions_by_reason = np.zeros((len(ACTIONS), len(REASONS)), np.int64)
        self.recorder = WeekRecorder(count, weeks_from_s, self.to_s, timezone, weeks_chars)

        self._state = np.full(count, IDLE, np.uint8)
        self._enter(np.full(count, from_s), np.arange(count), self._state, 1)

    def add(self, changes: Table, origin_s: int = 0) -> None:
        """`changes` are in time order, and later than those added before."""
        self.recorder.add(changes, origin_s)
        first, last = np.searchsorted(changes["time_s"], [self.from_s - origin_s, self.to_s - origin_s])
        within = changes[first:last]
        self._count_actions(within.take(np.flatnonzero(np.isin(within["state"], ACTIONS))))
        self._move(last_of_each_node(changes[:first], len(self.hosts)), origin_s)
        for row in range(0, len(within), CACHED_ROWS):
            self._move(within[row : row + CACHED_ROWS], origin_s)

    def seconds_in_state(self) -> Floats:
        """Node-seconds by lane, state and step."""
        return self.nodes_in_state.integrals().reshape(-1, len(SHOWN_STATES), len(self.edges_s) - 1)

    def _count_actions(self, actions: Table) -> None:
        boots = actions["state"] == BOOTING
        self.boots += np.bincount(actions["node"][boots], minlength=len(self.hosts))
        for row, chosen in enumerate((boots, ~boots)):
            self.actions_by_reason[row] += np.bincount(actions["reason"][chosen], minlength=len(REASONS))

    def _move(self, changes: Table, origin_s: int) -> None:
        nodes, after = changes["node"].astype(np.int64), changes["state"].copy()
        after[after == WAITING_TO_BOOT] = OFF
        before = self._swap_states(nodes, after)
        moves = np.flatnonzero(before != after)
        times_s, nodes, before, after = changes["time_s"][moves] + origin_s, nodes[moves], before[moves], after[moves]
        self._enter(times_s, nodes, before, -1)
        self._enter(times_s, nodes, after, 1)

    def _swap_states(self, nodes: Ints, after: Table) -> Table:
        """Notes each node's last state, and returns the state that each change left."""
        # numpy sorts narrow integers by radix, which is several times faster.
        order = np.argsort(nodes.astype(np.min_scalar_type(len(self.hosts))), kind="stable")
        nodes, after, before = nodes[order], after[order], np.empty_like(after)
        before[order] = np.where(np.diff(nodes, prepend=-1) == 0, np.roll(after, 1), self._state[nodes])
        last = np.diff(nodes, append=-1) != 0
        self._state[nodes[last]] = after[last]
        return before

    def _enter(self, times_s: Ints, nodes: Ints, states: Table, sign: int) -> None:
        powered = states < OFF
        self.nodes_in_state.rise(times_s, sign, self.lane[nodes] * len(SHOWN_STATES) + states)
        self.powered_cores.rise(times_s[powered], sign * self.cores[nodes[powered]])
        self.idle_nodes.rise(times_s[states == IDLE], sign)


def _hour_edges_s(from_s: int, to_s: int, timezone: str) -> Ints:
    local = datetime.fromtimestamp(from_s, ZoneInfo(timezone))
    next_hour_s = from_s + HOUR_S - 60 * local.minute - local.second
    return np.concatenate([[from_s], np.arange(next_hour_s, to_s, HOUR_S), [to_s]])
