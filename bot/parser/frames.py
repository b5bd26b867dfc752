"""A scheduler's message: a frame, the list of clauses that it opens, and a tail."""

from dataclasses import replace
from functools import lru_cache

from bot.parser.autoscalers import read_scale_up
from bot.parser.lists import counts_first, counts_last, repeated_errors
from bot.parser.pasted import messages, unwrappings
from bot.parser.patterns import NUMBER, pattern
from bot.parser.reasons import Clause, read_reason
from bot.parser.tail import preemption_outcome, split_tail
from bot.parser.verdict import Preemption, Reason, ReasonClass, Variant, Verdict

# The first frame that is found opens the list; whatever stands before it is a preface.
_FRAMES = (
    (pattern(rf"\d/(?P<total>{NUMBER}) nodes (?:are )?(?:un)?available\b:?"), counts_first),
    (pattern(r"nodes are (?:un)?available:"), counts_first),  # Volcano, Run:ai
    (pattern(r"no nodes with enough resources were found:"), counts_first),  # KAI
    (pattern(r"match all of the (?:following )?predicates:++"), counts_last),  # 1.6 to 1.8
    (pattern(r"fit failure summary on nodes ?:"), counts_last),  # 1.5
    (pattern(r"unschedulable request \S++"), counts_last),  # YuniKorn
    (pattern(r"SchedulerPredicates failed due to "), repeated_errors),
)
# An event is cut at 1,024 bytes. Two dots are no cut: 1.26 to 1.28 end every message so.
_CUT = "..."


@lru_cache(maxsize=256)  # Every answer and every pass reads the same few messages.
def parse(message: str) -> Verdict:
    """Read a scheduler's message. Of several pasted events, read the last that is understood."""
    verdicts = [_best_reading(wrapped) for wrapped in messages(message)]
    return next(filter(_facts, reversed(verdicts)), verdicts[-1])


def _best_reading(wrapped: str) -> Verdict:
    readings = map(_read_verdict, unwrappings(wrapped))
    return max(readings, key=lambda verdict: (_facts(verdict), -len(verdict.reasons)))


def _read_verdict(message: str) -> Verdict:
    truncated = message.endswith(_CUT)
    if read_scale_up(message):
        # It borrows the scheduler's clauses, but counts node groups.
        return Verdict(0, (Reason(ReasonClass.OTHER, 0, message),), truncated=truncated)
    verdict, tail = split_tail(message)
    total, clauses = _open_frame(verdict)
    remains = message.rstrip(" .")
    reasons = [
        read_reason(
            clause, cut=truncated and clause is clauses[-1] and remains.endswith(clause.raw)
        )
        for clause in clauses
    ]
    outcome = preemption_outcome(tail) if tail else None
    return Verdict(total, _settle_umbrella(reasons), tail, outcome, truncated)


def _open_frame(verdict: str) -> tuple[int, list[Clause]]:
    for opening, split in _FRAMES:
        if frame := opening.search(verdict):
            return int(frame.groupdict().get("total", 0)), list(split(verdict[frame.end() :]))
    return 0, list(counts_first(verdict))


def _settle_umbrella(reasons: list[Reason]) -> tuple[Reason, ...]:
    """The old "affinity/anti-affinity" clause takes the class of its specific companion."""
    kinds = {reason.kind for reason in reasons if reason.variant is not Variant.UMBRELLA}
    if ReasonClass.POD_AFFINITY in kinds or ReasonClass.POD_ANTI_AFFINITY not in kinds:
        return tuple(reasons)
    return tuple(
        replace(reason, kind=ReasonClass.POD_ANTI_AFFINITY)
        if reason.variant is Variant.UMBRELLA
        else reason
        for reason in reasons
    )


def _facts(verdict: Verdict) -> int:
    """How much was understood, to choose between readings of a paste."""
    facts: list[object] = [verdict.total_nodes, verdict.preemption]
    facts.append(verdict.preemption_outcome not in (None, Preemption.OTHER))
    for reason in verdict.reasons:
        facts += reason.kind is not ReasonClass.OTHER, reason.node_count, reason.variant
        facts += reason.taint_key, reason.taint_value, "/" in (reason.resource or "")
    return sum(map(bool, facts))
