"""Turns ranked plans into Fixes: their sentence, risk and commands."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bot.diagnosis.advice import Advice
from bot.diagnosis.causes.finding import Finding
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Certainty, Plan
from bot.diagnosis.fixes.commands import Commands, side_effects, spec_change
from bot.diagnosis.fixes.managed_by import has_operator, managed_note, rollback_note, source_note
from bot.diagnosis.fixes.patch import REPLACE_LIST
from bot.diagnosis.fixes.ranking import ranked
from bot.diagnosis.fixes.simulate.disruption import disruption
from bot.diagnosis.issue import Fix, FixOwner, Tier
from bot.diagnosis.shell import in_context
from bot.diagnosis.text import joined, listed, say, sentence

_OPENINGS = {Certainty.PROVEN: "Fits if you", Certainty.UNTRIED: ""}
_DELAY = say("The scheduler can take five minutes to notice that the way is clear.")


def fixes_for(context: WorkloadContext, finding: Finding) -> Iterator[Fix]:
    """The best first. Each is worked out only when it is reached."""
    for tier, step in ranked(context, finding):
        fix = _fix(context, step, tier) if isinstance(step, Plan) else _advised(step, tier)
        lines = (in_context(line, context.policy.kube_context) for line in fix.commands)
        yield replace(fix, commands=tuple(lines))


def _advised(step: Advice, tier: Tier) -> Fix:
    return Fix(
        step.summary,
        step.owner,
        commands=step.commands,
        risk=step.risk,
        source_note=managed_note(step.edits),
        kinds=step.kinds,
        tier=tier,
    )


def _fix(context: WorkloadContext, plan: Plan, tier: Tier) -> Fix:
    kinds, changes, certainty = plan
    commands = Commands(context, changes)
    patch = spec_change(context, changes)
    revision = changes[0].roll_back_to
    note = rollback_note(context) if revision else source_note(context) if patch else ()
    action = listed([change.phrase for change in changes], len(changes))
    risks = [disruption(context, changes), *(change.risk for change in changes)]
    risks += [side_effects(context, changes), _DELAY if certainty is Certainty.DELAYED else ()]
    # No command can add a node, and the rest of such a fix would mislead on its own.
    lines = [*commands.for_nodes(), *(commands.for_workload() if _is_patchable(context) else ())]
    return Fix(
        summary=sentence(joined([_OPENINGS.get(certainty, "May fit if you"), action])),
        owner=FixOwner.ADMIN if any(change.needs_admin for change in changes) else FixOwner.TEAM,
        proven=certainty is Certainty.PROVEN,
        commands=() if any(change.new_nodes for change in changes) else tuple(lines),
        risk=joined(dict.fromkeys(risks)),
        source_note=note,
        source_change={"spec": _without_directives(patch)} if note and patch else None,
        changes=tuple(changes),
        kinds=kinds,
        tier=tier,
        action=say("{}.", action),
    )


def _is_patchable(context: WorkloadContext) -> bool:
    # An owner reference can name anything, even what kubectl would take for an option.
    names = [
        context.template_owner.name,
        *(pod.owner.name for pod in context.stuck if pod.owner),
    ]
    named_oddly = any(owner_name.startswith("-") for owner_name in names)
    return not (has_operator(context) or context.from_manifest or named_oddly)


def _without_directives(patch: Any) -> Any:
    if isinstance(patch, dict):
        return {key: _without_directives(value) for key, value in patch.items()}
    return [item for item in patch if item != REPLACE_LIST] if isinstance(patch, list) else patch
