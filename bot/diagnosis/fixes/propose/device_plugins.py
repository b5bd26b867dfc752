"""Fixes that get a device plugin running on a node."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.device_plugins import AbsentPlugin
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.patch import nested, patch_between
from bot.diagnosis.fixes.propose.taints import toleration_for
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.phrases import requirements
from bot.diagnosis.shell import kubectl, patch_json
from bot.diagnosis.text import listed, node, resource, say, taint
from bot.fit.node_affinity import alternatives


def start_plugin(context: WorkloadContext, absent: AbsentPlugin) -> Iterator[Advice]:
    snapshot, host, plugin = context.snapshot, node(absent.host.name), absent.daemon_set
    if plugin is None or plugin.template is None:
        summary = say(
            "Install the device plugin for {}, or get it running on {}.",
            resource(absent.resource),
            host,
        )
        yield advice(FixKind.INVESTIGATE, summary, FixOwner.ADMIN)
        return
    shown, there = (
        absent.plugin_name(context.namespace),
        partial(kubectl, snapshot, "-n", plugin.namespace),
    )
    if absent.pod:
        summary = say("Read the log of {} on {}: it often lacks its driver.", shown, host)
        yield advice(FixKind.INVESTIGATE, summary, FixOwner.ADMIN, there("logs", absent.pod.name))
    elif absent.taints:
        spec = plugin.template.spec
        tolerations = (*spec.tolerations, *map(toleration_for, absent.taints))
        patch = patch_between(spec, replace(spec, tolerations=tolerations))
        yield advice(
            FixKind.TOLERATE,
            say(
                "Let {} tolerate {}.",
                shown,
                listed([taint(found.label) for found in absent.taints]),
            ),
            FixOwner.ADMIN,
            there(
                "patch",
                "daemonset",
                plugin.name,
                "-p",
                patch_json(nested(patch, "spec", "template", "spec")),
            ),
            risk=say("The plugin restarts on its other nodes. Make the change in its source too."),
        )
    else:
        rules = next(iter(alternatives(plugin.template.spec)), ())
        wanted = say(", which needs a node {},", requirements(rules)) if rules else ()
        summary = say("Get {}{} onto {}.", shown, wanted, host)
        yield advice(
            FixKind.INVESTIGATE,
            summary,
            FixOwner.ADMIN,
            there("describe", "daemonset", plugin.name),
        )
