"""The demo's cluster: a recording, moved in time so that it ends now."""

import json
import re
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from bot.app import demo_data
from bot.cluster.files import read_files
from bot.cluster.live import Health
from bot.model import KINDS, Snapshot, Store
from bot.model.nodes import HOSTNAME

_RECORDING = files("bot.demo") / "cluster.json"
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


class RecordedCluster:
    def __init__(self) -> None:
        recorded, now = read_files([str(_RECORDING)]), datetime.now(UTC)
        shift = now - (recorded.taken_at or now)
        text = _TIMESTAMP.sub(
            lambda moment: (datetime.fromisoformat(moment[0]) + shift).isoformat(),
            _RECORDING.read_text("utf-8"),
        )
        self._objects: list[dict[str, Any]] = json.loads(text)["items"]
        pods = self._all("Pod")
        like = next(pod for pod in pods if pod["metadata"]["name"].startswith("thumbnails"))
        self._objects += demo_data.backlog(like, now)
        self._known = recorded.known
        self._take_snapshot()

    def snapshot(self) -> Snapshot:
        return self._snapshot

    def health(self) -> Health:
        return Health(True, datetime.now(UTC), stale=False, forbidden=frozenset(), error=None)

    def add_node_for(self, workload: str) -> None:
        """Adds a node like those that the workload runs on, and starts its pending pods there."""
        prefix = f"{workload}-"
        pods = [pod for pod in self._all("Pod") if pod["metadata"]["name"].startswith(prefix)]
        hosts = {pod["spec"].get("nodeName") for pod in pods}
        model = next(node for node in self._all("Node") if node["metadata"]["name"] in hosts)
        name = "node-new"
        labels = model["metadata"]["labels"] | {HOSTNAME: name}
        self._objects.append(model | {"metadata": {"name": name, "labels": labels}})
        for pod in pods:
            if not pod["spec"].get("nodeName"):
                pod["spec"]["nodeName"] = name
                pod["status"] = {"phase": "Running"}
        self._take_snapshot()

    def _all(self, kind: str) -> list[dict[str, Any]]:
        return [manifest for manifest in self._objects if manifest["kind"] == kind]

    def _take_snapshot(self) -> None:
        objects = (KINDS[kind].convert(item) for kind in self._known for item in self._all(kind))
        self._snapshot = Store(objects).snapshot(self._known)
