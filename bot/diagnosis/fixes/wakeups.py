"""Changes that the scheduler notices only at its periodic retry, five minutes on.

In 1.34, what wakes a pod that inter-pod affinity refused is judged by that pod's own rules, so
it sleeps on when the rule in its way was another pod's.
"""

from collections.abc import Sequence

from bot.diagnosis.case import Case
from bot.diagnosis.fixes.admission import reborn
from bot.diagnosis.fixes.change import Change
from bot.diagnosis.fixes.replicas import current_pod
from bot.diagnosis.fixes.trial import combined_edit
from bot.fit import fit
from bot.fit.inter_pod_affinity import KeptAway, picks
from bot.model.pods import Pod


def may_go_unnoticed(case: Case, changes: Sequence[Change]) -> bool:
    pod, edit = current_pod(case), combined_edit(changes)
    # Old pods that wait can get into new room before they are replaced.
    let_in = case.unscheduled if any(change.needs_admin for change in changes) else []
    old = [each for each in case.placed + let_in if edit or each.owner != pod.owner]
    new = reborn(pod, edit(pod.spec)) if edit else pod
    adds_nodes = any(change.new_nodes for change in changes)
    return _misses_departure(case, new, old) or (adds_nodes and _misses_new_node(case, new))


def _misses_departure(case: Case, new: Pod, old: list[Pod]) -> bool:
    recreates = case.controller and case.controller.spec.strategy.type == "Recreate"
    overlap = not recreates and not case.is_ownerless and case.maker.kind != "DaemonSet"
    return overlap and any(_shuns(case, each, new) and not _shuns(case, new, each) for each in old)


def _misses_new_node(case: Case, pod: Pod) -> bool:
    """Any other filter that refused the pod would wake it."""
    if pod.spec.affinity.pod_anti_affinity.required:
        return False
    blockers = fit(pod, case.scene_for(pod)).blockers
    return {type(each) for each in blockers} == {KeptAway}


def _shuns(case: Case, pod: Pod, other: Pod) -> bool:
    terms = pod.spec.affinity.pod_anti_affinity.required
    return any(picks(term, pod, case.snapshot, other) for term in terms)
