"""Why a displaced pod finds no node, and how much room would prevent that."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from bot.diagnosis.autoscaling.demand import nodes_needed, replicas_per_node, room_on_new
from bot.diagnosis.autoscaling.node_pools import pool_fits
from bot.diagnosis.autoscaling.outlook import can_use_new_node, models_for
from bot.diagnosis.causes.blockers import explainer_for
from bot.diagnosis.causes.local_volumes import sole_host
from bot.diagnosis.causes.volumes import VolumeNodeConflict
from bot.diagnosis.phrases import requirements
from bot.diagnosis.pod_fit import NodeGroup, PodFit
from bot.diagnosis.preflight.node_choice import ChosenNodes
from bot.diagnosis.text import Text, counted, joined, listed, measure, node, say
from bot.fit.inter_pod_affinity import AntiAffinityConflict
from bot.fit.node_affinity import NAME_FIELD, alternatives
from bot.fit.volume_binding import VolumeAffinityUnmet
from bot.model import Snapshot
from bot.model.node_masks import Mask, union
from bot.model.nodes import HOSTNAME
from bot.model.podspec import PodSpec, requests_of
from bot.model.quantities import total


@dataclass(frozen=True)
class DisplacedFit(PodFit):
    """It is meant only for the nodes that stay."""

    chosen: ChosenNodes

    @cached_property
    def intended(self) -> Mask:
        return self._on_all.intended & ~self.chosen.mask

    @property
    def for_new_node(self) -> PodFit:
        """A node that goes by name can be replaced by its like, and one of a lost zone cannot."""
        return self if self.chosen.labels else self._on_all

    @cached_property
    def _on_all(self) -> PodFit:
        return PodFit(self.context, self.pod, self.overlay)


def only_there(pod_fit: DisplacedFit) -> Text:
    """Why none of the nodes that stay is meant for the pod."""
    for blocker in pod_fit.fit.blockers:
        if isinstance(blocker, VolumeAffinityUnmet):
            where = VolumeNodeConflict(blocker, NodeGroup(pod_fit, blocker.nodes)).location()
            return say("{}, and no such node that suits it stays.", where)
    staying = pod_fit.nodes.all & ~pod_fit.chosen.mask
    if not staying:
        return say("No node stays.")
    if rules := next(iter(alternatives(pod_fit.pod.spec)), ()):
        return say("It needs a node {}, and none that suits it stays.", requirements(rules))
    group = pod_fit.groups(staying)[0]
    predicates = [explainer_for(blocker, group).predicate() for blocker in group.blockers]
    return say("No node that is meant for it stays: {} {}.", group.subject, listed(predicates))


class MissingRoom:
    def __init__(self, snapshot: Snapshot, chosen: ChosenNodes) -> None:
        self._snapshot, self._chosen = snapshot, chosen
        self._by_model: dict[str, Counter[PodSpec]] = {}
        self._beyond_help = 0

    def may_be_made(self, pod_fit: DisplacedFit) -> bool:
        """Whether it is worth asking the autoscalers for a node."""
        return bool(self._models(pod_fit) or pool_fits(pod_fit)) and not _is_tied(pod_fit)

    def add(self, pod_fit: DisplacedFit, pods: int) -> None:
        nodes, spec = self._snapshot.nodes, replace(pod_fit.pod.spec, volumes=())
        models = self._models(pod_fit)
        model = (
            nodes.largest(models & nodes.named(self._by_model) or models, "memory")
            if models
            else None
        )
        if model and replicas_per_node(spec, room_on_new(self._snapshot, model)):
            self._by_model.setdefault(model.name, Counter())[spec] += pods
        else:
            self._beyond_help += pods

    def text(self) -> Text:
        stuck = sum(self._by_model.values(), Counter[PodSpec]())
        asked = total(
            {k: n * pods for k, n in requests_of(spec).items()} for spec, pods in stuck.items()
        )
        amounts = [measure(key, asked[key]) for key in sorted(asked) if key != "pods"]
        counts = [
            say("{} like {}", counted(self._count(name), "more node"), node(name))
            for name in self._by_model
        ]
        room = say("Room for {} would", listed(amounts or [counted(stuck.total(), "pod")], 4))
        what = say("place {} of them", stuck.total()) if self._beyond_help else "prevent it"
        beyond = say(
            "More nodes like those that stay would not help {}.", counted(self._beyond_help, "pod")
        )
        return joined(
            [
                say("{} {}: about {}.", room, what, listed(counts)) if stuck else (),
                beyond if self._beyond_help else (),
            ]
        )

    def _count(self, model_name: str) -> int:
        model = self._snapshot.nodes.get(model_name)
        assert model
        return nodes_needed(self._by_model[model_name], room_on_new(self._snapshot, model))

    def _models(self, pod_fit: DisplacedFit) -> Mask:
        """The nodes of which a new copy would take the pod."""
        if _is_tied(pod_fit) or not can_use_new_node(pod_fit):
            return 0
        taken = union(
            blocker.nodes
            for blocker in pod_fit.fit.blockers
            if isinstance(blocker, AntiAffinityConflict) and blocker.topology_key != HOSTNAME
        )
        return models_for(pod_fit.for_new_node) & ~taken


def _is_tied(pod_fit: PodFit) -> bool:
    """Whether the pod or its volume names its node, so that no new one would do."""
    on_disk = any(
        isinstance(blocker, VolumeAffinityUnmet) and sole_host(blocker.place)
        for blocker in pod_fit.fit.blockers
    )
    return on_disk or all(
        any(rule.key in {HOSTNAME, NAME_FIELD} and rule.operator == "In" for rule in rules)
        for rules in alternatives(pod_fit.pod.spec)
    )
