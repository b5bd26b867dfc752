"""Fixes for node selectors and node affinity."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.changes.nodes import LostLabel
from bot.diagnosis.causes.node_selectors import SchedulerLabelRule, UnmatchedSelector
from bot.diagnosis.fixes.candidate import Candidate, Change, NodeEdit, Rank
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.phrases import label, requirement, requirements
from bot.diagnosis.pod_fit import PLATFORM_LABELS, is_well_known_label
from bot.diagnosis.text import listed, name, node, say
from bot.model.base import Labels
from bot.model.podspec import NodeAffinity, PodSpec
from bot.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, equalities


def corrected_selector(rule: Requirement, meant: Requirement, provable: bool = True) -> Candidate:
    change = Change(
        say("correct the selector to a node {}", requirement(meant)),
        say("It is right only if that is the label that was meant."),
        edit=partial(_rewritten, rule, meant),
        provable=provable,
    )
    return Candidate.single(FixKind.CORRECT_SELECTOR, Rank.TYPO, str(meant), change)


def select_successor(key: str, old: str, new: str) -> Candidate:
    change = Change(
        say("select the new node group, {}", label(key, new)),
        say("It is right only if that group replaces {}.", name(old)),
        edit=partial(_rewritten, Requirement(key, "In", (old,)), Requirement(key, "In", (new,))),
    )
    return Candidate.single(FixKind.CORRECT_SELECTOR, Rank.TYPO, f"{key}={new}", change)


def change_selector(cause: UnmatchedSelector) -> Iterator[Candidate]:
    if not cause.unmet or cause.context.template_owner.kind == "DaemonSet":
        return
    rule = (cause.unmet_anywhere or cause.unmet)[0]
    for meant in cause.corrections(rule) if cause.unmet_anywhere else ():
        yield corrected_selector(rule, meant)
    if rule.key not in PLATFORM_LABELS:  # an image would not run elsewhere
        change = Change(
            say("stop requiring a node {}", requirement(rule)),
            say("The pod may then land on nodes that this rule kept it from."),
            edit=partial(_rewritten, rule, None),
        )
        yield Candidate.single(FixKind.RELAX_RULE, Rank.ANY_POOL, str(rule), change)


def provide_node(cause: UnmatchedSelector) -> Iterator[Advice]:
    if cause.selects_nothing and cause.unmet:
        wanted = requirements(cause.blocker.closest(cause.group.first))
        fixed = is_well_known_label(cause.unmet[0].key)
        summary = "Add a node {}." if fixed else "Add or relabel a node so that there is one {}."
        if any(map(cause.corrections, cause.unmet_anywhere)):
            summary = f"If the label is no slip, {summary[0].lower()}{summary[1:]}"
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
            listed([*map(node, lost.nodes)]),
        ),
        say("It may have been changed on purpose, to move these pods away."),
        node_edits=tuple(NodeEdit(host, set_label=(lost.key, lost.value)) for host in lost.nodes),
    )
    yield Candidate.single(FixKind.RESTORE_LABEL, Rank.RESTORE_NODE, lost.key, change)


def provide_label(cause: SchedulerLabelRule) -> Iterator[Advice]:
    side = "with" if cause.blocker.wanted else "without"
    summary = say("Provide a node {} the label {}.", side, name(cause.blocker.label))
    yield advice(FixKind.LABEL_NODES, summary, FixOwner.ADMIN)


def _rewritten(old: Requirement, new: Requirement | None, spec: PodSpec) -> PodSpec:
    def swapped(rules: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        return tuple(filter(None, (new if rule == old else rule for rule in rules)))

    selector = Labels(
        (rule.key, rule.values[0]) for rule in swapped(equalities(spec.node_selector))
    )
    required = spec.affinity.node_affinity.required
    if required is not None:
        terms = tuple(
            NodeSelectorTerm(swapped(term.match_expressions), swapped(term.match_fields))
            for term in required.terms
            if term != NodeSelectorTerm()
        )
        # An alternative that has no rule left lets in every node.
        required = None if NodeSelectorTerm() in terms else NodeSelector(terms)
    affinity = replace(spec.affinity, node_affinity=NodeAffinity(required))
    return replace(spec, node_selector=selector, affinity=affinity)
