"""Carries out a fix as its reader would."""

import re

from bot.diagnosis import Policy
from bot.diagnosis.blockers.group import Survey
from bot.diagnosis.case import Case
from bot.diagnosis.fixes.commands import Commands
from bot.diagnosis.fixes.search import working_changes
from bot.diagnosis.owners import lineage
from bot.diagnosis.text import plain
from tests.support.builders import HOSTNAME, manifest

_NEW_NODES = re.compile(r"add (\d+) nodes? like ([\w-]+)")


def carry_out(cluster, fix, snapshot, issue):
    summary = plain(fix.summary)
    wanted = _NEW_NODES.search(summary)
    only_nodes = wanted and summary.endswith(f"you {wanted[0]}.")
    for line in fix.commands or (() if only_nodes else _other_half(summary, snapshot, issue)):
        cluster.shell(plain(line))
    if wanted:
        for number in range(int(wanted[1])):
            _copy_node(cluster, wanted[2], f"new-{number}")


def _other_half(summary, snapshot, issue):
    """A fix that needs new nodes shows no commands, so we make those of its other changes."""
    pods = {pod.name: pod for pod in snapshot.pods_in(issue.namespace)}
    pod = pods[issue.pods[0].name]
    case = Case(snapshot, issue.since, Policy(), issue.namespace, lineage(snapshot, pod))
    oldest = case.unscheduled[0]
    changes = next(
        changes
        for changes in working_changes(Survey(case, oldest, case.scene_for(oldest)))
        if all(plain(change.phrase) in summary for change in changes)
    )
    commands = Commands(case, changes)
    return [*commands.for_nodes(), *commands.for_workload()]


def _copy_node(cluster, model, name):
    if drivers := cluster.get("CSINode", model):
        cluster.create(manifest("CSINode", name, spec=drivers["spec"]))
    node = cluster.get("Node", model)
    labels = node["metadata"]["labels"] | {HOSTNAME: name}
    cluster.create(manifest("Node", name, labels=labels, spec=node["spec"], status=node["status"]))
