"""Searches for plans: sets of remedies that place every stuck replica.

The search is best first. A plan that leaves a pod stuck is extended with a remedy for what then
blocks that pod, which is how several blockers come to get one combined fix.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from bot.diagnosis.blockers import Readings, nearest_first
from bot.diagnosis.blockers.group import Group, Survey, is_device
from bot.diagnosis.case import Case
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.fixes.replicas import current_pod
from bot.diagnosis.fixes.scaling import add_nodes, fewer_replicas, is_mid_rollout, unblock_rollout
from bot.diagnosis.fixes.trial import Trial, trials
from bot.diagnosis.issue import FixKind

Plan = tuple[Remedy, ...]

_MOST_PLANS = 40
_MOST_REMEDIES = 5
_MOST_GROUPS = 4


def working_changes(survey: Survey) -> Iterator[list[Change]]:
    """Best first, each at the mildest strength that works."""
    case = survey.case
    queue: list[tuple[tuple[int, int, int], Plan]] = []
    seen: set[frozenset[tuple[FixKind, str]]] = set()
    found: list[frozenset[tuple[FixKind, str]]] = []
    arrival = count()
    left_stuck = trials(case)

    def offer(plan: Plan, remedies: Iterator[Remedy]) -> None:
        for remedy in remedies:
            longer = (*plan, remedy)
            identity = frozenset(each.identity for each in longer)
            fresh = len(identity) == len(longer) and identity not in seen
            if fresh and is_allowed(case, remedy) and not _trespasses(plan, remedy):
                seen.add(identity)
                order = max(each.rank for each in longer), len(longer), next(arrival)
                heapq.heappush(queue, (order, longer))

    if not _outgrows_every_node(case):
        offer((), remedies_for(survey))
    offer((), fewer_replicas(case))
    if is_mid_rollout(case):
        offer((), unblock_rollout(case))
    for _ in range(_MOST_PLANS):
        if not queue:
            return
        _, plan = heapq.heappop(queue)
        identity = frozenset(each.identity for each in plan)
        if any(simpler <= identity for simpler in found):
            continue
        outcome = _mildest(plan, left_stuck)
        if not isinstance(outcome, Survey):
            found.append(identity)
            yield outcome
        elif len(plan) < _MOST_REMEDIES:
            offer(plan, remedies_for(outcome))
            if is_mid_rollout(case) or any(each.step(0).edit for each in plan):
                offer(plan, unblock_rollout(case))


def remedies_for(survey: Survey) -> Iterator[Remedy]:
    """For each of the nearest groups of nodes, the ways past its first blocker."""
    meant = nearest_first(survey.groups(survey.meant))[:_MOST_GROUPS]
    others = nearest_first(survey.groups(survey.nodes.all & ~survey.meant))[:2]
    for position, (group, readings) in enumerate(meant + others):
        for remedy in _remedies_on(group, readings):
            # While the nodes that lead are merely full, a reserved pool is a last resort.
            if position and remedy.rank is Rank.MISSING_TOLERATION:
                remedy = replace(remedy, rank=Rank.OTHER_POOL)
            yield remedy


def _remedies_on(group: Group, readings: Readings) -> Iterator[Remedy]:
    if not readings:
        return
    if all(each.yields_to_new_node for each in readings):
        yield from add_nodes(group)
    remedies = [list(each.remedies()) for each in readings]
    if all(own or each.yields_to_new_node for own, each in zip(remedies, readings, strict=True)):
        # The rule that aims the pod comes first: only then is it known which nodes matter.
        order = sorted(range(len(readings)), key=lambda index: not readings[index].blocker.aims)
        yield from remedies[order[0]]


def is_allowed(case: Case, remedy: Remedy) -> bool:
    if remedy.kind in case.policy.disabled_fixes:
        return False
    # What admission put into the pod cannot be taken out of its template.
    edit, template = remedy.step(0).edit, case.template
    return not (edit and template) or edit(template) != template


def _outgrows_every_node(case: Case) -> bool:
    """No remedy gives up a device or adds a bigger node, so none could place such a pod."""
    nodes = case.snapshot.nodes
    return any(
        is_device(resource) and nodes.by_size(resource).below(amount) == nodes.all
        for resource, amount in current_pod(case).requests.items()
    )


def _trespasses(plan: Plan, remedy: Remedy) -> bool:
    """A pod that gives up its own pool is not sent on into one that is reserved for others."""
    left_its_pool = any(each.rank is Rank.ANY_POOL for each in plan)
    return left_its_pool and remedy.kind is FixKind.TOLERATE


def _mildest(plan: Plan, left_stuck: Trial) -> list[Change] | Survey:
    """The plan's changes, or the pod that even its strongest form leaves stuck."""
    mildest = [remedy.step(0) for remedy in plan]
    if (stuck := left_stuck(mildest)) is None:
        return mildest
    if all(remedy.steps == 1 for remedy in plan):
        return stuck
    changes = [remedy.step(remedy.steps - 1) for remedy in plan]
    if stuck := left_stuck(changes):
        return stuck
    for position, remedy in enumerate(plan):

        def works(step: int, position: int = position, remedy: Remedy = remedy) -> bool:
            tried = [*changes[:position], remedy.step(step), *changes[position + 1 :]]
            return left_stuck(tried) is None

        changes[position] = remedy.step(bisect_left(range(remedy.steps - 1), True, key=works))
    return changes
