"""Serves a generated cluster as an API server would: discovery, pages, watches, and 410 Gone."""

import re
import time
from contextlib import suppress
from itertools import chain
from queue import Empty, SimpleQueue
from urllib.parse import parse_qsl, urlsplit

from msgspec.json import encode

from benchmarks import manifests
from bot.cluster.discovery import api_root
from bot.model import KINDS
from tests.support import builders

_SERVED = [kind for kind in KINDS.values() if kind.built_in]
_COLLECTION = re.compile(r"(/api/v1|/apis/[^/]+/[^/]+)(?:/namespaces/[^/]+)?/([^/]+)")
_GONE = b'{"type":"ERROR","object":{"code":410,"message":"too old resource version"}}\n'


class Replay:
    """For one client. Pods are spelled out only as they are sent, since all would take 1 GB."""

    def __init__(self, cluster, served=_SERVED, more=()):
        self._nodes = cluster.size.nodes
        self._objects = {kind: [] for kind in KINDS}
        events = map(self._event, cluster.pending)
        stateful = (replica for replica in cluster.running if replica.is_stateful)
        storage = (
            stored
            for replica in stateful
            for stored in manifests.storage_of(replica.name, replica.namespace)
        )
        for resource in chain(
            cluster.namespaces,
            cluster.nodes,
            cluster.controllers,
            cluster.budgets,
            events,
            storage,
            more,
        ):
            self._objects[resource["kind"]].append(encode(manifests.as_stored(resource)))
        self._templates = {}
        self._pods = {replica.name: (replica, "Running") for replica in cluster.running}
        self._pods |= {replica.name: (replica, "Pending") for replica in cluster.pending}
        for staged in self._pods.values():
            self._template(*staged)
        self._listed_pods = []
        self._served = {(api_root(kind.api_version), kind.plural): kind for kind in served}
        self._changes = {kind.name: SimpleQueue() for kind in served if kind.watchable}
        # An earlier commit reads fewer optional kinds, so those count once they are asked for.
        self._unread = {kind.name for kind in served if not kind.optional}
        self._watched = set()

    @property
    def is_read(self):
        """Whether the client has listed every kind, and gone on to watch it."""
        return not self._unread

    def change(self, type_, replica, stage):
        """The stage is Pending, Running or Terminating."""
        if type_ == "DELETED":
            del self._pods[replica.name]
        else:
            self._pods[replica.name] = replica, stage
        self.send("Pod", type_, self._pod(replica, stage))

    def send(self, kind, type_, json):
        """To the watch alone: a later list does not show it."""
        self._changes[kind].put(b'{"type":"%b","object":%b}\n' % (type_.encode(), json))

    def expire_watches(self):
        self._unread = set(self._watched)
        for changes in self._changes.values():
            changes.put(_GONE)

    def answer(self, _method, url, _body):
        parts = urlsplit(url)
        collection = _COLLECTION.fullmatch(parts.path)
        if not collection:
            return 200, [encode(self._discovery(parts.path))]
        kind, query = self._served[collection.groups()].name, dict(parse_qsl(parts.query))
        if "watch" in query:
            return 200, self._watch(kind, int(query["timeoutSeconds"]))
        return 200, [self._page(kind, int(query.get("continue", 0)), int(query["limit"]))]

    def _discovery(self, path):
        if path != "/apis":
            return {"resources": [{"name": name} for root, name in self._served if root == path]}
        versions = {kind.api_version for kind in self._served.values() if kind.group}
        return {"groups": [{"versions": [{"groupVersion": version}]} for version in versions]}

    def _page(self, kind, start, limit):
        if kind in self._changes:
            self._unread.add(kind)
        if kind == "Pod" and not start:
            self._listed_pods = sorted(self._pods.values(), key=lambda staged: _key(staged[0]))
        listed = self._listed_pods if kind == "Pod" else self._objects[kind]
        end = start + limit
        items = listed[start:end]
        metadata = {"resourceVersion": "1", "continue": str(end) if end < len(listed) else ""}
        body = b",".join((self._pod(*item) for item in items) if kind == "Pod" else items)
        return b'{"metadata":%b,"items":[%b]}' % (encode(metadata), body)

    def _watch(self, kind, seconds):
        self._unread.discard(kind)
        self._watched.add(kind)
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while (left := deadline - time.monotonic()) > 0:
                yield (change := self._changes[kind].get(timeout=left))
                if change is _GONE:
                    return

    def _pod(self, replica, stage):
        suffix = replica.name.rpartition("-")[2]
        blanks = {b"suffix": suffix.encode(), b"node": replica.node.encode()}
        return self._template(replica, stage) % blanks

    def _template(self, replica, stage):
        owner = replica.owner["metadata"]["name"]
        key = owner, stage, replica.verdict
        if key not in self._templates:
            made = manifests.pod(replica.owner, f"{owner}-%(suffix)b", "%(node)b")
            made["metadata"]["uid"] = manifests.uid(owner)[:-5] + "%(suffix)b"
            if replica.owner["kind"] == "DaemonSet":
                made = manifests.pinned(made)
            elif replica.is_stateful:
                made = manifests.stateful(made)
            if replica.verdict:
                made = builders.refused(made, self._verdict(replica), manifests.BORN)
            elif stage != "Pending":
                made["status"] = manifests.running_status(made)
            if stage == "Terminating":
                made["metadata"]["deletionTimestamp"] = manifests.BORN
            self._templates[key] = encode(manifests.as_stored(made))
        return self._templates[key]

    def _verdict(self, replica):
        none = f"0/{self._nodes} nodes are available: {self._nodes}"
        hopeless = "Preemption is not helpful for scheduling"
        return f"{none} {replica.verdict}. preemption: {none} {hopeless}."

    def _event(self, replica):
        pod = builders.manifest("Pod", replica.name, replica.namespace)
        return builders.event(pod, "FailedScheduling", self._verdict(replica), manifests.BORN)


def _key(replica):
    return replica.namespace, replica.name
