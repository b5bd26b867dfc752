"""A workload that is to be applied, with what its reader has learned about it."""

from dataclasses import dataclass
from typing import NamedTuple

from bot.diagnosis.issue import Workload
from bot.model.pods import Pod
from bot.model.workloads import Controller, HorizontalPodAutoscaler


class ScaledObject(HorizontalPodAutoscaler, frozen=True):
    """KEDA's autoscaler, which also scales a workload up from zero."""


class DryRun(NamedTuple):
    """The API server's answer to the creation of one of the workload's pods."""

    pod: Pod | None = None  # as it was admitted
    refusal: str = ""


@dataclass(frozen=True)
class Manifest:
    object: Pod | Controller  # For a custom kind, the built-in one that behaves most like it.
    custom: Workload | None = None  # that kind and its name
    part: str = ""  # which of its pod templates this is, if it has several
    dry_run: DryRun | None = None
    is_changed: bool | None = None  # whether the whole template differs from the live one

    @property
    def namespace(self) -> str:
        return self.object.namespace

    @property
    def owner(self) -> Workload:
        """The top owner of its pods in the cluster."""
        kind = "Pod" if isinstance(self.object, Pod) else self.object.kind
        return self.custom or Workload(kind, self.object.name)

    @property
    def workload(self) -> Workload:
        kind, name = self.owner
        return Workload(kind, f"{name}/{self.part}" if self.part else name)
