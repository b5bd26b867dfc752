from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from bot.diagnosis.blockers.reading import Reading
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.issue import Cause, FixKind
from bot.diagnosis.phrases import pod_names
from bot.diagnosis.text import Text, name, say
from bot.fit.node_ports import PortTaken
from bot.model.podspec import Container, PodSpec


class PortHeld(Reading[PortTaken]):
    cause = Cause.HOST_PORT
    yields_to_new_node = True

    def predicate(self) -> Text:
        holders = [self.blocker.holders[each.name] for each in self.group.members]
        return say(
            "already {} host port {} taken by {}",
            self.group.agree("has", "have"),
            name(str(self.blocker.port.host_port)),
            pod_names(holders, self.pod.namespace),
        )

    def remedies(self) -> Iterator[Remedy]:
        spec, number = self.pod.spec, self.blocker.port.host_port
        # A patch finds a port by its containerPort, so it cannot tell two such apart.
        unambiguous = all(
            len({port.container_port for port in each.ports}) == len(each.ports)
            for each in spec.all_containers
        )
        if unambiguous and not spec.host_network:
            change = Change(
                say("drop host port {}", name(str(number))),
                say("Clients that use the node's address then need a Service in its place."),
                edit=partial(_without_host_port, number),
            )
            yield Remedy.single(FixKind.RELAX_RULE, Rank.LOOSEN, f"port {number}", change)


def _without_host_port(number: int, spec: PodSpec) -> PodSpec:
    def freed(container: Container) -> Container:
        ports = (
            replace(port, host_port=0) if port.host_port == number else port
            for port in container.ports
        )
        return replace(container, ports=tuple(ports))

    return spec.with_containers(freed)
