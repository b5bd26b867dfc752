"""The fixes for pods that fit nowhere: proven ones first, then advice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from bot.diagnosis.blockers import Readings
from bot.diagnosis.blockers.group import Survey
from bot.diagnosis.case import Case
from bot.diagnosis.fixes.admission import made_from
from bot.diagnosis.fixes.change import Change
from bot.diagnosis.fixes.commands import Commands, side_effects, spec_change
from bot.diagnosis.fixes.patch import REPLACE_LIST
from bot.diagnosis.fixes.replicas import current_pod
from bot.diagnosis.fixes.scaling import is_mid_rollout
from bot.diagnosis.fixes.search import is_allowed, remedies_for, working_changes
from bot.diagnosis.fixes.source import has_operator, source_note
from bot.diagnosis.fixes.wakeups import may_go_unnoticed
from bot.diagnosis.issue import Fix, Owner
from bot.diagnosis.text import joined, listed, say
from bot.fit.placement import MOST_ONE_BY_ONE, is_independent

MOST_FIXES = 3
_MOST_REPLICAS = 2000


def fixes_for(survey: Survey, lead: Readings, trusted: bool, more: Sequence[Fix]) -> Iterator[Fix]:
    """`trusted` is false when the scheduler may know something that the model does not."""
    first = [fix for each in lead if each.advice_leads for fix in each.advice()]
    last = [*more, *(fix for each in lead if not each.advice_leads for fix in each.advice())]
    room = MOST_FIXES - len(first) - bool(last)
    return islice(chain(first, islice(_tried(survey, trusted), max(room, 0)), last), MOST_FIXES)


def is_beyond_proof(case: Case) -> bool:
    """Whether a trial would have too many pods to place."""
    wanted = max(len(case.pods), case.controller.desired if case.controller else 0)
    in_turn = case.maker.kind != "Deployment" and is_mid_rollout(case)
    one_by_one = in_turn or not is_independent(case.unscheduled[0].spec)
    return wanted > (MOST_ONE_BY_ONE if one_by_one else _MOST_REPLICAS)


def _tried(survey: Survey, trusted: bool) -> Iterator[Fix]:
    case = survey.case
    if survey.fit.unchecked or is_beyond_proof(case):
        allowed = (each for each in remedies_for(survey) if is_allowed(case, each))
        if remedy := min(allowed, key=lambda each: each.rank, default=None):
            yield _fix(case, [remedy.step(0)], "It may not be enough, but you could", proven=False)
        return
    slow: list[Fix] = []
    for changes in working_changes(survey):
        if may_go_unnoticed(case, changes):
            slow.append(_slow_fix(case, changes))
        else:
            proven = trusted and _commands_suffice(case, changes)
            yield _fix(case, changes, "Fits if you" if proven else "May fit if you", proven)
    yield from slow


def _commands_suffice(case: Case, changes: Sequence[Change]) -> bool:
    controller, template = case.controller, case.template
    up_to_date = template is not None and made_from(current_pod(case).spec, template)
    if controller and controller.kind == "StatefulSet" and not up_to_date:
        return False  # once its pods run, they give way to ones that we have not seen
    if all(change.needs_admin for change in changes) or case.is_ownerless:
        return True
    if has_operator(case) or not controller or not template:
        return False
    if any(change.replicas is not None for change in changes):
        return True
    rolling = controller.spec.update_strategy.rolling_update
    held_back = controller.spec.paused or bool(rolling and rolling.partition)
    return up_to_date and not held_back


def _fix(case: Case, changes: Sequence[Change], opening: str, proven: bool) -> Fix:
    commands = Commands(case, changes)
    patch = spec_change(case, changes)
    note = source_note(case) if patch else ()
    risks = dict.fromkeys([*(change.risk for change in changes), side_effects(case, changes)])
    # Half a recipe would mislead, and no command of ours can add a node.
    lines = [*commands.for_nodes(), *(commands.for_workload() if _is_patchable(case) else ())]
    return Fix(
        summary=say("{} {}.", opening, listed([each.phrase for each in changes], len(changes))),
        owner=Owner.ADMIN if any(change.needs_admin for change in changes) else Owner.TEAM,
        proven=proven,
        commands=() if any(change.new_nodes for change in changes) else tuple(lines),
        risk=joined(risks),
        source_note=note,
        source_change={"spec": _without_directives(patch)} if note else None,
    )


def _slow_fix(case: Case, changes: Sequence[Change]) -> Fix:
    fix = _fix(case, changes, "May fit if you", proven=False)
    delay = say("The scheduler can take five minutes to notice that the way is clear.")
    return replace(fix, risk=joined([fix.risk, delay]))


def _is_patchable(case: Case) -> bool:
    # An owner reference can name anything, even what kubectl would take for an option.
    names = [case.maker.name, *(pod.owner.name for pod in case.unscheduled if pod.owner)]
    named_oddly = any(each.startswith("-") for each in names)
    return not (has_operator(case) or case.foreseen or named_oddly)


def _without_directives(patch: Any) -> Any:
    if isinstance(patch, dict):
        return {key: _without_directives(value) for key, value in patch.items()}
    return [each for each in patch if each != REPLACE_LIST] if isinstance(patch, list) else patch
