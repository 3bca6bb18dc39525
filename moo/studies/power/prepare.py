"""From a log and a cluster to a replay that is ready to run: outages, the cluster that the log ran on, and the jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from moo.contract import Span
from moo.errors import InputError
from moo.formatting import counted, duration
from moo.inputs.cluster import resolve_cluster
from moo.inputs.example import example_log
from moo.inputs.files import first_few
from moo.inputs.outages import read_outages
from moo.inputs.records import UNKNOWN, Cluster, Ints, JobLog, Jobs, Outage, Skipped
from moo.inputs.slurm import compress_hosts, expand_hosts, stem
from moo.notes import Notes
from moo.settings.compose import compose
from moo.studies.power.growth import with_load
from moo.studies.power.intervals import level, union
from moo.studies.power.keys import Settings
from moo.studies.power.machine import Guards, Machine, Timing
from moo.studies.power.realism import typical_draw
from moo.studies.power.replay import ALWAYS_ON, KERNELS, LONGEST_S, Accounts, Replay
from moo.studies.power.workload import Demand, Seats, fit_jobs
from policies.jit.loader import compile_beside
from policies.units import DAY_S

TOO_WIDE = "wider than the cluster"
CROWDED_SHARE = 0.02
"""Of the core-hours."""
SLOW_BYTES = 2_000_000


class Prepared(NamedTuple):
    log: JobLog
    """Without the jobs that the cluster cannot run."""
    outages: Sequence[Outage]
    replay: Replay


def prepare(
    log: JobLog,
    cluster: Cluster,
    settings: Settings,
    notes: Notes,
    say: Callable[[str], None] = lambda _: None,
    outages: Sequence[Outage] | None = None,
    moved_in: Span | None = None,
    events: Sequence[Path] = (),
) -> Prepared:
    """Jobs that come from another cluster, whose window is `moved_in`, are scheduled again from their logged starts."""
    _check_length(log.jobs)
    timing = Timing.of(settings, log.from_slurm or cluster.from_slurm, notes)
    machine = Machine.of(cluster, timing.start_delay_s)
    # A log that comes with its outages has been prepared before.
    if settings.load_factor != 1 and outages is None:
        outages = resolve_outages(settings.cluster.outages, log.jobs, machine, log.timezone, notes, events)
        log = with_load(log, settings.load_factor, cluster.cores, notes)
    keeps_seats = settings.scheduler == "logged" and not moved_in
    seats = Seats.logged(log, machine, cluster.real_names) if keeps_seats else Seats.unknown(len(log.jobs))
    demand = fit_jobs(log, machine, settings.cluster.whole_nodes, notes, seats.known)
    log, jobs = _without_too_wide(log, demand, cluster, notes), demand.jobs
    if outages is None:
        outages = resolve_outages(settings.cluster.outages, jobs, machine, log.timezone, notes, events)
    replay = Replay.of(machine, demand, outages, settings, timing, say)
    if settings.scheduler != "logged":
        return Prepared(log, outages, replay.rescheduled(settings.scheduler, jobs.eligible_s))

    start_s, unknown = np.maximum(jobs.start_s, jobs.eligible_s), jobs.start_s == UNKNOWN
    if unknown.any():
        count = counted(int(unknown.sum()), "job")
        notes.assume(f"Jobs without a logged start are scheduled once, by backfilling with every node on: {count}.")
    if moved_in or unknown.all():
        backfilling = _backfilling(replay, start_s, say)
        backfilling = typical_draw(backfilling, moved_in, notes) if moved_in else backfilling
        return Prepared(log, outages, _as_scheduled(replay, backfilling))
    if unknown.any():
        backfilling = _backfilling(replay, start_s, say)
        scheduled_s = backfilling.in_log_order(backfilling.run(ALWAYS_ON, Accounts.between([])).start_s)
        start_s = np.where(unknown, scheduled_s + replay.origin_s, start_s)
    is_guess = not (log.host_sets or log.header_cores or cluster.real_names)
    # Crowding wide jobs onto a large cluster takes minutes, so what exceeds the whole of it is looked at first.
    crowded = _share_above(replace(jobs, start_s=start_s), cluster.cores) if is_guess else 0
    if crowded <= CROWDED_SHARE:
        seated = replay.seated(np.argsort(start_s, kind="stable"), start_s, seats.take(demand.fits))
        crowded = seated.seating.crowded_core_s / max(jobs.run_s @ jobs.cores.astype(float), 1)
    no_room = f"{crowded:.0%} of the core-hours find no room"
    if crowded > CROWDED_SHARE and is_guess:
        notes.warn(
            f"At the logged starts, at least {no_room}, so the waits or the cluster's size are wrong. Jobs start as "
            "soon as they fit instead."
        )
        return Prepared(log, outages, _as_scheduled(replay, _backfilling(replay, start_s, say)))
    if crowded > CROWDED_SHARE:
        notes.warn(
            f"At the logged starts, {no_room}, and crowd onto full nodes. That leaves others empty, and may overstate "
            "savings: check the cluster, or dump the log with its node lists."
        )
    _note_seating(seated, int((~seats.known[demand.fits]).sum()), notes)
    return Prepared(log, outages, seated)


def compile_while_reading(inputs: Sequence[Path], settings: Settings) -> None:
    """On a first run, has another process compile the simulator if `inputs` will take a while to read."""
    # What cannot be read is the readers' to report.
    with suppress(OSError):
        if settings.scheduler == "logged" and any(path.is_dir() or path.stat().st_size > SLOW_BYTES for path in inputs):
            compile_beside(KERNELS["logged"], _prepare_a_day)


def _prepare_a_day() -> None:
    settings = compose({"study": "power", "workload.days": 1})
    log = example_log(settings.workload, settings.cluster)
    log = replace(log, jobs=replace(log.jobs, start_s=log.jobs.submit_s))
    prepare(log, resolve_cluster(log, settings, Notes()), cast(Settings, settings), Notes())


def _backfilling(replay: Replay, release_s: Ints, say: Callable[[str], None]) -> Replay:
    """Guards change which node a job takes, and the schedule must be the same under all of them."""
    return replace(replay, guards=Guards()).rescheduled("easy", release_s).compiled(say)


def _as_scheduled(replay: Replay, backfilling: Replay) -> Replay:
    """`replay` with the starts and the seats that `backfilling` gives with every node on."""
    # Listing every seat of every job is slow on a large cluster, and packing finds such jobs room again.
    packs = _fill_like_nodes(replay)
    outcome = backfilling.run(ALWAYS_ON, Accounts.between([]), lists_seats=not packs)
    start_s = backfilling.in_log_order(outcome.start_s) + replay.origin_s
    seats = Seats.unknown(len(start_s)) if packs else Seats.taken(outcome.seats, backfilling.rows)
    return replay.seated(backfilling.rows[np.argsort(outcome.order)], start_s, seats)


def _fill_like_nodes(replay: Replay) -> bool:
    """Whether every job takes all the cores of its nodes, and any node will do."""
    shapes, kinds = replay.demand.shapes, replay.machine.kinds
    is_full = shapes["cores"] == shapes["nodes"] * kinds["cores"][0]
    return len(kinds) == 1 and bool(is_full.all()) and not replay.has_host_outages


def runnable(log: JobLog, cluster: Cluster, settings: Settings, notes: Notes) -> JobLog:
    """`log` without the jobs that are too wide to be scheduled on `cluster`."""
    demand = fit_jobs(log, Machine.of(cluster), settings.cluster.whole_nodes, Notes())
    return _without_too_wide(log, demand, cluster, notes)


def _note_seating(replay: Replay, packed: int, notes: Notes) -> None:
    seating = replay.seating
    if packed:
        notes.assume(f"Jobs whose nodes are not known are packed once, with every node on: {counted(packed, 'job')}.")
    if seating.overcommitted:
        notes.assume(
            "Jobs that shared more cores than their nodes have run as logged, and a node draws at most its busy watts: "
            f"{counted(seating.overcommitted, 'job')}."
        )


def _check_length(jobs: Jobs) -> None:
    ends_s = np.maximum(jobs.start_s, jobs.eligible_s) + jobs.run_s
    if (length_s := int(ends_s.max() - jobs.submit_s.min())) > LONGEST_S:
        first, last = jobs.id[jobs.submit_s.argmin()], jobs.id[ends_s.argmax()]
        raise InputError(
            f"the log spans {duration(length_s)}, from the submit of job {first} to the end of job {last}, which is "
            "over a century.",
            fix="Check the times of those jobs.",
        )


def _without_too_wide(log: JobLog, demand: Demand, cluster: Cluster, notes: Notes) -> JobLog:
    wide = log.jobs.take(~demand.fits)
    if len(wide) == 0:
        return log
    size = f"{counted(len(cluster.hosts), 'node')}, {counted(cluster.cores, 'core')}"
    if len(demand.jobs) == 0:
        raise InputError(f"every job is wider than the cluster ({size}).", fix="Check the cluster.* keys.")
    lost = wide.run_s @ wide.cores.astype(float) / max(log.jobs.run_s @ log.jobs.cores.astype(float), 1)
    notes.warn(
        f"Jobs wider than the cluster ({size}) or their partition are skipped: {counted(len(wide), 'job')}, with "
        f"{lost:.1%} of the core-hours."
    )
    return replace(log, jobs=demand.jobs, skipped={**log.skipped, TOO_WIDE: Skipped(len(wide), f"job {wide.id[0]}")})


SILENCE_S = 6 * 3600


def infer_outages(jobs: Jobs) -> list[Outage]:
    """Stretches of six hours or more in which nothing ran though jobs waited."""
    jobs = jobs.take(jobs.start_s != UNKNOWN)
    if len(jobs) == 0:
        return []
    busy_from_s, busy_to_s = union(jobs.start_s, jobs.start_s + jobs.run_s)
    order = np.argsort(jobs.start_s)
    waiting_since_s = np.minimum.accumulate(jobs.eligible_s[order][::-1])[::-1]
    ends_s = busy_from_s[1:]
    starts_s = np.maximum(busy_to_s[:-1], waiting_since_s[np.searchsorted(jobs.start_s[order], ends_s)])
    return [Outage(int(a), int(b)) for a, b in zip(starts_s, ends_s, strict=True) if b - a >= SILENCE_S]


def _from_files(paths: Sequence[Path], jobs: Jobs, machine: Machine, timezone: str, notes: Notes) -> list[Outage]:
    last_end_s = int((np.maximum(jobs.start_s, jobs.eligible_s) + jobs.run_s).max())
    spans = defaultdict(list)
    for outage in read_outages(paths, timezone, notes):
        if outage.start_s < last_end_s and outage.end_s > jobs.submit_s.min():
            spans[outage.host].append((outage.start_s, min(outage.end_s, last_end_s)))
    strangers = sorted(host for host in spans.keys() - set(machine.hosts) if host is not None)
    if strangers and len(strangers) == len(spans):
        raise InputError(
            f"none of its nodes, such as {strangers[0]}, is in the cluster, whose first node is {machine.hosts[0]}.",
            file=paths[0],
            fix="Name the nodes with cluster.file, or set cluster.outages=auto.",
        )
    if strangers:
        notes.warn(f"{len(strangers)} nodes of {_names(paths)}, such as {strangers[0]}, are not in the cluster.")
    return [
        Outage(int(start_s), int(end_s), host)
        for host, pairs in spans.items()
        if host not in strangers
        for start_s, end_s in zip(*union(*np.array(pairs).T), strict=True)
    ]


def _names(paths: Sequence[Path]) -> str:
    return first_few([path.name for path in paths])


def resolve_outages(
    choice: str, jobs: Jobs, machine: Machine, timezone: str, notes: Notes, events: Sequence[Path] = ()
) -> list[Outage]:
    """The outages of `cluster.outages` and of the node events among the inputs, else those that the log suggests."""
    if choice == "none":
        return []
    if paths := [*([] if choice == "auto" else [Path(choice).expanduser()]), *events]:
        outages = _from_files(paths, jobs, machine, timezone, notes)
        notes.assume(f"The log overlaps {counted(len(outages), 'outage')} of {_names(paths)}, outside all accounts.")
        return outages
    if outages := infer_outages(jobs):
        days = sum(outage.end_s - outage.start_s for outage in outages) / DAY_S
        notes.assume(
            f"Where nothing ran for 6 h while jobs waited, the cluster is taken as down and outside all accounts: "
            f"{counted(len(outages), 'outage')}, {days:,.1f} days in all (cluster.outages)."
        )
    return outages


STRAY_SHARE = 0.02
"""Of the core-hours: so much may lie outside a cluster that is still the log's own."""
GUESS_ERROR = 0.1
"""How far a size that is guessed from the jobs' use may lie above the true one."""


def todays_cluster(log: JobLog, cluster: Cluster, settings: Settings) -> Cluster | None:
    """The cluster that the log ran on, or None where that is `cluster`.

    Node lists miss the nodes that ran no job, so a cluster with more nodes than they name is taken as the log's own.
    """
    keys = settings.cluster
    if keys.as_logged or log.format == "example" or not (keys.file or keys.nodes):
        return None
    hosts = set(chain.from_iterable(log.host_sets))
    if keys.file and cluster.real_names and not hosts.isdisjoint(cluster.hosts):
        missing = hosts.difference(cluster.hosts)
        return _only(_with_hosts(cluster, sorted(missing)), hosts) if _share_on(log, missing) > STRAY_SHARE else None
    unsized = keys.model_copy(update={"file": None, "nodes": None})
    logged = resolve_cluster(log, settings.model_copy(update={"cluster": unsized}), Notes())
    if log.header_cores or log.header_nodes:
        differs = cluster.cores < logged.cores if keys.file else cluster.cores != logged.cores
    elif hosts:
        differs = len(cluster.hosts) < len(hosts)
    else:
        is_smaller = cluster.cores < (1 - GUESS_ERROR) * logged.cores
        differs = is_smaller and _share_above(log.jobs, cluster.cores) > STRAY_SHARE
    if not differs or not keys.file:
        return logged if differs else None
    node_cores = cluster.cores / len(cluster.hosts)
    added = len(hosts) - len(cluster.hosts) if hosts else round((logged.cores - cluster.cores) / node_cores)
    return _with_hosts(cluster, [f"retired{n + 1}" for n in range(added)]) if added > 0 else None


def outages_on(cluster: Cluster, today: Cluster, outages: Sequence[Outage]) -> list[Outage]:
    """Today's outages on `cluster`. Where its nodes go by other names, they stand for today's first."""
    hosts = set(cluster.hosts)
    renamed = hosts.isdisjoint(today.hosts)
    name_of: dict[str | None, str | None] = {None: None}
    name_of.update(zip(today.hosts if renamed else cluster.hosts, cluster.hosts, strict=False))
    return [replace(outage, host=name_of[outage.host]) for outage in outages if outage.host in name_of]


def note_exempt_nodes(cluster: Cluster, settings: Settings, notes: Notes) -> None:
    """Warns of nodes that the site exempts and no guard keeps on: they may serve files, which no job log shows."""
    if settings.cluster.file is None:
        return
    path, guard = Path(settings.cluster.file), settings.guards.keep_on
    try:
        guarded = expand_hosts(guard) if isinstance(guard, str) else []
    except InputError as error:
        raise InputError(f"guards.keep_on: {error.cause}", fix=error.fix) from None
    if loose := set(cluster.never_suspended).difference(guarded):
        notes.warn(
            f"{path.name} exempts {counted(len(loose), 'node')} from power saving that every policy but `current` may "
            f"switch off. To keep the exemption, set 'guards.keep_on={compress_hosts(sorted({*loose, *guarded}))}'."
        )


def note_unused_nodes(log: JobLog, settings: Settings, notes: Notes) -> None:
    named = len(set(chain.from_iterable(log.host_sets)))
    if 0 < named < (settings.cluster.nodes or 0) and not settings.cluster.file:
        notes.warn(
            f"The log names {counted(named, 'node')}, and cluster.nodes={settings.cluster.nodes}. The others are taken "
            "to be there today, on and idle, so switching them off counts as a saving."
        )


def note_other_cluster(cluster: Cluster, today: Cluster, notes: Notes) -> None:
    sizes = (f"{counted(len(each.hosts), 'node')} with {counted(each.cores, 'core')}" for each in (today, cluster))
    notes.assume(
        "The log ran on {}, and this cluster has {}. So jobs are scheduled again, and waits and savings are against "
        "the log's own cluster, `today`. If the log did run on this one, set cluster.as_logged=true.".format(*sizes)
    )


def _share_on(log: JobLog, hosts: set[str]) -> float:
    shares = np.array([*(len(hosts.intersection(own)) / len(own) for own in log.host_sets), 0] if hosts else [0])
    work = log.jobs.run_s * log.jobs.cores.astype(float)
    return float(work @ shares[log.jobs.host_set] / max(work.sum(), 1)) if hosts else 0


def _share_above(jobs: Jobs, cores: int) -> float:
    jobs = jobs.take(jobs.start_s != UNKNOWN)
    times_s, used = level(jobs.start_s, jobs.start_s + jobs.run_s, jobs.cores)
    return float(np.diff(times_s) @ np.maximum(used[:-1] - cores, 0) / max(np.diff(times_s) @ used[:-1], 1))


def _only(cluster: Cluster, hosts: set[str]) -> Cluster:
    classes = (replace(each, hosts=tuple(filter(hosts.__contains__, each.hosts))) for each in cluster.classes)
    return replace(cluster, classes=tuple(each for each in classes if each.hosts), never_suspended=())


def _with_hosts(cluster: Cluster, hosts: list[str]) -> Cluster:
    """The cluster with more hosts. Each joins the class with most names like its own but for digits, or the largest."""
    stems = [Counter(map(stem, node_class.hosts)) for node_class in cluster.classes]
    added: list[list[str]] = [[] for _ in stems]
    for host in hosts:
        added[max(range(len(stems)), key=lambda k: (stems[k][stem(host)], stems[k].total()))].append(host)
    classes = (replace(each, hosts=(*each.hosts, *more)) for each, more in zip(cluster.classes, added, strict=True))
    return replace(cluster, classes=tuple(classes))
