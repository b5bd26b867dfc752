from typing import Self

from msgspec import field
from msgspec.structs import replace

from bot.model.base import Object, Part
from bot.model.podspec import Requirements
from bot.model.quantities import Resources
from bot.model.selectors import LabelSelector, NodeSelector
from bot.model.sharing import shared, sharing

_COMMON_METADATA = ("namespace", "annotations")
_COMMON_SPEC = ("access_modes", "storage_class_name", "volume_mode")


class ClaimSpec(Part, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: Requirements = Requirements()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class Phase(Part, frozen=True):
    phase: str = ""


class Claim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.beta_class or self.spec.storage_class_name or ""

    @property
    def bound(self) -> bool:
        completed = self.metadata.annotations.bind_completed or self.status.phase == "Bound"
        return bool(self.spec.volume_name and completed)

    def slim(self) -> Self:
        metadata = sharing(self.metadata, *_COMMON_METADATA)
        spec = sharing(self.spec, *_COMMON_SPEC, "resources")
        return replace(self, metadata=metadata, spec=spec, status=shared(self.status))


class Reference(Part, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class CsiSource(Part, frozen=True):
    driver: str


class VolumeSpec(Part, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: Resources = field(default_factory=Resources)
    claim_ref: Reference | None = None
    csi: CsiSource | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"


class PersistentVolume(Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: Phase = Phase()

    def slim(self) -> Self:
        metadata = sharing(self.metadata, *_COMMON_METADATA)
        spec = sharing(self.spec, *_COMMON_SPEC, "csi", "node_affinity")
        return replace(self, metadata=metadata, spec=spec, status=shared(self.status))


class TopologyRequirement(Part, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class Topology(Part, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[Topology, ...] = ()

    @property
    def waits_for_pod(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in {"", "kubernetes.io/no-provisioner"}

    @property
    def is_default(self) -> bool:
        return str(self.metadata.annotations.default_class).lower() == "true"


class AttachLimit(Part, frozen=True):
    count: int | None = None


class CsiDriver(Part, frozen=True):
    name: str
    allocatable: AttachLimit = AttachLimit()


class CsiNodeSpec(Part, frozen=True):
    drivers: tuple[CsiDriver, ...] | None = None


class CsiNode(Object, frozen=True):
    spec: CsiNodeSpec = CsiNodeSpec()
