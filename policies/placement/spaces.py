"""The parameters of each family. Apart from the planner, so that listing them needs no compiler."""

from itertools import product

from policies.space import Parameter, Space

RIVALS = ("hpc_only", "serverless_only", "carbon_opt", "time_opt", "mashup")
PAPER_WEIGHTINGS = {
    f"{carbon}/{100 - carbon}": {"carbon_weight": carbon / 100, "time_weight": 1 - carbon / 100}
    for carbon in (25, 50, 75)
}
"""GridGreen names the weight of carbon first."""


USUAL_BUDGET_SHARE = 0.4
"""The middle of the 20 to 60% that GridGreen tries."""
BUDGET = Parameter(
    "budget_share", USUAL_BUDGET_SHARE, 0, 4, "", "most cloud charges, over the all-serverless cost", knee=0.3
)
"""It goes well beyond 1, since a dearer region and pre-warming may cost several times what the cheapest region does."""


def _nodes(most: int) -> Parameter:
    return Parameter("nodes", 0, 0, most, "nodes", "home nodes to ask for; 0 leaves that to each plan", True, knee=0.3)


def weighted_space(nodes: int = 64, *, with_budget: bool = True) -> Space:
    shares = (0, 0.03, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.97, 1)
    starts = [
        {"carbon_weight": share, "time_weight": 1 - share, "prewarm": prewarm}
        for prewarm in (1, 0.3)
        for share in shares
    ]
    # Where a budget pays for leaving home only without pre-warming, all other policies score alike and show no way.
    cold = [{"carbon_weight": share, "time_weight": 1 - share, "prewarm": 0} for share in (0.5, 0.9, 0.1)]
    # The last two stand in for `carbon_opt` and `time_opt`, which keep no budget and so are never suggested.
    pairs = *product((0.5, 0.9, 0.1), (BUDGET.high, 0.8, 0.2, 0.6, 0.1, 1)), (1, BUDGET.high), (0, BUDGET.high)
    budgets = [{"carbon_weight": share, "time_weight": 1 - share, BUDGET.name: budget} for share, budget in pairs]
    budgets += [start | {BUDGET.name: budget} for budget in (1, 1.3) for start in cold]
    return Space(
        "weighted",
        (
            Parameter("time_weight", 0.5, 0, 1, "", "how much service time counts", knee=0.2),
            Parameter("carbon_weight", 0.5, 0, 1, "", "how much carbon counts, embodied carbon included", knee=0.2),
            Parameter("money_weight", 0, 0, 1, "", "how much money counts, within the budget", knee=0.02),
            _nodes(nodes),
            Parameter("prewarm", 1, 0, 1, "", "share of a phase that may be pre-warmed, longest tasks first", most=1),
            Parameter(
                "replan_queue", 0.5, 0, 20, "", "plan again when the wait is this share over its forecast", knee=1
            ),
            Parameter("replan_carbon", 0.2, 0, 2, "", "plan again when an intensity is this share off", knee=0.1),
            *([BUDGET] if with_budget else []),
        ),
        starts=(*budgets, *starts) if with_budget else (*starts, *cold),
    )


SPACES = {
    "weighted": weighted_space(),
    **{name: Space(name, (_nodes(0),)) for name in (*RIVALS, *PAPER_WEIGHTINGS)},
}
"""Every family, with its defaults. One of the paper's weightings is short for a `weighted` policy."""
