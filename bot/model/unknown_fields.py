"""Every Kubernetes release adds fields to pods, and one that we do not know may block them."""

from collections.abc import Mapping
from typing import Any

from bot.model.podspec import Container, PodSpec

_WITHOUT_BEARING = {
    "automountServiceAccountToken",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "ephemeralContainers",
    "hostAliases",
    "hostIPC",
    "hostPID",
    "hostUsers",
    "hostname",
    "hostnameOverride",
    "os",
    "readinessGates",
    "serviceAccount",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "subdomain",
    "terminationGracePeriodSeconds",
}
_OF_CONTAINERS_WITHOUT_BEARING = {
    "args",
    "command",
    "livenessProbe",
    "readinessProbe",
    "resizePolicy",
    "stdin",
    "stdinOnce",
    "terminationMessagePath",
    "tty",
    "volumeDevices",
    "volumeMounts",
    "workingDir",
}
_KNOWN = _WITHOUT_BEARING.union(PodSpec.__struct_encode_fields__)
_KNOWN_OF_CONTAINERS = _OF_CONTAINERS_WITHOUT_BEARING.union(Container.__struct_encode_fields__)
GANG_FIELDS = {"schedulingGroup", "workloadRef"}


def unknown_fields(spec: Mapping[str, Any]) -> tuple[str, ...]:
    """Those of a pod's spec, as JSON, that are neither modelled nor listed as harmless."""
    found = {key for key, value in spec.items() if value is not None} - _KNOWN
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        found |= {
            key for key, value in container.items() if value is not None
        } - _KNOWN_OF_CONTAINERS
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:  # A node must declare this.
        found.add("hostUsers")
    return tuple(sorted(found))
