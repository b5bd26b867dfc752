"""Node labels that the pod, or its scheduler, demands."""

from collections.abc import Iterator
from functools import cached_property, partial

from msgspec.structs import replace

from bot.diagnosis.blockers.group import PLATFORM_LABELS
from bot.diagnosis.blockers.reading import Reading
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.issue import Cause, Fix, FixKind, Owner
from bot.diagnosis.phrases import advice, label, requirement, requirements
from bot.diagnosis.spelling import near_misses
from bot.diagnosis.text import Text, counted, listed, name, plain, say
from bot.fit.node_affinity import NAME_FIELD, NotSelected
from bot.fit.node_label import BreaksLabelRule
from bot.model.base import Labels
from bot.model.masks import Mask
from bot.model.nodes import HOSTNAME
from bot.model.podspec import NodeAffinity, PodSpec
from bot.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, equalities

_MOST_COMPARED = 200  # nodes, when looking for the one that comes closest


class Unselected(Reading[NotSelected]):
    cause = Cause.SELECTOR

    @cached_property
    def unmet(self) -> list[Requirement]:
        """What the node that comes closest lacks."""
        if len(unmet := self.blocker.unmet(self.group.first)) == 1:
            return unmet  # none can come closer
        return min(map(self.blocker.unmet, self.group.members[:_MOST_COMPARED]), key=len)

    @cached_property
    def unmet_anywhere(self) -> list[Requirement]:
        nodes = self.survey.nodes
        return [
            rule
            for rule in self.unmet
            if not (nodes.meeting_field(rule) if rule.key == NAME_FIELD else nodes.meeting(rule))
        ]

    @property
    def selects_nothing(self) -> bool:
        return self.blocker.nodes == self.survey.nodes.all

    @property
    def distance(self) -> float:
        return 4

    @property
    def nodes_once_mended(self) -> Mask:
        rules = [meant for rule in self.unmet_anywhere for meant in self._corrections(rule)[:1]]
        return self.survey.nodes.meeting_all(rules) if rules else 0

    def predicate(self) -> Text:
        if not self.unmet or self.group.size > 1:
            return say("{} not match its node selector or affinity", self.group.agree("does", "do"))
        return say("is not a node {}", requirements(self.unmet))

    def headline(self) -> Text:
        if not self.unmet:
            return say("The pod's node affinity has no terms, so it matches no node.")
        if self.unmet_anywhere:
            wanted = requirements(self.unmet_anywhere)
            return say("The pod needs a node {}, and there is none.", wanted)
        wanted = requirements(self.blocker.closest(self.group.first))
        return say("The pod needs a node {}, and no node is all of that at once.", wanted)

    def notes(self) -> Iterator[Text]:
        for rule in self.unmet_anywhere[:2] if self.selects_nothing else ():
            values = self.survey.nodes.domains(rule.key)
            if corrections := self._corrections(rule):
                count = self.survey.nodes.meeting(corrections[0]).bit_count()
                yield say(
                    "Did you mean one {}? That matches {}.",
                    requirement(corrections[0]),
                    counted(count, "node"),
                )
            elif values and rule.key != HOSTNAME:
                present = listed([label(rule.key, value) for value in sorted(values)])
                yield say("The nodes have {}.", present)

    def remedies(self) -> Iterator[Remedy]:
        if not self.unmet or self.case.maker.kind == "DaemonSet":
            return
        rule = (self.unmet_anywhere or self.unmet)[0]
        for meant in self._corrections(rule) if self.unmet_anywhere else ():
            change = Change(
                say("correct the selector to a node {}", requirement(meant)),
                say("It is right only if that is the label that was meant."),
                edit=partial(_rewritten, rule, meant),
            )
            yield Remedy.single(FixKind.CORRECT_SELECTOR, Rank.TYPO, str(meant), change)
        if rule.key not in PLATFORM_LABELS:  # an image would not run elsewhere
            change = Change(
                say("stop requiring a node {}", requirement(rule)),
                say("The pod may then land on nodes that this rule kept it from."),
                edit=partial(_rewritten, rule, None),
            )
            yield Remedy.single(FixKind.RELAX_RULE, Rank.ANY_POOL, str(rule), change)

    def advice(self) -> Iterator[Fix]:
        if self.selects_nothing and self.unmet:
            wanted = requirements(self.blocker.closest(self.group.first))
            fixed = self.unmet[0].key in PLATFORM_LABELS
            summary = (
                "Add a node {}." if fixed else "Add or relabel a node so that there is one {}."
            )
            yield advice(say(summary, wanted), Owner.ADMIN)

    def _corrections(self, rule: Requirement) -> list[Requirement]:
        nodes = self.survey.nodes
        if rule.operator not in {"In", "Exists"} or rule.key == NAME_FIELD:
            return []
        if values := nodes.domains(rule.key):
            meant = (each for value in rule.values for each in near_misses(value, values, 2))
            found = [replace(rule, values=(value,)) for value in dict.fromkeys(meant)]
        else:
            keys = near_misses(rule.key, nodes.label_keys, cutoff=0.75)
            found = [replace(rule, key=key) for key in keys]
        if rule.key in PLATFORM_LABELS:  # arm64 is no slip for amd64, but Linux is for linux
            spelled = plain(requirement(rule)).lower()
            found = [each for each in found if plain(requirement(each)).lower() == spelled]
        return [each for each in found if nodes.meeting(each)][:2]


class AgainstSchedulersRule(Reading[BreaksLabelRule]):
    cause = Cause.SCHEDULER_RULE

    @property
    def distance(self) -> float:
        return 4

    def predicate(self) -> Text:
        verbs = ("lacks", "lack") if self.blocker.wanted else ("has", "have")
        return say(
            "{} the label {}, which the scheduler's own configuration {}",
            self.group.agree(*verbs),
            name(self.blocker.label),
            "requires" if self.blocker.wanted else "forbids",
        )

    def advice(self) -> Iterator[Fix]:
        side = "with" if self.blocker.wanted else "without"
        summary = say("Provide a node {} the label {}.", side, name(self.blocker.label))
        yield advice(summary, Owner.ADMIN)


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
