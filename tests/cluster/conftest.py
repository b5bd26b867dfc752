import pytest

from bot.cluster.connection import connect
from tests.support.proxy import Proxy


@pytest.fixture
def connect_with(monkeypatch):
    def connecting(kubeconfig, context=None):
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        return connect(context)

    return connecting


@pytest.fixture
def admin(cluster, connect_with):
    return connect_with(cluster.kubeconfig)


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.port) as started:
        yield started


@pytest.fixture
def proxied(cluster, proxy, connect_with):
    return connect_with(cluster.write_kubeconfig(server=f"https://127.0.0.1:{proxy.port}"))


@pytest.fixture
def reader(cluster, connect_with):
    """A service account of the namespace shop, which may do only what it is granted."""
    return connect_with(cluster.kubeconfig_for("shop", "reader"))


@pytest.fixture
def grant(cluster, reader):
    """Lets the reader list and watch resources, and returns the name of the binding."""

    def granting(*resources, namespace=None):
        kind = "Role" if namespace else "ClusterRole"
        name = "read-" + "-".join(resources)
        common = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "metadata": {"name": name, "namespace": namespace},
        }
        rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch"]}
        binding = {
            "roleRef": {"kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "shop", "name": "reader"}],
        }
        cluster.create(
            {**common, "kind": kind, "rules": [rule]},
            {**common, "kind": f"{kind}Binding", **binding},
        )
        cluster.wait_for(lambda: reader.allowed("list", "", resources[0], namespace))
        return name

    return granting
