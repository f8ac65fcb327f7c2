"""The one gate for fixes: a value is offered only if it is the only explanation.

A rule finds the likeliest fault. The gate asks whether a lost tensor, a lost shard, a swap or a
wrong shape would look the same, even with a second fault beside it.
"""

from qlint.api import Context, Model, Problem, Shard
from qlint.rules.analysis.presence import locate_payloads


def offer_fix(problem: Problem, value: int, advice: str, model: Model, context: Context) -> Problem:
    """The problem with `value` as its fix and `advice` as its help, or unchanged if unproven."""
    from qlint.rules.analysis.fix_proofs import proven_values

    if context.derive(proven_values, model).get(problem.at) != value:
        return problem
    return problem._replace(fix=value, help=advice)


def file_size(shard: Shard, model: Model, context: Context) -> int | None:
    """The size of the payload that holds just this shard, if it is there."""
    if len(shard.files) != 1 or shard.start != 0:
        return None
    found = context.derive(locate_payloads, model).found.get(shard.files[0])
    if found is None or found.state.kind == "unreadable":
        return None
    return found.state.size
