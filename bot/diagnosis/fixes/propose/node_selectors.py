"""Fixes for node selectors and node affinity."""

from collections.abc import Iterator
from functools import partial

from bot.conventions import PLATFORM_LABELS, is_well_known_label
from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.changes.nodes import LostLabel
from bot.diagnosis.causes.node_selectors import SchedulerLabelRule, UnmatchedSelector
from bot.diagnosis.fixes.candidate import Candidate, Change, Rank, node_edit
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.phrases import label, node_names, requirement, requirements
from bot.diagnosis.references import with_node_rule
from bot.diagnosis.text import name, say
from bot.model.selectors import Requirement


def select_successor(key: str, old: str, new: str) -> Candidate:
    change = Change(
        say("select the new node group, {}", label(key, new)),
        say("It is right only if that group replaces {}.", name(old)),
        edit=partial(
            with_node_rule, Requirement(key, "In", (old,)), Requirement(key, "In", (new,))
        ),
    )
    return Candidate.single(FixKind.CORRECT_SELECTOR, Rank.TYPO, f"{key}={new}", change)


def change_selector(cause: UnmatchedSelector) -> Iterator[Candidate]:
    if not cause.unmet or cause.context.template_owner.kind == "DaemonSet":
        return
    rule = (cause.unmet_anywhere or cause.unmet)[0]
    if rule.key not in PLATFORM_LABELS:  # an image would not run elsewhere
        change = Change(
            say("stop requiring a node {}", requirement(rule)),
            say("The pod may then land on nodes that this rule kept it from."),
            edit=partial(with_node_rule, rule, None),
        )
        yield Candidate.single(FixKind.RELAX_RULE, Rank.ANY_POOL, str(rule), change)


def provide_node(cause: UnmatchedSelector) -> Iterator[Advice]:
    if cause.selects_nothing and cause.unmet:
        wanted = requirements(cause.blocker.closest(cause.group.first))
        fixed = is_well_known_label(cause.unmet[0].key)
        summary = "Add a node {}." if fixed else "Add or relabel a node so that there is one {}."
        yield advice(
            FixKind.ADD_NODES if fixed else FixKind.LABEL_NODES,
            say(summary, wanted),
            FixOwner.ADMIN,
        )


def restore_label(lost: LostLabel) -> Iterator[Candidate]:
    if lost.must_stay_off:
        return
    change = Change(
        say(
            "put the label {} back on {}",
            label(lost.key, lost.value),
            node_names(lost.nodes),
        ),
        say("It may have been changed on purpose, to move these pods away."),
        edits=tuple(node_edit(host, label=(lost.key, lost.value)) for host in lost.nodes),
    )
    yield Candidate.single(FixKind.RESTORE_LABEL, Rank.RESTORE_NODE, lost.key, change)


def provide_label(cause: SchedulerLabelRule) -> Iterator[Advice]:
    side = "with" if cause.blocker.wanted else "without"
    summary = say("Provide a node {} the label {}.", side, name(cause.blocker.label))
    yield advice(FixKind.LABEL_NODES, summary, FixOwner.ADMIN)
