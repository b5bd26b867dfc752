"""Why nothing gives a claim its volume: a volume that nearly suits, or an absent driver."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.issue import FixKind, FixOwner, Tier
from bot.diagnosis.owners import owner_chain, pods_by_workload
from bot.diagnosis.phrases import workload_name
from bot.diagnosis.shell import kubectl, patch_json
from bot.diagnosis.text import Text, amount, listed, name, say
from bot.model import Snapshot
from bot.model.memo import memoized
from bot.model.pods import Pod
from bot.model.storage import Claim, CsiNode, PersistentVolume, StorageClass

# Kubernetes hands these built-in provisioners' work to a CSI driver, which must be installed.
_MIGRATED = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
_MOST_COMPARED = 200
_COMMON_WORDS = {"io", "com", "k8s", "sigs", "csi", "provisioner", "local", "cluster", "external"}


class WhyUnbound(NamedTuple):
    text: Text
    advice: Advice


def why_unbound(snapshot: Snapshot, claim: Claim) -> WhyUnbound | None:
    storage_class = snapshot.get(StorageClass, claim.class_name)
    if storage_class and storage_class.provisions and not claim.spec.volume_name:
        driver = _MIGRATED.get(storage_class.provisioner, storage_class.provisioner)
        return _stuck_provisioner(snapshot, driver, claim) or _absent_driver(snapshot, driver)
    if found := _near_miss(snapshot, claim):
        return found
    if not claim.class_name and not snapshot.all(StorageClass):
        summary = say(
            "Install a storage provisioner with a default class, or create a PersistentVolume."
        )
        step = advice(FixKind.PROVIDE_VOLUME, summary, FixOwner.ADMIN)
        return WhyUnbound(say("The cluster has no StorageClass at all."), step)
    return None


def _stuck_provisioner(snapshot: Snapshot, driver: str, claim: Claim) -> WhyUnbound | None:
    """A workload that is named like the driver's controller, and has only Pending pods."""
    words = set(re.split(r"[./-]", driver.partition(".")[0] if "csi" in driver else driver))
    for pod in _pending_provisioners(snapshot):
        workload = owner_chain(snapshot, pod)[-1]
        is_named_alike = not (words - _COMMON_WORDS).isdisjoint(workload.name.split("-"))
        replicas = pods_by_workload(snapshot, pod.namespace)[workload]
        if is_named_alike and all(replica.pending for replica in replicas):
            shown = workload_name(pod.namespace, workload, claim.namespace)
            summary = say("Get {} running, which is Pending itself.", shown)
            return WhyUnbound(
                say("What seems to be its provisioner, {}, has no pod running.", shown),
                advice(FixKind.PROVIDE_VOLUME, summary, FixOwner.ADMIN, tier=Tier.RESTORE),
            )
    return None


@memoized
def _pending_provisioners(snapshot: Snapshot) -> list[Pod]:
    pods = (pod for pods in snapshot.unsettled_pods.values() for pod in pods.values())
    return [pod for pod in pods if re.search("csi-.*controller|provisioner", pod.name)]


def _absent_driver(snapshot: Snapshot, driver: str) -> WhyUnbound | None:
    csi_nodes = snapshot.all(CsiNode)
    # Other provisioners run without registering on the nodes.
    if not csi_nodes or "csi" not in driver.split("."):
        return None
    if any(one.name == driver for csi_node in csi_nodes for one in csi_node.spec.drivers or ()):
        return None
    summary = say("Install the CSI driver {}, or get it running.", name(driver))
    return WhyUnbound(
        say("Its class needs the CSI driver {}, which runs on no node.", name(driver)),
        advice(FixKind.PROVIDE_VOLUME, summary, FixOwner.ADMIN, tier=Tier.CORRECT),
    )


def _near_miss(snapshot: Snapshot, claim: Claim) -> WhyUnbound | None:
    """A volume that no claim uses, and that only one thing keeps from this one."""
    unused = (
        volume
        for volume in snapshot.all(PersistentVolume)
        if volume.status.phase != "Bound" and claim.spec.volume_name in {"", volume.name}
    )
    for volume in islice(unused, _MOST_COMPARED):
        faults, holder = list(_mismatches(volume, claim)), volume.spec.claim_ref
        shown = name(volume.name)
        if len(faults) == 1 and not holder:
            summary = say(
                "Make {} and the claim {} agree, or create a volume that suits.",
                shown,
                name(claim.name),
            )
            step = advice(FixKind.PROVIDE_VOLUME, summary, FixOwner.ADMIN, tier=Tier.CORRECT)
            return WhyUnbound(say("The free volume {} {}.", shown, faults[0]), step)
        # Another claim's data is not ours to hand over.
        if (
            not faults
            and holder
            and (holder.namespace, holder.name) == claim.key
            and volume.status.phase == "Released"
        ):
            patch = patch_json({"spec": {"claimRef": {"uid": None, "resourceVersion": None}}})
            step = advice(
                FixKind.PROVIDE_VOLUME,
                say("Let the new claim have {}, with the data that is on it.", shown),
                FixOwner.ADMIN,
                kubectl(snapshot, "patch", "pv", volume.name, "-p", patch),
                risk=say("If the claim was deleted to start afresh, make a new volume instead."),
                tier=Tier.CORRECT,
            )
            return WhyUnbound(
                say("The volume {} is still kept for a deleted claim of that name.", shown), step
            )
    return None


def _mismatches(volume: PersistentVolume, claim: Claim) -> Iterator[Text]:
    offered, wanted = volume.spec, claim.spec
    size, asked = offered.capacity.get("storage", 0), wanted.resources.requests.get("storage", 0)
    if offered.storage_class_name != claim.class_name:
        has = offered.storage_class_name
        yield say("is of the class {}", name(has)) if has else say("has no class")
    if size < asked:
        yield say("has {} of the {} asked for", amount("storage", size), amount("storage", asked))
    if modes := sorted(set(wanted.access_modes) - set(offered.access_modes)):
        yield say("does not offer {}", listed([*map(name, modes)]))
    if offered.volume_mode != wanted.volume_mode:
        yield say("has the volume mode {}", name(offered.volume_mode))
    if wanted.selector and not wanted.selector.matches(volume.labels):
        yield say("lacks the labels that the claim selects")
