"""Pods on a node that has been lost."""

from typing import NamedTuple

from bot.diagnosis.blockers.node_trouble import look_into, loss_of, lost_nodes, trouble_of
from bot.diagnosis.case import Case, Finding
from bot.diagnosis.issue import Cause, Fix, FixKind, Owner, Root
from bot.diagnosis.phrases import advice, command, pod_name
from bot.diagnosis.text import Text, name, node, say
from bot.model import Snapshot
from bot.model.masks import Mask
from bot.model.nodes import UNREACHABLE, Node
from bot.model.pods import Pod


class Loss(NamedTuple):
    host: Node
    taint_key: str


class Eviction(NamedTuple):
    node: str
    text: Text
    advice: Fix
    root: Root


def loss_under(snapshot: Snapshot, pod: Pod) -> Loss | None:
    host = snapshot.nodes.get(pod.node_name)
    key = host and loss_of(host)
    return Loss(host, key) if host and key else None


def eviction(case: Case, meant: Mask) -> Eviction | None:
    """Ties a stuck replacement to the lost node that evicted the pod before it."""
    newest = case.unscheduled[-1].created
    for pod in case.pods:
        predecessor = pod.deleted and pod.created <= newest
        if (
            predecessor
            and case.snapshot.nodes.bit(pod.node_name) & meant
            and (loss := loss_under(case.snapshot, pod))
        ):
            text = say(
                "{} is {}, so {} was evicted, and its replacement has nowhere to go.",
                node(pod.node_name),
                trouble_of(case, *loss),
                pod_name(pod, case.namespace),
            )
            mend = look_into(case.snapshot, pod.node_name, loss.taint_key)
            return Eviction(pod.node_name, text, mend, lost_nodes(case.snapshot))
    return None


def is_irreplaceable(case: Case, pod: Pod) -> bool:
    """Whether a pod that cannot finish terminating keeps its successor from being made."""
    loss = loss_under(case.snapshot, pod)
    if not loss or not pod.deadline or not pod.owner:
        return False
    if loss.taint_key != UNREACHABLE and case.now < pod.deadline:
        return False  # a kubelet that still answers may yet finish the job
    controller, kind = case.controller, case.maker.kind
    if controller is None:
        return kind == "StatefulSet" and kind not in case.snapshot.known
    if kind == "StatefulSet":
        ordinal = pod.name.rpartition("-")[2]
        return not ordinal.isdecimal() or int(ordinal) < controller.desired
    waits_for_the_end = kind == "Job" or controller.spec.strategy.type == "Recreate"
    return waits_for_the_end and len(case.placed + case.unscheduled) < controller.desired


def stuck_terminating(case: Case, pod: Pod, loss: Loss) -> Finding:
    host = node(pod.node_name)
    text = say(
        "{} is stuck Terminating on {}, which is {}. The {} will not replace it until the node "
        "confirms that it has stopped.",
        pod_name(pod, case.namespace),
        host,
        trouble_of(case, *loss),
        case.maker.kind,
    )
    fixes = [look_into(case.snapshot, pod.node_name, loss.taint_key)]
    if FixKind.FORCE_DELETE not in case.policy.disabled_fixes:
        words = ("-n", case.namespace, "delete", "pod", pod.name, "--force", "--grace-period=0")
        fixes.append(
            advice(
                say("Force the deletion, which is safe only once {} is known to be off.", host),
                Owner.ADMIN,
                command(case.snapshot, "kubectl", *words),
                risk=say("If the node is only cut off, two copies run and can corrupt their data."),
            )
        )
    return Finding(Cause.NODE_TROUBLE, text, fixes, root=lost_nodes(case.snapshot))


def bound_to_dead_node(case: Case, pod: Pod) -> Finding | None:
    snapshot, host = case.snapshot, node(pod.node_name)
    by_name = bool(case.template and case.template.node_name) or not pod.status.conditions
    bound = say("The pod is bound {}to {}", "by name " if by_name else "", host)
    unpin = say("Take {} out of the pod, so that the scheduler picks a node.", name("nodeName"))
    fixes = [advice(unpin, Owner.TEAM)] if by_name else []
    if loss := loss_under(snapshot, pod):
        text = say("{}, which is {}, so nothing starts it.", bound, trouble_of(case, *loss))
        fixes.append(look_into(snapshot, pod.node_name, loss.taint_key))
        return Finding(Cause.NODE_TROUBLE, text, fixes, root=lost_nodes(snapshot))
    if "Node" in snapshot.known and not snapshot.nodes.get(pod.node_name):
        return Finding(Cause.NODE_TROUBLE, say("{}, which does not exist.", bound), fixes)
    return None
