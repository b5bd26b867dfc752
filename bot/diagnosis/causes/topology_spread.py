"""Topology spread constraints."""

from collections.abc import Iterator
from functools import cached_property

from bot.conventions import is_system_taint
from bot.diagnosis.causes.blocker_explainer import BlockerExplainer
from bot.diagnosis.issue import Cause
from bot.diagnosis.phrases import domain
from bot.diagnosis.references import did_you_mean
from bot.diagnosis.text import Text, counted, listed, name, say, taint
from bot.fit.pod_topology_spread import MaxSkewExceeded, NoSpreadLabel
from bot.fit.taint_toleration import Tainted


class MissingSpreadLabel(BlockerExplainer[NoSpreadLabel]):
    cause = Cause.SPREAD

    @property
    def distance(self) -> float:
        return 3

    def predicate(self) -> Text:
        return say(
            "{} the label {}, by which the pod must be spread",
            self.group.agree("lacks", "lack"),
            name(self.blocker.constraint.topology_key),
        )

    def notes(self) -> Iterator[Text]:
        yield did_you_mean(self.snapshot, self.pod, "topology key")


class SpreadSkew(BlockerExplainer[MaxSkewExceeded]):
    cause = Cause.SPREAD
    solved_by_new_node = True

    @property
    def distance(self) -> float:
        return 0.9  # the rule is why the other nodes' troubles matter, so it comes first

    @cached_property
    def emptiest(self) -> list[str]:
        counts, fewest = self.blocker.counts, self.blocker.fewest
        return [domain for domain in self.blocker.domains if counts.get(domain, 0) == fewest]

    @property
    def has_too_few_domains(self) -> bool:
        return len(self.blocker.domains) < (self.blocker.constraint.min_domains or 1)

    def predicate(self) -> Text:
        key = self.blocker.constraint.topology_key
        if self.has_too_few_domains:
            return say(
                "may take no more of the pods until {} has {} values, not {} ({})",
                name(key),
                self.blocker.constraint.min_domains or 1,
                len(self.blocker.domains),
                name("minDomains"),
            )
        return say("would spread the pods too unevenly over {}", name(key))

    def headline(self) -> Text:
        blocker, constraint = self.blocker, self.blocker.constraint
        key = constraint.topology_key
        here = min(
            (host.labels[key] for host in self.group.members), key=blocker.counts.__getitem__
        )
        crowded = say("{} has {}", domain(key, here), counted(blocker.counts[here], "pod"))
        if self.has_too_few_domains:
            return say(
                "The pods must spread over at least {} values of {} ({}), and the nodes have {}. "
                "Until there are more, each may hold {}, and {}.",
                constraint.min_domains or 1,
                name(key),
                name("minDomains"),
                len(blocker.domains),
                constraint.max_skew,
                crowded,
            )
        return say(
            "The pods must spread evenly, differing by at most {}: {}, so the next must go to {}, "
            "with {}, where no node can take it.",
            constraint.max_skew,
            crowded,
            listed([domain(key, one) for one in self.emptiest], most=2, last="or"),
            blocker.fewest or "none",
        )

    @cached_property
    def unusable_domain_taint(self) -> Tainted | None:
        """A taint that covers a whole domain, which counts though the pod cannot use it."""
        domains = self.pod_fit.nodes.domains(self.blocker.constraint.topology_key)
        for blocker in self.pod_fit.fit.blockers:
            if isinstance(blocker, Tainted) and any(
                not domains[domain] & ~blocker.nodes for domain in self.emptiest
            ):
                return blocker
        return None

    def notes(self) -> Iterator[Text]:
        if self.unusable_domain_taint and is_system_taint(self.unusable_domain_taint.taint.key):
            node_taint = taint(self.unusable_domain_taint.taint.label)
            yield say("Nodes with the taint {} count, though the pod may not use them.", node_taint)
