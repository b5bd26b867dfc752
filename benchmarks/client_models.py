"""The baseline: list every node and pod into the official client's models, and do no more."""

from kubernetes import client, config


def listed(list_page):
    page = list_page(limit=500)
    items = page.items
    while page.metadata._continue:
        page = list_page(limit=500, _continue=page.metadata._continue)
        items += page.items
    return items


if __name__ == "__main__":
    config.load_kube_config()
    api = client.CoreV1Api()
    print(len(listed(api.list_node) + listed(api.list_pod_for_all_namespaces)))
