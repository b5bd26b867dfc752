"""Topology spread constraints."""

from collections.abc import Iterator
from functools import cached_property, partial

from msgspec.structs import replace

from bot.diagnosis.blockers.reading import Reading
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.issue import Cause, Fix, FixKind, Owner
from bot.diagnosis.phrases import advice, label
from bot.diagnosis.spelling import near_misses
from bot.diagnosis.taint_kinds import is_for_system
from bot.diagnosis.text import Text, counted, listed, name, say, taint
from bot.fit.pod_topology_spread import NoSpreadLabel, Skewed
from bot.fit.release import predates_1_24
from bot.fit.taint_toleration import Tainted
from bot.model.podspec import PodSpec


class LacksSpreadLabel(Reading[NoSpreadLabel]):
    cause = Cause.SPREAD

    @property
    def distance(self) -> float:
        return 3

    @property
    def meant_keys(self) -> list[str]:
        key, nodes = self.blocker.constraint.topology_key, self.survey.nodes
        return [] if nodes.labelled(key) else near_misses(key, nodes.label_keys, 1, cutoff=0.88)

    def predicate(self) -> Text:
        return say(
            "{} the label {}, by which the pod must be spread",
            self.group.agree("lacks", "lack"),
            name(self.blocker.constraint.topology_key),
        )

    def notes(self) -> Iterator[Text]:
        return (say("Did you mean {}?", name(key)) for key in self.meant_keys)

    def remedies(self) -> Iterator[Remedy]:
        key = self.blocker.constraint.topology_key
        in_use = {each.topology_key for each in self.pod.spec.topology_spread_constraints}
        for meant in set(self.meant_keys) - in_use:
            change = Change(
                say("spread by {}", name(meant)),
                say("It is right only if that is the label that was meant."),
                edit=partial(_rekeyed, key, meant),
            )
            yield Remedy.single(FixKind.CORRECT_SELECTOR, Rank.TYPO, meant, change)
        yield _loosening(key)

    def advice(self) -> Iterator[Fix]:
        key = name(self.blocker.constraint.topology_key)
        yield advice(say("Give the nodes the label {}.", key), Owner.ADMIN)


class Uneven(Reading[Skewed]):
    cause = Cause.SPREAD
    yields_to_new_node = True

    @property
    def distance(self) -> float:
        return 0.9  # the rule is why the other nodes' troubles matter, so it is told first

    def predicate(self) -> Text:
        key = self.blocker.constraint.topology_key
        return say("would spread the pods too unevenly over {}", name(key))

    def headline(self) -> Text:
        blocker, constraint = self.blocker, self.blocker.constraint
        key = constraint.topology_key
        here = min(
            (each.labels[key] for each in self.group.members), key=blocker.counts.__getitem__
        )
        crowded = say("{} has {}", label(key, here), counted(blocker.counts[here], "pod"))
        if len(blocker.domains) < (constraint.min_domains or 1):
            return say(
                "The pods must spread over at least {} values of {}, and the nodes have {}. Until "
                "there are more, each may hold {}, and {}.",
                constraint.min_domains or 1,
                name(key),
                len(blocker.domains),
                constraint.max_skew,
                crowded,
            )
        emptiest = [
            each for each in blocker.domains if blocker.counts.get(each, 0) == blocker.fewest
        ]
        return say(
            "The pods must spread evenly, differing by at most {}: {}, so the next must go to {}, "
            "with {}, where no node can take it.",
            constraint.max_skew,
            crowded,
            listed([label(key, each) for each in emptiest], most=2, last="or"),
            blocker.fewest or "none",
        )

    @cached_property
    def closed_off(self) -> Tainted | None:
        """A system taint that covers a whole domain, which counts though it can never be used."""
        domains = self.survey.nodes.domains(self.blocker.constraint.topology_key)
        for each in self.survey.fit.blockers:
            if isinstance(each, Tainted) and is_for_system(each.taint.key):
                empty = (one for one in self.blocker.domains if one not in self.blocker.counts)
                if any(not domains[one] & ~each.nodes for one in empty):
                    return each
        return None

    def notes(self) -> Iterator[Text]:
        if self.closed_off:
            mark = taint(self.closed_off.taint.label)
            yield say("Nodes with the taint {} count, though the pod may not use them.", mark)

    def remedies(self) -> Iterator[Remedy]:
        key = self.blocker.constraint.topology_key
        if self.closed_off and not predates_1_24(self.snapshot):
            change = Change(
                say("leave tainted nodes out of the spread ({})", name("nodeTaintsPolicy: Honor")),
                say("A node that is down then stops counting too. It needs Kubernetes 1.26."),
                edit=partial(_honouring_taints, key),
            )
            yield Remedy.single(FixKind.RELAX_RULE, Rank.UNBLOCK, f"taints {key}", change)
        yield _loosening(key)


def _loosening(key: str) -> Remedy:
    change = Change(
        say("make the spread over {} a preference", name(key)),
        say("The pods may then bunch up, and one outage can take more of them."),
        edit=partial(_softened, key),
    )
    return Remedy.single(FixKind.RELAX_RULE, Rank.LOOSEN, f"spread {key}", change)


def _softened(key: str, spec: PodSpec) -> PodSpec:
    # A pod may have only one preference for each key.
    by_identity = {}
    for each in spec.topology_spread_constraints:
        if each.topology_key == key:
            each = replace(each, when_unsatisfiable="ScheduleAnyway", min_domains=None)
        by_identity[each.topology_key, each.when_unsatisfiable] = each
    return replace(spec, topology_spread_constraints=tuple(by_identity.values()))


def _rekeyed(old: str, new: str, spec: PodSpec) -> PodSpec:
    constraints = (
        replace(each, topology_key=new) if each.topology_key == old else each
        for each in spec.topology_spread_constraints
    )
    return replace(spec, topology_spread_constraints=tuple(constraints))


def _honouring_taints(key: str, spec: PodSpec) -> PodSpec:
    constraints = (
        replace(each, node_taints_policy="Honor") if each.topology_key == key else each
        for each in spec.topology_spread_constraints
    )
    return replace(spec, topology_spread_constraints=tuple(constraints))
