"""Taints that someone put on a node to reserve it."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from bot.diagnosis.blockers.group import is_device
from bot.diagnosis.blockers.reading import Reading
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.issue import Cause, Fix, FixKind, Owner
from bot.diagnosis.phrases import advice
from bot.diagnosis.spelling import near_misses
from bot.diagnosis.taint_kinds import is_for_system, is_passing
from bot.diagnosis.text import Text, node, say, taint
from bot.fit.taint_toleration import Tainted
from bot.model.nodes import LIFECYCLE_PREFIX
from bot.model.podspec import Toleration


class Reserved(Reading[Tainted]):
    cause = Cause.TAINT

    @property
    def is_passing(self) -> bool:
        return is_passing(self.blocker.taint.key)

    @property
    def is_for_system(self) -> bool:
        return is_for_system(self.blocker.taint.key)

    @property
    def is_for_windows(self) -> bool:
        """A pod that does not ask for Windows nodes would not run on them."""
        nodes = self.survey.nodes
        windows = nodes.domains("kubernetes.io/os").get("windows", 0)
        return bool(self.group.mask & windows and self.survey.aimed_at & ~windows)

    @property
    def guards_devices(self) -> bool:
        """Whether the nodes have a device that others lack, and that the pod has no use for."""
        nodes, host = self.survey.nodes, self.group.first
        rare = [
            each
            for each in filter(is_device, host.allocatable)
            if host.allocatable[each] and self.survey.meant & ~nodes.offering(each)
        ]
        return bool(rare) and not any(map(is_device, self.pod.requests))

    @cached_property
    def admins_word(self) -> str | None:
        mark, words = self.blocker.taint, self.case.policy.taint_advice
        return words.get(mark.label) or words.get(mark.key)

    @cached_property
    def near_miss(self) -> Toleration | None:
        """A toleration that was surely written for this taint."""
        mark = self.blocker.taint
        present = {each.key for each in self.survey.nodes.taints}
        for toleration in self.pod.spec.tolerations:
            if toleration.key == mark.key:
                # One that matches another pool's taint was written for that pool.
                if not any(map(toleration.tolerates, self.survey.nodes.taints)):
                    return toleration
            elif (
                toleration.key not in present
                and not toleration.key.startswith(LIFECYCLE_PREFIX)
                and near_misses(toleration.key, [mark.key], cutoff=0.8)
            ):
                return toleration
        return None

    @property
    def distance(self) -> float:
        if self.is_for_system or self.is_passing or self.is_for_windows:
            return 5
        return 0.5 if self.near_miss else 4 if self.guards_devices else 2

    @property
    def advice_leads(self) -> bool:
        return bool(self.admins_word) or self.is_passing

    def predicate(self) -> Text:
        mark, are = taint(self.blocker.taint.label), self.group.agree("is", "are")
        if self.is_passing:
            return say("{} starting up or being removed (taint {})", are, mark)
        if self.is_for_system:
            return say("{} kept for the cluster's own use by the taint {}", are, mark)
        return say("{} reserved by the taint {}", are, mark)

    def headline(self) -> Text:
        if self.is_passing or self.is_for_system:
            return super().headline()
        return say("{}, which this pod does not tolerate.", super().headline()[:-1])

    def notes(self) -> Iterator[Text]:
        if (held := self.near_miss) is None:
            return
        if replace(held, effect="").tolerates(self.blocker.taint):
            wanted = self.blocker.taint.effect
            yield say(
                "Its toleration covers {}, but the taint's effect is {}.", held.effect, wanted
            )
        else:
            spelled = taint(f"{held.key}={held.value}" if held.value else held.key)
            yield say("It tolerates {}, which is not quite the same.", spelled)

    def remedies(self) -> Iterator[Remedy]:
        if self.is_passing or self.is_for_system or self.is_for_windows or self.admins_word:
            return
        mark = self.blocker.taint
        toleration = Toleration(
            mark.key,
            "Equal" if mark.value else "Exists",
            mark.value,
            mark.effect if len(self.blocker.taints) == 1 else "",
        )
        change = Change(
            say("tolerate {}", taint(mark.label)),
            say("The taint reserves those nodes: ask their owner whether this pod belongs there."),
            edit=lambda spec: replace(spec, tolerations=(*spec.tolerations, toleration)),
        )
        usual = Rank.OTHER_POOL if self.guards_devices else Rank.MISSING_TOLERATION
        rank = Rank.TYPO if self.near_miss else usual
        yield Remedy.single(FixKind.TOLERATE, rank, mark.label, change)

    def advice(self) -> Iterator[Fix]:
        host = self.group.first.name
        if self.admins_word:
            about = taint(self.blocker.taint.label)
            yield advice(say("Your admins say of {}: {}", about, self.admins_word), Owner.TEAM)
        elif self.is_passing:
            summary = say("This should pass by itself. If it does not, look at {}.", node(host))
            yield advice(summary, Owner.ADMIN, self.kubectl("describe", "node", host))
        elif self.is_for_system:
            yield advice(say("Add a worker node: ordinary pods do not belong there."), Owner.ADMIN)
