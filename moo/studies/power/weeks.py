"""Every change of every node, packed week by week, so that a page can show any of them by the hour."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from moo.inputs.records import Ints
from moo.studies.power.kernel.state import BOOTING, IDLE, OFF, SHUTTING_DOWN, WAITING_TO_BOOT
from moo.views import Week, packed
from policies.jit import Table
from policies.power.observation import REASONS

ACTIONS = (BOOTING, SHUTTING_DOWN)
STATE_COUNT = WAITING_TO_BOOT


def week_edges_s(from_s: int, to_s: int, timezone: str) -> list[int]:
    """Both ends, and each Monday's midnight between them."""
    first = datetime.fromtimestamp(from_s, ZoneInfo(timezone))
    monday = first.replace(hour=0, minute=0, second=0) - timedelta(days=first.weekday())
    edges_s = [from_s]
    while (edge_s := int((monday := monday + timedelta(weeks=1)).timestamp())) < to_s:
        edges_s.append(edge_s)
    return [*edges_s, to_s]


def last_of_each_node(changes: Table, count: int) -> Table:
    last = np.full(count, -1)
    np.maximum.at(last, changes["node"], np.arange(len(changes)))
    return changes[last[last >= 0]]


def _codes(changes: Table) -> Ints:
    """As `Week.changes` has them. The causes are each reason to boot, and then each reason to shut down."""
    states = np.where(changes["state"] == WAITING_TO_BOOT, OFF, changes["state"]).astype(np.int64)
    causes = 1 + changes["reason"].astype(np.int64) + len(REASONS) * (states == SHUTTING_DOWN)
    return np.asarray(states + STATE_COUNT * causes * np.isin(states, ACTIONS))


class WeekRecorder:
    """Packs the first week, and then as many as fit into `room_chars`. All nodes begin idle."""

    def __init__(self, nodes: int, from_s: int, to_s: int, timezone: str, room_chars: int) -> None:
        self._edges_s, self._room_chars = week_edges_s(from_s, to_s, timezone), room_chars
        self._states = np.full(nodes, IDLE, np.int64)
        self._open: list[Ints] = []
        self._packed: list[str] = []
        self._is_done = False

    def add(self, changes: Table, origin_s: int) -> None:
        """`changes` are in time order, and later than those added before."""
        cuts = np.searchsorted(changes["time_s"], np.subtract(self._edges_s, origin_s))
        before = last_of_each_node(changes[: cuts[0]], len(self._states))
        self._states[before["node"]] = _codes(before) % STATE_COUNT
        while not self._is_done:
            first, last = cuts[len(self._packed) :][:2]
            own = changes[first:last]
            self._open.append(np.array([own["time_s"] + origin_s, own["node"], _codes(own)], np.int64))
            if last == len(changes):
                break
            self._close()

    def weeks(self) -> list[Week]:
        while not self._is_done:
            self._close()
        texts = [*self._packed, *[""] * len(self._edges_s)]
        return [Week(*ends_s, text) for ends_s, text in zip(pairwise(self._edges_s), texts, strict=False)]

    def _close(self) -> None:
        start_s, count = self._edges_s[len(self._packed)], len(self._states)
        rows = np.hstack([[np.full(count, start_s), np.arange(count), self._states], *self._open])
        rows = _lasting(rows[:, np.argsort(rows[1], kind="stable")])
        self._states, self._open = rows[2, np.diff(rows[1], append=-1) != 0] % STATE_COUNT, []
        text = packed(_grouped(rows, start_s))
        fits = not self._packed or sum(map(len, [*self._packed, text])) <= self._room_chars
        self._packed += [text] if fits else []
        self._is_done = not fits or len(self._packed) == len(self._edges_s) - 1


def _lasting(rows: Ints) -> Ints:
    """Of times, nodes and codes, sorted by node: the decisions, and the other changes that last and alter the state."""
    times_s, nodes, codes = rows
    rows = rows[:, (np.diff(nodes, append=-1) != 0) | (np.diff(times_s, append=0) > 0) | (codes >= STATE_COUNT)]
    _, nodes, codes = rows
    return rows[:, (np.diff(nodes, prepend=-1) != 0) | (np.diff(codes, prepend=-1) != 0) | (codes >= STATE_COUNT)]


def _grouped(rows: Ints, start_s: int) -> Sequence[list[int]]:
    """The four columns of `Week.changes`, from rows that are sorted by node."""
    times_s, nodes, codes = rows
    places = np.arange(len(nodes))
    is_first = (np.diff(nodes, prepend=-1) != 0) | (np.diff(times_s, prepend=0) != 0)
    # A node's changes within one second keep their order.
    turns = places - np.maximum.accumulate(places * is_first)
    times_s, nodes, codes = rows[:, np.lexsort((nodes, codes, turns, times_s))]
    follows = (np.diff(times_s) == 0) & (np.diff(codes) == 0) & (np.diff(nodes) == 1)
    firsts = np.flatnonzero(np.append(True, ~follows))
    columns = (
        np.diff(times_s[firsts], prepend=start_s),
        nodes[firsts],
        np.diff(firsts, append=len(nodes)),
        codes[firsts],
    )
    return [column.tolist() for column in columns]
