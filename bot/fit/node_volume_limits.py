"""Mirrors plugins/nodevolumelimits/csi.go, 1.34."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from bot.fit.blocker import Blocker, Evidence, Findings, Unchecked
from bot.fit.claims import claims_of, volume_of
from bot.fit.overlay import SnapshotOverlay
from bot.model import Snapshot
from bot.model.base import Key
from bot.model.memo import memoized
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.storage import CsiDriverObject, CsiNode, StorageClass
from bot.parser import ReasonClass


@dataclass(frozen=True, eq=False)
class TooManyVolumes(Blocker):
    driver: str
    limits: Mapping[str, int]  # by node

    kind = ReasonClass.VOLUME_COUNT

    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {"driver": self.driver, "limit": self.limits[node.name]}


def check(pod: Pod, overlay: SnapshotOverlay) -> Findings:
    snapshot = overlay.snapshot
    for driver, wanted in _volumes([pod], snapshot).items():
        if "CSINode" not in snapshot.known and snapshot.taken_at is None:
            yield Unchecked("how many volumes each node can attach")
        if _may_be_missing(snapshot, driver):
            yield Unchecked(f"whether its node has the driver {driver}, as that driver requires")
        limits = _limits(snapshot, driver)
        copied = {new: limits[old] for new, old in overlay.modelled_on.items() if old in limits}
        limits = limits | copied if copied else limits
        full = []
        for name, limit in limits.items():
            volumes = _attached_in(overlay, name)
            attached = volumes.get(driver, set())
            if not wanted <= attached and len(attached | wanted) > limit:
                full.append(name)
        yield TooManyVolumes(overlay.nodes.named(full), driver, limits)


def _volumes(pods: Iterable[Pod], snapshot: Snapshot) -> dict[str, set[Key]]:
    """The pods' claims, by the CSI driver that attaches them."""
    found: dict[str, set[Key]] = {}
    for pod in pods:
        for claim in claims_of(pod, snapshot) if pod.spec.volumes else ():
            if volume := volume_of(claim, snapshot):
                driver = volume.spec.csi.driver if volume.spec.csi else ""
            else:
                storage_class = snapshot.get(StorageClass, claim.class_name)
                driver = storage_class.provisioner if storage_class else ""
            if driver:
                found.setdefault(driver, set()).add(claim.key)
    return found


def _attached_in(overlay: SnapshotOverlay, node_name: str) -> Mapping[str, set[Key]]:
    if node_name not in overlay.attached:
        return _attached(overlay.snapshot, node_name)
    if (volumes := overlay.attached[node_name]) is None:
        volumes = _volumes(overlay.pods_on(node_name), overlay.snapshot)
        overlay.attached[node_name] = volumes
    return volumes


@memoized
def _attached(snapshot: Snapshot, node_name: str) -> dict[str, set[Key]]:
    return _volumes(snapshot.pods_on(node_name), snapshot)


@memoized
def _limits(snapshot: Snapshot, driver: str) -> dict[str, int]:
    return {
        node.name: installed.allocatable.count
        for node in snapshot.all(CsiNode)
        for installed in node.spec.drivers or ()
        if installed.name == driver and installed.allocatable.count is not None
    }


@memoized
def _may_be_missing(snapshot: Snapshot, driver: str) -> bool:
    found = snapshot.get(CsiDriverObject, driver)
    if not (found and found.spec.prevent_pod_scheduling_if_missing):
        return False
    having = (
        one.name
        for one in snapshot.all(CsiNode)
        if any(own.name == driver for own in one.spec.drivers or ())
    )
    return snapshot.nodes.named(having) != snapshot.nodes.all
