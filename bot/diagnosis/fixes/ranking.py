"""Decides which fixes are shown, and in what order, for plans and advice alike.

They go by tier. Within a tier the proven come first, then those that disrupt and change less.
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import NamedTuple

from bot.diagnosis.advice import Advice
from bot.diagnosis.causes.finding import Finding
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Candidate, Certainty, Change, Combination, Plan, Rank
from bot.diagnosis.fixes.propose.registry import candidates_for, proposals_for
from bot.diagnosis.fixes.search import Priority, Search
from bot.diagnosis.fixes.simulate.certainty import certainty_of
from bot.diagnosis.fixes.simulate.changes import is_too_large_to_simulate
from bot.diagnosis.fixes.simulate.disruption import disruption
from bot.diagnosis.issue import FixKind, Tier
from bot.diagnosis.text import Text

_TIERS = list(Tier)
_FIRST_RANKS = {
    Tier.RESTORE: Rank.ROLL_BACK,
    Tier.CORRECT: Rank.TYPO,
    Tier.MAKE_ROOM: Rank.MORE_ROOM,
    Tier.CONCEDE: Rank.STOP_OLD_PODS,
    Tier.DRASTIC: Rank.OTHERS_CORDON,
}
_KINDS_OF_ADVICE = {
    Tier.RESTORE: {FixKind.REPAIR_NODE, FixKind.WAIT},
    Tier.MAKE_ROOM: {
        FixKind.ADD_NODES,
        FixKind.CHANGE_POOL,
        FixKind.FREE_HOLDER,
        FixKind.LABEL_NODES,
        FixKind.PROVIDE_VOLUME,
        FixKind.RAISE_LIMIT,
        FixKind.RAISE_QUOTA,
        FixKind.SET_PRIORITY,
    },
    Tier.DRASTIC: {FixKind.FORCE_DELETE, FixKind.RECREATE_VOLUME, FixKind.RELAX_RULE},
}
# The second part of a priority.
_PROVEN, _UNPROVEN, _ADVICE = range(3)


class Ranked(NamedTuple):
    tier: Tier
    step: Plan | Advice

    @property
    def is_proven(self) -> bool:
        return isinstance(self.step, Plan) and self.step.certainty is Certainty.PROVEN


def ranked(context: WorkloadContext, finding: Finding) -> Iterator[Ranked]:
    """The best fixes. The last place goes to a proven one, if none of the others is."""
    rest, any_proven = _in_order(context, finding), False
    for fix in islice(rest, context.policy.most_fixes - 1):
        any_proven |= fix.is_proven
        yield fix
    if last := next(rest, None):
        proven = () if any_proven else (fix for fix in chain([last], rest) if fix.is_proven)
        yield next(iter(proven), last)


def _in_order(context: WorkloadContext, finding: Finding) -> Iterator[Ranked]:
    """Every fix, best first. The search goes only as far as it must to know the next one."""
    disabled = context.policy.disabled_fixes | finding.ruled_out
    is_allowed, priority = partial(_is_allowed, context, disabled), partial(_priority, context)
    waiting: list[tuple[Priority, int, Plan | Advice]] = []
    arrival = count()

    offered: set[tuple[Text, ...]] = set()

    def add_plan(plan: Combination, changes: Sequence[Change], certainty: Certainty) -> None:
        tier, _, *rest = priority(plan)
        key = tier, _PROVEN if certainty is Certainty.PROVEN else _UNPROVEN, *rest
        kinds = tuple(dict.fromkeys(part.kind for part in plan))
        heapq.heappush(waiting, (key, next(arrival), Plan(kinds, changes, certainty)))

    proposals = [*proposals_for(context, finding)]
    for step in proposals:
        if isinstance(step, Advice) and disabled.isdisjoint(step.kinds):
            key = _TIERS.index(_tier_of_advice(step)), _ADVICE
            heapq.heappush(waiting, (key, next(arrival), step))
    candidates = [step for step in proposals if isinstance(step, Candidate) and is_allowed(step)]
    search, no_fit = None, finding.no_fit
    if no_fit and not (no_fit.pod_fit.fit.unchecked or is_too_large_to_simulate(context)):
        triable = [candidate for candidate in candidates if candidate.step(0).provable]
        candidates = [candidate for candidate in candidates if candidate not in triable]
        search = Search(no_fit.pod_fit, triable, priority, is_allowed)
    elif no_fit:
        allowed = filter(is_allowed, candidates_for(no_fit.pod_fit))
        candidates += heapq.nsmallest(1, allowed, key=lambda candidate: priority((candidate,)))
    for candidate in candidates:
        add_plan((candidate,), [candidate.step(0)], Certainty.UNTRIED)
    while (upcoming := search and search.next_priority) or waiting:
        if waiting and (not upcoming or waiting[0][0] <= upcoming):
            (tier, *_), _, best = heapq.heappop(waiting)
            phrases = (
                tuple(change.phrase for change in best.changes)
                if isinstance(best, Plan)
                else (best.summary,)
            )
            if phrases not in offered:
                offered.add(phrases)
                yield Ranked(_TIERS[tier], best)
        elif search and no_fit and (found := search.try_next()):
            add_plan(*found, certainty_of(context, found[1], no_fit.trusted))


def _priority(context: WorkloadContext, plan: Combination) -> Priority:
    """The plan's place, should it be proven."""
    rank = max(part.rank for part in plan)
    disrupts = bool(disruption(context, [part.step(0) for part in plan]))
    tier = Tier.DRASTIC if disrupts else [t for t in Tier if _FIRST_RANKS[t] <= rank][-1]
    return _TIERS.index(tier), _PROVEN, disrupts or rank >= Rank.OUTAGE, rank, len(plan)


def _tier_of_advice(step: Advice) -> Tier:
    usual = (tier for tier, kinds in _KINDS_OF_ADVICE.items() if step.kinds[0] in kinds)
    return step.tier or next(usual, Tier.CORRECT)


def _is_allowed(
    context: WorkloadContext, disabled: frozenset[FixKind], candidate: Candidate
) -> bool:
    if candidate.kind in disabled:
        return False
    # What admission put into the pod cannot be taken out of its template.
    edit, template = candidate.step(0).edit, context.template
    return not (edit and template) or edit(template) != template
