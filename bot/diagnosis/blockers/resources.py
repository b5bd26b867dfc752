"""Too little of a resource: "no node offers this", "too big for any node" or "no room now"."""

from collections.abc import Iterator
from functools import cached_property

from bot.diagnosis.blockers.group import is_device
from bot.diagnosis.blockers.reading import Reading
from bot.diagnosis.fixes.change import Remedy
from bot.diagnosis.fixes.requests import corrected_unit, forgot_millis, lower_request
from bot.diagnosis.issue import Cause, Fix, Owner, Root
from bot.diagnosis.phrases import advice
from bot.diagnosis.spelling import near_misses
from bot.diagnosis.text import (
    Span,
    Text,
    amount,
    counted,
    joined,
    listed,
    measure,
    name,
    node,
    plain,
    resource,
    say,
    sentence,
)
from bot.fit.node_resources_fit import Shortage
from bot.model.nodes import Node
from bot.model.quantities import UNIT, total


class ShortOfResources(Reading[Shortage]):
    cause = Cause.RESOURCES
    yields_to_new_node = True

    @cached_property
    def short(self) -> list[str]:
        """What at least one of the nodes lacks."""
        return self.blocker.short_on(self.group.mask)

    @cached_property
    def short_everywhere(self) -> list[str]:
        return [each for each in self.short if not self.group.mask & ~self.blocker.lacking[each]]

    @cached_property
    def too_big(self) -> list[str]:
        return [
            each
            for each in self.short_everywhere
            if self._largest(each).allocatable.get(each, 0) < self.pod.requests[each]
        ]

    @property
    def distance(self) -> float:
        return 3 if self.too_big else 1

    def predicate(self) -> Text:
        has = self.group.agree("has", "have")
        if not self.short_everywhere:
            return say(
                "{} too little {} free", has, listed([*map(resource, self.short)], last="or")
            )
        return say("{} {}", has, listed([self._lack(each) for each in self.short_everywhere]))

    def itemised(self) -> list[Text]:
        return [say("has {}", self._lack(each)) for each in self.short]

    def headline(self) -> Text:
        if not self.short_everywhere:
            return self._never_together()
        others = [resource(each) for each in self.short if each not in self.short_everywhere]
        some = say("Some of these nodes also lack {}.", listed(others)) if others else ()
        worst_first = sorted(self.short_everywhere, key=lambda each: each not in self.too_big)
        return joined([*map(self._sentence, worst_first), some])

    def notes(self) -> Iterator[Text]:
        spec = self.pod.spec
        for each in self.short:
            lasting = [one for one in spec.init_containers if one.is_sidecar] + [*spec.containers]
            running = total(one.resources.requests for one in lasting).get(each, 0)
            init = max(spec.all_containers, key=lambda one: one.resources.requests.get(each, 0))
            if init not in lasting and init.resources.requests.get(each, 0) > running:
                yield say(
                    "The init container {} asks for that much {}, not the app.",
                    name(init.name),
                    resource(each),
                )
            if overhead := spec.overhead.get(each):
                yield say("That includes {} of runtime overhead.", amount(each, overhead))
            if meant := self._meant_by(each):
                yield say("Did you mean {}?", resource(meant))
        if "cpu" in self.too_big and (slip := forgot_millis(spec)):
            yield say(
                "{} means {} whole cores: did you mean {}?",
                name(f"cpu: {slip}"),
                slip,
                name(f"{slip}m"),
            )

    def remedies(self) -> Iterator[Remedy]:
        if "cpu" in self.too_big and forgot_millis(self.pod.spec):
            yield corrected_unit(self.pod.spec)
        # With several resources short, the roomiest node shows which request to cut first.
        wanted = self.short_everywhere or self.blocker.short_on(
            self.survey.nodes.bit(self._roomiest(self.short[0]).name)
        )
        if not any(is_device(each) or each == "pods" for each in wanted):
            # The workload's running pods give back their room as they are replaced.
            ceiling = (
                self._largest(wanted[0]).allocatable.get(wanted[0], 0)
                if self.case.placed or self.survey.scene.added
                else self._free(self._roomiest(wanted[0]), wanted[0])
            )
            yield from lower_request(self.case, self.pod, wanted[0], ceiling)

    def advice(self) -> Iterator[Fix]:
        if self.case.maker.kind == "DaemonSet":
            host = node(self.group.first.name)
            summary = (
                say("Keep the DaemonSet off nodes as small as {}, or make it ask for less.", host)
                if self.too_big
                else say(
                    "Move a pod off {}, or give the DaemonSet a priority that evicts one.", host
                )
            )
            yield advice(summary, Owner.ADMIN)
        elif meant := next(filter(None, map(self._meant_by, self.too_big)), None):
            yield advice(say("Ask for {} in its place.", resource(meant)), Owner.TEAM)
        elif self.too_big and not forgot_millis(self.pod.spec):
            each = self.too_big[0]
            summary = say("Add a node with at least {}", measure(each, self.pod.requests[each]))
            plugin = ", or check that its device plugin is running" if "/" in each else ""
            yield advice(say("{}{}.", summary, plugin), Owner.ADMIN)

    def root(self) -> Root | None:
        if self.too_big or not self.short_everywhere or self.case.maker.kind == "DaemonSet":
            return None
        scarce = self.short_everywhere[0]
        pool = self.survey.pool
        where = say("the {} nodes", pool) if pool else say("the nodes")
        # Selectors without a name in common are one pool only if they mean the same nodes.
        key = f"full:{scarce}:{plain(pool)}:{self.survey.nodes.first(self.survey.meant).name}"
        return Root(key, say("Not enough free {} on {}.", resource(scarce), where))

    def _sentence(self, scarce: str) -> Text:
        asks = "each pod asks for" if len(self.case.unscheduled) > 1 else "the pod asks for"
        wanted, group = self._asked(scarce), self.group
        if not self.survey.nodes.offering(scarce):
            return say("No node offers {} at all, and {} {}.", resource(scarce), asks, wanted)
        if not self.survey.nodes.offering(scarce) & group.mask:
            offer = group.agree("offers", "offer")
            return sentence(
                say("{} {} no {}, and {} {}", group.subject, offer, resource(scarce), asks, wanted)
            )
        if scarce == "pods":
            return say(
                "No slot for more {}: {} {} full, so smaller requests cannot help. The limit on {} "
                "is {}.",
                resource(scarce),
                group.subject,
                group.agree("is", "are"),
                node(group.first.name),
                counted(group.first.allocatable.get(scarce, 0) // UNIT, "pod"),
            )
        if scarce in self.too_big:
            largest = self._largest(scarce)
            whole = amount(scarce, largest.allocatable.get(scarce, 0))
            return say(
                "Too big for {}: {} {}, and {} has {} in all.",
                group.subject if group.size == 1 else group.any_member,
                asks,
                measure(scarce, self.pod.requests[scarce]),
                "that node" if group.size == 1 else say("the largest ({})", node(largest.name)),
                whole,
            )
        roomiest = self._roomiest(scarce)
        free, host = amount(scarce, self._free(roomiest, scarce)), node(roomiest.name)
        room = (
            say("{} has {} free", host, free)
            if group.size == 1
            else say("the most free on {} is {} ({})", group.any_member, free, host)
        )
        return say("Not enough {}: {} {}, and {}.", resource(scarce), asks, wanted, room)

    def _never_together(self) -> Text:
        asked = [
            say("a slot for {}", resource(each))
            if each == "pods"
            else measure(each, self.pod.requests[each])
            for each in self.short
        ]
        examples = []
        for each in self.short[:2]:
            host = self._roomiest(each)
            lacked = self.blocker.short_on(self.survey.nodes.bit(host.name))[0]
            free = measure(lacked, self._free(host, lacked))
            examples.append(say("{} has {} free", node(host.name), free))
        return sentence(
            say(
                "No room on {} for all that the pod asks for at once, {}: {}",
                self.group.any_member,
                listed(asked),
                listed(list(dict.fromkeys(examples))),
            )
        )

    def _lack(self, scarce: str) -> Text:
        if scarce == "pods":
            return say("no slot for more {}", resource(scarce))
        if scarce in self.too_big:
            most, extent = self._largest(scarce).allocatable.get(scarce, 0), "in all"
        else:
            most, extent = self._free(self._roomiest(scarce), scarce), "free"
        if not most:
            return say("no {} {}", resource(scarce), "at all" if scarce in self.too_big else "free")
        return say(
            "{} {} {} (the pod asks for {})",
            self.group.agree("only", "at most"),
            measure(scarce, most),
            extent,
            self._asked(scarce),
        )

    def _meant_by(self, scarce: str) -> str | None:
        nodes = self.survey.nodes
        if nodes.offering(scarce):
            return None
        offered = {each for host in nodes.nodes for each in host.allocatable}
        return next(filter(nodes.offering, near_misses(scarce, offered, cutoff=0.85)), None)

    def _asked(self, scarce: str) -> Span:
        return amount(scarce, self.pod.requests[scarce])

    def _free(self, host: Node, scarce: str) -> int:
        return max(0, self.survey.scene.free(host, scarce))

    def _roomiest(self, scarce: str) -> Node:
        return self.survey.scene.roomiest(self.group.mask, scarce)

    def _largest(self, scarce: str) -> Node:
        return self.survey.nodes.largest(self.group.mask, scarce)
