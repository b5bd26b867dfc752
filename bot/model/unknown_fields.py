"""Every Kubernetes release adds fields to pods, and one that we do not know may block them."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_args

from msgspec import Struct, structs

from bot.model.podspec import (
    ClaimSource,
    Container,
    NodeAffinity,
    PodSpec,
    Port,
    Requirements,
    Volume,
)
from bot.model.start_settings import PresenceMarker

_WITHOUT_BEARING: dict[type, set[str]] = {
    PodSpec: {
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
        "imagePullSecrets",
        "os",
        "readinessGates",
        "securityContext",
        "serviceAccount",
        "setHostnameAsFQDN",
        "shareProcessNamespace",
        "subdomain",
        "terminationGracePeriodSeconds",
    },
    Container: {
        "args",
        "command",
        "env",
        "envFrom",
        "imagePullPolicy",
        "lifecycle",
        "livenessProbe",
        "readinessProbe",
        "resizePolicy",
        "securityContext",
        "startupProbe",
        "stdin",
        "stdinOnce",
        "terminationMessagePath",
        "terminationMessagePolicy",
        "tty",
        "volumeDevices",
        "volumeMounts",
        "workingDir",
    },
    ClaimSource: {"readOnly"},
    NodeAffinity: {"preferredDuringSchedulingIgnoredDuringExecution"},
    Port: {"name"},
    Requirements: {"claims"},
    Volume: {
        "azureDisk",
        "azureFile",
        "cephfs",
        "cinder",
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "fc",
        "flexVolume",
        "flocker",
        "gitRepo",
        "glusterfs",
        "hostPath",
        "image",
        "nfs",
        "photonPersistentDisk",
        "portworxVolume",
        "projected",
        "quobyte",
        "scaleIO",
        "secret",
        "storageos",
        "vsphereVolume",
    },
}
GANG_FIELDS = {"schedulingGroup", "workloadRef"}


def unknown_fields(spec: Mapping[str, Any]) -> tuple[str, ...]:
    """Those of a pod's spec, as JSON, that are neither modelled nor listed as harmless."""
    found = set(_unknown_in(spec, PodSpec))
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:  # A node must declare this.
        found.add("hostUsers")
    return tuple(sorted(found))


def _unknown_in(value: object, type_: type[Struct]) -> Iterator[str]:
    fields, harmless = _fields_of(type_), _WITHOUT_BEARING.get(type_, ())
    for item in value if isinstance(value, list) else [value]:
        for key, inner in item.items() if isinstance(item, dict) else ():
            if inner is None or key in harmless:
                continue
            if key not in fields:
                yield str(key)
            elif nested := fields[key]:
                yield from _unknown_in(inner, nested)


@cache
def _fields_of(type_: type[Struct]) -> dict[str, type[Struct] | None]:
    """By their names in JSON, each with the struct that it holds."""
    return {field.encode_name: _struct_in(field.type) for field in structs.fields(type_)}


def _struct_in(hint: Any) -> type[Struct] | None:
    if isinstance(hint, type) and issubclass(hint, Struct):
        return None if hint is PresenceMarker else hint
    return next(filter(None, map(_struct_in, get_args(hint))), None)
