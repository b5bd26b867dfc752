"""A fake kubelet for all nodes: on Ready nodes, bound pods start and deleted ones go away."""

import json
import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime

from urllib3.exceptions import HTTPError

# A pod with this annotation is left alone, so that a test can set its status.
KUBELET_IGNORES = "test.pending-bot/hands-off"

log = logging.getLogger(__name__)


class Kubelet:
    def __init__(self, control_plane):
        self._api = control_plane
        self._waiting = {}
        self._paused = False
        self._acting = threading.Lock()
        self._stopped = threading.Event()

    def __enter__(self):
        for step in (self._watch, self._act):
            threading.Thread(target=self._repeat, args=[step], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()

    def pause(self):
        with self._acting:
            self._paused = True

    def resume(self):
        self._paused = False

    def _repeat(self, step):
        while not self._stopped.wait(0.05):
            try:
                with suppress(HTTPError):  # Tests stop the API server.
                    step()
            except Exception:
                log.exception("The stand-in kubelet failed, and will try again")

    def _watch(self):
        bound = {"watch": "true", "fieldSelector": "spec.nodeName!="}
        response = self._api.open("GET", "/api/v1/pods", fields=bound, preload_content=False)
        self._waiting.clear()  # A watch begins with every pod that there is.
        for event in map(json.loads, response if response.status == 200 else ()):
            if event["type"] == "ERROR":
                break
            pod = event["object"]
            if event["type"] != "DELETED" and _needs_a_kubelet(pod):
                self._waiting[pod["metadata"]["uid"]] = pod
            else:
                self._waiting.pop(pod["metadata"]["uid"], None)
        response.close()

    def _act(self):
        for pod in self._waiting.copy().values():
            with self._acting:
                if not self._paused and self.is_ready(pod["spec"]["nodeName"]):
                    self._advance(pod)

    def is_ready(self, node_name):
        node = self._api.get("Node", node_name)
        conditions = node["status"].get("conditions", ()) if node else ()
        return any(
            (condition["type"], condition["status"]) == ("Ready", "True")
            for condition in conditions
        )

    def _advance(self, pod):
        metadata = pod["metadata"]
        path = self._api.path("Pod", metadata["name"], metadata["namespace"])
        # A pod that has changed since we saw it gives a conflict, and the watch brings it again.
        unchanged = {"resourceVersion": metadata["resourceVersion"]}
        if "deletionTimestamp" in metadata:
            options = {"gracePeriodSeconds": 0, "preconditions": unchanged}
            self._api.request("DELETE", path, options, tolerate={404, 409})
        else:
            patch = {"metadata": unchanged, "status": _running()}
            self._api.request("PATCH", f"{path}/status", patch, tolerate={404, 409})


def _needs_a_kubelet(pod):
    metadata = pod["metadata"]
    if KUBELET_IGNORES in metadata.get("annotations", {}):
        return False
    if "deletionTimestamp" in metadata:
        return metadata.get("deletionGracePeriodSeconds") != 0
    return pod["status"]["phase"] == "Pending"


def _running():
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    conditions = [
        {"type": type_, "status": "True", "lastTransitionTime": now}
        for type_ in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    ]
    return {"phase": "Running", "startTime": now, "conditions": conditions}
