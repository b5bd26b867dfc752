"""Pods that the real scheduler refuses."""

from tests.support.builders import pod


def get_stuck(cluster, *names, namespace="shop"):
    """Each is too big for any node, and has the scheduler's verdict when this returns."""
    cluster.create(*(pod(name, namespace, memory="64Gi") for name in names))
    _await_verdicts(cluster, names, namespace)


def get_stuck_apart(cluster, *names):
    """Each for a cause of its own, so that a digest gives it an entry of its own."""
    cluster.create(*(pod(name, nodeSelector={f"{name}-pool": "yes"}) for name in names))
    _await_verdicts(cluster, names, "shop")


def _await_verdicts(cluster, names, namespace):
    cluster.wait_for(
        lambda: all(
            cluster.get("Pod", name, namespace)["status"].get("conditions") for name in names
        )
    )
