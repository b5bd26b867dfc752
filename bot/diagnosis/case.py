"""One workload under examination, and what may be found about it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from bot.diagnosis.issue import Cause, Fix, Hold, NodeReport, Root, Workload
from bot.diagnosis.owners import CONTROLLERS, controller_of, pods_by_workload
from bot.diagnosis.policy import Policy
from bot.diagnosis.text import Text, duration
from bot.fit import Scene
from bot.model import Snapshot
from bot.model.events import Event
from bot.model.memo import Memo
from bot.model.nodetable import NodeTable
from bot.model.pods import Pod
from bot.model.podspec import PodSpec
from bot.model.workloads import Controller


@dataclass(frozen=True)
class Case:
    snapshot: Snapshot
    now: datetime
    policy: Policy
    namespace: str
    lineage: tuple[Workload, ...]  # nearest owner first
    foreseen: bool = False  # its pods are imagined from a manifest, so no scheduler has seen them
    memo: Memo = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def workload(self) -> Workload:
        return self.lineage[-1]

    @cached_property
    def pods(self) -> list[Pod]:
        """All of the workload's, oldest first."""
        pods = pods_by_workload(self.snapshot, self.namespace).get(self.workload, ())
        return sorted(pods, key=lambda pod: (pod.created, pod.name))

    @cached_property
    def unscheduled(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.pending and not pod.node_name and not pod.deleted]

    @cached_property
    def placed(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.node_name and not pod.deleted]

    @cached_property
    def maker(self) -> Workload:
        """The highest owner that is one of Kubernetes' own, and so holds the pod's template."""
        built_in = [owner for owner in self.lineage if owner.kind in CONTROLLERS]
        return built_in[-1] if built_in else self.workload

    @cached_property
    def controller(self) -> Controller | None:
        return controller_of(self.snapshot, self.namespace, self.maker)

    @property
    def template(self) -> PodSpec | None:
        template = self.controller.template if self.controller else None
        return template.spec if template else None

    @property
    def is_ownerless(self) -> bool:
        return all(pod.owner is None for pod in self.pods)

    def scene_for(self, pod: Pod, nodes: NodeTable | None = None) -> Scene:
        scene = Scene(self.snapshot, self.policy.scheduler_labels, nodes)
        scene.hold_room_from(pod)
        return scene

    def events(self, pod: Pod) -> list[Event]:
        """Oldest first, without those of an earlier pod of the same name."""
        return [
            event
            for event in self.snapshot.events_about("Pod", pod.namespace, pod.name)
            if not (event.subject.uid and pod.uid) or event.subject.uid == pod.uid
        ]

    def age(self, since: datetime) -> str:
        return duration(self.now - since)


@dataclass(frozen=True)
class Finding:
    """Why some of a workload's pods are stuck."""

    cause: Cause
    text: Text
    advice: Iterable[Fix] = ()
    searched: Callable[[], Iterator[Fix]] | None = None  # in place of the advice, at more cost
    nearest_nodes: Callable[[int | None], list[NodeReport]] | None = None
    scheduler_said: Text = ()
    root: Root | None = None
    hold: Hold | None = None

    def fixes(self) -> Iterator[Fix]:
        return self.searched() if self.searched else iter(self.advice)
