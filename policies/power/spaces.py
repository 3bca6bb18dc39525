"""The parameters of each family, and the words of `rules`. Listing them needs no compiler."""

from collections.abc import Sequence
from dataclasses import replace

from policies.space import Grammar, Input, Parameter, Space
from policies.units import DAY_S, HOUR_S


def _graded(sentence: str, low: str, medium: str, high: str) -> Input:
    return Input({"low": sentence.format(low), "medium": sentence.format(medium), "high": sentence.format(high)})


GRAMMAR = Grammar(
    inputs={
        "idle": _graded("nodes have been idle {}", "only briefly", "for a while", "for hours"),
        "ready": _graded("{} nodes are ready", "few", "some", "many"),
        "use": _graded("the nodes are {}", "mostly free", "half in use", "nearly all in use"),
        "arrivals": _graded("jobs arrive {}", "more rarely than usual", "as often as usual", "more often than usual"),
        "widths": _graded("recent jobs are {}", "narrow", "of middling width", "wide"),
        "queue": _graded("the queue is {}", "short", "of middling length", "long"),
        "age": _graded("queued jobs have waited {}", "little", "for hours", "very long"),
        "ending": _graded("{} nodes' jobs are near their time limit", "few", "some", "many"),
        "hour": Input({part: f"it is {part}" for part in ("night", "morning", "afternoon", "evening")}, cyclic=True),
        "day": Input({"weekday": "it is a weekday", "weekend": "it is the weekend"}),
        "price": _graded("power is {}", "cheap", "at a middling price", "dear"),
        "carbon": _graded("power is {}", "clean", "of middling carbon", "dirty"),
    },
    outputs={
        "worth": Parameter("worth", 1, 0, 10, "", "multiplies worth_h", knee=0.2, most=1000),
        "ready": Parameter("ready", 0, 0, 1, "", "the least share of the nodes to keep ready", knee=0.01, most=1),
    },
    costs=("price", "carbon"),
)


TERMS = 5
BREADTH = 4
"""A front of four objectives is wide: a small population loses most of it, and does worse than random draws."""

ALWAYS_ON = Space("always_on", ())


def _keep_on(nodes: int) -> Parameter:
    return Parameter("keep_on", 0, 0, nodes, "nodes", "a fixed set that is never switched off", True, knee=2)


def timeout_space(nodes: int = 0, own_timeout: Sequence[str] = ()) -> Space:
    """The partitions and node classes `own_timeout` each get an `idle_s` of their own."""
    idle = Parameter("idle_s", 1800, 60, 2 * DAY_S, "s", "switch a node off after this long idle", True, knee=300)
    own = [replace(idle, name=f"{label}.idle_s") for label in own_timeout]
    plain = [{each.name: idle_s for each in (idle, *own)} for idle_s in (60, 900, HOUR_S, 4 * HOUR_S, DAY_S)]
    kept = [start | {"keep_on": round(share * nodes)} for start in plain[2:4] for share in (0.3, 0.6)]
    return Space(
        "timeout",
        (idle, _keep_on(nodes), *own),
        starts=(*plain, *kept),
        special_cases={each.name: idle.name for each in own},
        effort=1.2,
        breadth=BREADTH,
    )


def fuzzy_space(terms: int = TERMS) -> Space:
    month_s = 30 * DAY_S
    weights = tuple(
        Parameter(
            f"w{k}", float(k == terms), 0, 1, "", f"how much a node in term {k} should be off", knee=0.002, most=1
        )
        for k in range(1, terms + 1)
    )
    return Space(
        "fuzzy",
        (
            Parameter("wait_min_s", 0, 0, DAY_S, "s", "one more node off while the mean queue age is less", True, 60),
            Parameter("wait_max_s", month_s, 0, month_s, "s", "one node on while it is more", True, knee=HOUR_S),
            Parameter("queue_min", 0, 0, 10, "jobs", "one more node off while fewer are queued", True, knee=0.2),
            Parameter("queue_max", 10_000, 0, 10_000, "jobs", "one node on while more are queued", True, knee=5),
            Parameter("span_s", HOUR_S, 60, 2 * DAY_S, "s", "idle time at the peak of the last term", True, knee=300),
            Parameter("terms", terms, terms, terms, "", "triangular terms over idle time", True, most=50, least=2),
            *weights,
        ),
        starts=(
            *({"span_s": span_s} for span_s in (600, HOUR_S, 4 * HOUR_S, DAY_S)),
            *({f"w{k}": w for k in range(1, terms)} | {"span_s": 4 * HOUR_S} for w in (0.02, 0.05, 0.1, 0.2, 0.4)),
        ),
        effort=0.3,
        cost=2,
        breadth=BREADTH,
    )


def reserve_space(nodes: int = 100, own_worth: Sequence[str] = ()) -> Space:
    """The pools labelled `own_worth` each get a `worth_h` of their own."""
    worth = Parameter(
        "worth_h", nodes / 5, 0, 10 * nodes, "node-h", "idling that is worth sparing one job a wait", knee=nodes / 200
    )
    worths = (worth, *(replace(worth, name=f"{label}.worth_h") for label in own_worth))
    parameters = (
        Parameter("idle_s", 300, 0, 2 * DAY_S, "s", "switch off a node beyond the reserve after this", True, 200),
        Parameter("ready_share", 0, 0, 0.3, "", "share of the nodes that is always ready", knee=0.002, most=1),
        _keep_on(nodes),
        *worths,
        Parameter("wake_share", 0.7, 0, 1, "", "share of worth_h that counts for booting ahead", most=1),
        Parameter(
            "echo_s", 600, 120, 2 * HOUR_S, "s", "how long a job raises the rate of its like", True, 120, least=1
        ),
        Parameter("queue_weight", 1, 0, 10, "", "how much a queued job counts beside a newcomer", knee=0.3),
        Parameter("width_weight", 4, 0, 100, "", "how much more a job as wide as the pool counts", knee=1),
    )
    shares = (0.01, 0.03, 0.06, 0.1, 0.15, 0.25, 0.4, 0.7, 1.5, 4)
    eager = [{each.name: nodes * share for each in worths} for share in shares]
    # Power cycles cost wear, so the search also starts from policies that make few.
    calm = [start | {"idle_s": 1500, "wake_share": 0.4} for start in eager[1:7]]
    calm += [
        start | {"idle_s": idle_s, "wake_share": 0.15} for start in eager[1:6:2] for idle_s in (HOUR_S, 4 * HOUR_S)
    ]
    # The usual limits begin at a few seconds of wait, which takes a dear wait and a long timeout together.
    gentle = [eager[place] | {"idle_s": hours * HOUR_S, "wake_share": 0.05} for place in (6, 8) for hours in (2, 8)]
    # Where jobs come in bursts that nothing foretells, a fixed share of ready nodes beats a forecast.
    standing = [
        eager[0] | {"idle_s": idle_s, "ready_share": share, "wake_share": 0.3}
        for share in (0.02, 0.06, 0.15)
        for idle_s in (900, 4 * HOUR_S)
    ]
    starts, neutral = (*eager[::2], *calm, *gentle, *standing), {each.name: 0 for each in worths}
    return Space("reserve", parameters, starts, effort=3, extends="timeout", cost=3, breadth=BREADTH, neutral=neutral)


def rules_space(reserve: Space, blind_to: Sequence[str] = ()) -> Space:
    """A search leaves out the inputs in `blind_to`."""
    inputs = {name: each for name, each in GRAMMAR.inputs.items() if name not in blind_to}
    grammar = replace(GRAMMAR, inputs=inputs)
    return replace(reserve, family="rules", effort=3, cost=3.5, grammar=grammar, extends=reserve.family)


SPACES = {
    space.family: space
    for space in (ALWAYS_ON, timeout_space(), fuzzy_space(), reserve_space(), rules_space(reserve_space()))
}
"""Every family, with its defaults."""
