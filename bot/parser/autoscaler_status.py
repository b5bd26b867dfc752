"""The status that Cluster Autoscaler keeps in a ConfigMap: YAML from 1.30, and text before."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec

_TEXT_GROUP = re.compile(
    r"^[ \t]*Name: +(\S+)\s+Health: +(\w+) [^\n]*?cloudProviderTarget=([0-9]{1,9}) "
    r"\(minSize=[0-9]+, maxSize=([0-9]{1,9})\)[^\n]*\n"
    r"(?:[ \t]*Last[^\n]*\n){0,2}[ \t]*ScaleUp: +(\w+)",
    re.MULTILINE,
)
_WRITTEN = re.compile(
    r"\s*(?:time: ['\"]?|Cluster-autoscaler status at )([0-9-]{10} [0-9:.]{8,18}) ([+-][0-9]{4})"
)


class GroupStatus(NamedTuple):
    name: str
    health: str  # Healthy or Unhealthy
    size: int
    maximum: int
    scale_up: str  # InProgress, Backoff, Unhealthy or NoActivity
    error: str = ""  # behind a back-off; the text form has none


class _Part(msgspec.Struct, rename="camel", frozen=True):
    pass


class _Health(_Part, frozen=True):
    status: str = ""
    cloud_provider_target: int = 0
    max_size: int = 0


class _Backoff(_Part, frozen=True):
    error_code: str = ""
    error_message: str = ""


class _ScaleUp(_Part, frozen=True):
    status: str = ""
    backoff_info: _Backoff = _Backoff()


class _Group(_Part, frozen=True):
    name: str
    health: _Health = _Health()
    scale_up: _ScaleUp = _ScaleUp()


class _ClusterWide(_Part, frozen=True):
    health: _Health = _Health()


class _Status(_Part, frozen=True):
    node_groups: tuple[_Group, ...] | None = None
    cluster_wide: _ClusterWide = _ClusterWide()


@lru_cache(maxsize=8)
def parse_autoscaler_status(status: str) -> tuple[GroupStatus, ...]:
    """The node groups, or none for a status that cannot be read."""
    if status.lstrip().startswith("Cluster-autoscaler status"):
        return tuple(
            GroupStatus(_short(name), health, int(size), int(maximum), scale_up)
            for name, health, size, maximum, scale_up in _TEXT_GROUP.findall(status)
        )
    try:
        groups = msgspec.yaml.decode(status, type=_Status).node_groups or ()
    except msgspec.DecodeError:
        return ()
    return tuple(
        GroupStatus(
            _short(group.name),
            group.health.status,
            group.health.cloud_provider_target,
            group.health.max_size,
            group.scale_up.status,
            group.scale_up.backoff_info.error_message or group.scale_up.backoff_info.error_code,
        )
        for group in groups
    )


@lru_cache(maxsize=8)
def has_halted(status: str) -> bool:
    """While too many of the cluster's nodes are unready, it scales no group at all."""
    if status.lstrip().startswith("Cluster-autoscaler status"):
        return bool(re.search(r"Cluster-wide:\s+Health:\s+Unhealthy", status))
    try:
        return msgspec.yaml.decode(status, type=_Status).cluster_wide.health.status == "Unhealthy"
    except msgspec.DecodeError:
        return False


def read_status_time(status: str) -> datetime | None:
    """When it was written, which a running autoscaler does every few seconds."""
    written = _WRITTEN.match(status)
    try:
        return datetime.fromisoformat(written[1] + written[2]) if written else None
    except ValueError:
        return None


def _short(name: str) -> str:
    """On GCE a group is named by its URL."""
    return name.rpartition("/")[2]
