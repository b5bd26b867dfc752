"""Claims that have no volume, and volumes that are out of reach."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from bot.diagnosis.causes.blocker_explainer import BlockerExplainer
from bot.diagnosis.causes.local_volumes import sole_host
from bot.diagnosis.causes.unbound_claims import WhyUnbound, why_unbound
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.issue import Cause, SharedCause
from bot.diagnosis.phrases import pod_name, quote, requirements
from bot.diagnosis.pod_fit import PodFit
from bot.diagnosis.references import did_you_mean
from bot.diagnosis.text import Text, amount, counted, listed, name, node, say, sentence
from bot.fit import storage_capacity
from bot.fit.node_volume_limits import TooManyVolumes
from bot.fit.volume_binding import (
    ClaimProblem,
    ClaimUnusable,
    NoStorageCapacity,
    VolumeAffinityUnmet,
    VolumeBindConflict,
)
from bot.fit.volume_restrictions import ClaimInUse
from bot.model.nodes import down_taint_key
from bot.model.pods import Pod
from bot.model.storage import Claim, StorageClass

# Provisioners of network file systems, which suit a claim only if several nodes share it.
_FILE_SHARE = re.compile(r"efs|fsx|nfs|smb|cephfs|file")


def is_from_template(context: WorkloadContext, pod: Pod, claim_name: str) -> bool:
    """Whether the pod's StatefulSet made the claim, and would make it again."""
    templates = context.controller.spec.volume_claim_templates if context.controller else ()
    return any(claim_name == f"{template.name}-{pod.name}" for template in templates)


class UnusableClaim(BlockerExplainer[ClaimUnusable]):
    cause = Cause.VOLUME

    @property
    def claim(self) -> Claim | None:
        return self.snapshot.get(Claim, self.blocker.name, self.pod.namespace)

    @property
    def is_temporary(self) -> bool:
        """Whether this is an ephemeral volume's claim, which has yet to be created."""
        volumes = (volume for volume in self.pod.spec.volumes if volume.ephemeral)
        return not self.claim and self.blocker.name in (
            f"{self.pod.name}-{volume.name}" for volume in volumes
        )

    @cached_property
    def classes_for_no_default(self) -> list[str]:
        """The classes that could serve a claim that waits for a default, if there is none."""
        claim, classes = self.claim, list(self.snapshot.all(StorageClass))
        waits = claim and claim.spec.storage_class_name is None and not claim.class_name
        if (
            not (claim and waits)
            or claim.spec.volume_name
            or any(one.is_default for one in classes)
        ):
            return []
        is_shared = any(mode.endswith("Many") for mode in claim.spec.access_modes)
        usable = [option for option in classes if option.provisions]
        apt = [one for one in usable if bool(_FILE_SHARE.search(one.provisioner)) == is_shared]
        return sorted(option.name for option in apt or usable)

    @cached_property
    def why(self) -> WhyUnbound | None:
        is_unbound = self.blocker.problem is ClaimProblem.UNBOUND
        why = why_unbound(self.snapshot, self.claim) if self.claim and is_unbound else None
        is_early = why and why.is_guess and not self.context.is_overdue(self.pod.created)
        return None if is_early else why

    def predicate(self) -> Text:
        return say("cannot help while {}", self._fault())

    def headline(self) -> Text:
        return sentence(self._fault())

    def notes(self) -> Iterator[Text]:
        claim = self.claim
        if claim is None:
            yield did_you_mean(self.snapshot, self.pod, "claim")
        elif self.blocker.problem is ClaimProblem.CLASS_MISSING:
            classes = sorted(option.name for option in self.snapshot.all(StorageClass))
            if hint := did_you_mean(self.snapshot, self.pod, "storage class"):
                yield hint
            elif classes:
                yield say("The cluster has {}.", listed([*map(name, classes)]))
        elif self.classes_for_no_default:
            yield say("It does have {}.", listed([*map(name, self.classes_for_no_default)]))
        elif self.why:
            yield self.why.text
        elif self.blocker.problem is ClaimProblem.UNBOUND:
            events = self.snapshot.events_about("PersistentVolumeClaim", *claim.key)
            for event in events[-1:]:
                yield say("The last word on it was: {}", quote(event.text, self.snapshot, 300))

    def _fault(self) -> Text:
        subject, claim = say("the volume claim {}", name(self.blocker.name)), self.claim
        if claim is None:
            return say("{} does not exist", subject)
        match self.blocker.problem:
            case ClaimProblem.DELETING:
                return say("{} is being deleted", subject)
            case ClaimProblem.VOLUME_LOST:
                return say("{} has lost its volume, {}", subject, name(claim.spec.volume_name))
            case ClaimProblem.CLASS_MISSING:
                missing = name(claim.class_name)
                return say("{} names the StorageClass {}, which does not exist", subject, missing)
        if claim.spec.volume_name:
            wanted = name(claim.spec.volume_name)
            return say("{} asks for the volume {}, and has not been given it", subject, wanted)
        if self.classes_for_no_default:
            return say("{} names no StorageClass, and the cluster has no default", subject)
        if not claim.class_name:
            return say("{} names no StorageClass, and no free volume suits it", subject)
        return say(
            "{} has not been given a volume of the class {}", subject, name(claim.class_name)
        )


class VolumeNodeConflict(BlockerExplainer[VolumeAffinityUnmet]):
    cause = Cause.VOLUME

    @property
    def distance(self) -> float:
        return 6

    @property
    def has_node(self) -> bool:
        """Whether some node can reach the volume, so that another rule is what is in the way."""
        return self.blocker.nodes != self.pod_fit.nodes.all

    @property
    def claims_apart(self) -> list[str]:
        """This claim and another of the pod's, if their volumes are in different zones."""
        own = self.blocker
        for other in self.pod_fit.fit.blockers:
            if isinstance(other, VolumeAffinityUnmet) and any(
                (one.key, one.operator) == (two.key, "In") and not any(map(two.accepts, one.values))
                for one, two in product(own.place, other.place)
            ):
                return sorted([own.claim.name, other.claim.name])
        return []

    def location(self) -> Text:
        place = self.blocker.place
        where = say("a node {}", requirements(place)) if place else "certain nodes"
        return say("The volume of the claim {} is only on {}", name(self.blocker.claim.name), where)

    def predicate(self) -> Text:
        return say("cannot reach the volume of the claim {}", name(self.blocker.claim.name))

    def headline(self) -> Text:
        if host := sole_host(self.blocker.place):
            return say(
                "The volume of the claim {} is on the disk of {}, which is no longer in the "
                "cluster.",
                name(self.blocker.claim.name),
                node(host),
            )
        return say("{}, and there is none.", self.location())


class StrandedClaim(NamedTuple):
    """What a pod has on the disk of a node that is down or gone."""

    pod: Pod
    claims: list[str]
    host: str


def stranded_claims(pod_fit: PodFit) -> list[StrandedClaim]:
    nodes, by_host = pod_fit.nodes, defaultdict(list)
    for blocker in pod_fit.fit.blockers:
        if isinstance(blocker, VolumeAffinityUnmet) and (host := sole_host(blocker.place)):
            reachable = nodes.members(nodes.all & ~blocker.nodes)
            if all(map(down_taint_key, reachable)):
                by_host[host].append(blocker.claim.name)
    return [StrandedClaim(pod_fit.pod, claims, host) for host, claims in by_host.items()]


class NoVolumeToBind(BlockerExplainer[VolumeBindConflict]):
    cause = Cause.VOLUME

    @property
    def distance(self) -> float:
        return 4

    @cached_property
    def why(self) -> WhyUnbound | None:
        is_static = not self.blocker.storage_class.provisions
        return why_unbound(self.snapshot, self.blocker.claim) if is_static else None

    @property
    def lost_node(self) -> str | None:
        """The node that the volume was to be made for, if it is gone."""
        chosen = self.blocker.claim.metadata.annotations.selected_node
        return chosen if chosen and not self.snapshot.nodes.get(chosen) else None

    def headline(self) -> Text:
        if not self.lost_node:
            return super().headline()
        return say(
            "The volume of the claim {} was to be made for {}, which is no longer in the "
            "cluster, and that keeps the pod off every other node.",
            name(self.blocker.claim.name),
            node(self.lost_node),
        )

    def notes(self) -> Iterator[Text]:
        if self.why:
            yield self.why.text

    def predicate(self) -> Text:
        claim, storage_class = self.blocker.claim, self.blocker.storage_class
        if chosen := claim.metadata.annotations.selected_node:
            return say("cannot have {}, which is being made for {}", name(claim.name), node(chosen))
        if storage_class.provisions:
            return say(
                "{} outside the zones where the StorageClass {} can make a volume for the claim {}",
                self.group.agree("is", "are"),
                name(storage_class.name),
                name(claim.name),
            )
        return say(
            "{} no free volume of {} in the StorageClass {} for the claim {}",
            self.group.agree("has", "have"),
            amount("storage", claim.spec.resources.requests.get("storage", 0)),
            name(storage_class.name),
            name(claim.name),
        )


class StorageFull(BlockerExplainer[NoStorageCapacity]):
    cause = Cause.VOLUME

    @property
    def distance(self) -> float:
        return 2

    @cached_property
    def most(self) -> tuple[int, Text]:
        """The largest volume that can be made for these nodes, and where."""
        room = storage_capacity.room_for(self.blocker.claim, self.pod_fit.overlay)
        near = [entry for entry in room if entry[1] & self.group.mask]
        if not near:
            return 0, ()
        capacity, nodes, size = max(near, key=lambda entry: entry[2])
        rules = capacity.node_topology.requirements if capacity.node_topology else ()
        zones = [
            name(rule.values[0]) for rule in rules if rule.key.endswith("zone") and rule.values
        ]
        if zones and not any(rule.key.endswith(("hostname", "node")) for rule in rules):
            return size, say(" (in {})", zones[0])
        return size, say(" (on {})", node(self.pod_fit.nodes.first(nodes & self.group.mask).name))

    def predicate(self) -> Text:
        return say(
            "{} no room in the StorageClass {} for the {} of the claim {}",
            self.group.agree("has", "have"),
            name(self.blocker.storage_class.name),
            amount("storage", self.blocker.claim.size),
            name(self.blocker.claim.name),
        )

    def headline(self) -> Text:
        size, where = self.most
        left = say("the most that is left is {}{}", amount("storage", size), where)
        return say(
            "Not enough storage in the class {}: the claim {} asks for {}, and {}.",
            name(self.blocker.storage_class.name),
            name(self.blocker.claim.name),
            amount("storage", self.blocker.claim.size),
            left if where else "its driver reports no room for the pod's nodes",
        )

    def root(self) -> SharedCause:
        class_name = self.blocker.storage_class.name
        text = say("Not enough storage in the class {}.", name(class_name))
        return SharedCause(f"storage:{class_name}", text)


class ReadWriteOncePodConflict(BlockerExplainer[ClaimInUse]):
    cause = Cause.VOLUME

    def predicate(self) -> Text:
        holder = pod_name(self.blocker.holder, self.pod.namespace)
        return say("cannot help while {} holds the claim {}", holder, name(self.blocker.claim.name))

    def headline(self) -> Text:
        return say(
            "Only one pod at a time may use the claim {} (ReadWriteOncePod), and {} has it.",
            name(self.blocker.claim.name),
            pod_name(self.blocker.holder, self.pod.namespace),
        )


class AttachLimitReached(BlockerExplainer[TooManyVolumes]):
    cause = Cause.VOLUME

    def predicate(self) -> Text:
        limit = max(self.blocker.limits[host.name] for host in self.group.members)
        return say(
            "would pass the limit of {} attached by {}",
            counted(limit, "volume"),
            name(self.blocker.driver),
        )
