"""Takes out of a tuned policy the rules, conditions, special cases and slack that change nothing on train."""

from collections.abc import Sequence

from moo import cancelling
from moo.contract import Limits, Scores, Study
from moo.results.run import broken, floats
from moo.search.plan import Evaluation
from policies.space import Space

NEGLIGIBLE = 0.005
"""Of what the policy changes in an objective, against the first baseline."""


def pruned(
    study: Study, space: Space, row: Evaluation, reference: Scores, objectives: Sequence[str], limits: Limits
) -> Evaluation:
    """`row`, made simpler step by step, with its own train scores. All steps together cost a negligible amount."""
    most = {name: row.scores[name] + NEGLIGIBLE * abs(row.scores[name] - reference[name]) for name in objectives}
    needed = 0
    # A step that is taken leaves the list, so those before it are not tried again.
    while untried := list(study.simpler(space, row.policy, row.scores))[needed:]:
        cancelling.check()
        scores = floats(study.score([study.check(untried[0])], "train")[0])
        if all(scores[name] <= most[name] for name in objectives) and not broken(scores, limits):
            row = Evaluation(untried[0], scores)
        else:
            needed += 1
    return row
