"""Finds the workloads, and the objects that their pods need, which the API server would refuse."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple, cast

from msgspec import to_builtins
from msgspec.structs import replace

from bot.check.forecast import Forecast, Outlook
from bot.cli.check.custom_kinds import Document, group_of
from bot.cli.check.manifests import Manifests, to_object
from bot.cli.check.object_quotas import ObjectQuotas
from bot.diagnosis.issue import Workload
from bot.diagnosis.text import Text, name, say
from bot.model import KINDS, KubeObject, Snapshot
from bot.model.storage import Claim
from bot.model.workloads import Controller, StatefulSet

if TYPE_CHECKING:
    from bot.cluster.connection import Connection

_AT_ONCE = 8
_LONGEST = 300  # of a refusal, which may quote a whole field
_CLAIM, _ACCOUNT = "PersistentVolumeClaim", "ServiceAccount"
# The fields of a pod that name another object: by their key, or by their parent's and their own.
_REFERENCES = {
    "claimName": _CLAIM,
    "serviceAccountName": _ACCOUNT,
    "serviceAccount": _ACCOUNT,
    "secretName": "Secret",
    "storageClassName": "StorageClass",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
    "resourceClaimName": "ResourceClaim",
    "resourceClaimTemplateName": "ResourceClaimTemplate",
    **{f"configMap{suffix}.name": "ConfigMap" for suffix in ("", "Ref", "KeyRef")},
    **{f"secret{suffix}.name": "Secret" for suffix in ("", "Ref", "KeyRef")},
    "imagePullSecrets.name": "Secret",
}
# The group and plural of each kind that is tried. Bare pods have a dry run of their own.
_TRIED = {_ACCOUNT: ("", "serviceaccounts"), "Secret": ("", "secrets")} | {
    kind.name: (kind.group, kind.plural)
    for kind in KINDS.values()
    if issubclass(kind.document, Controller)
    or kind.name in {*_REFERENCES.values(), "PersistentVolume", "Namespace"}
}


class ObjectName(NamedTuple):
    namespace: str  # or "" for a kind that has none
    kind: str
    name: str


Refusals = dict[ObjectName, Text]  # Each text says what is wrong with the object.


def with_refusals(
    forecasts: list[Forecast],
    given: Manifests,
    live: Snapshot,
    connection: "Connection | None",
    note: Callable[[str], None],
) -> list[Forecast]:
    """Fails each workload that needs a refused object. Any other such object gets its own line.

    Without a connection, only quotas are counted.
    """
    by_name = {(one.namespace, one.workload): one for one in forecasts}
    claims = [made for made in given.objects if isinstance(made, Claim)]
    needs: dict[tuple[str, Workload], list[ObjectName]] = {}
    for manifest, template in given.workloads:
        key = namespace, _ = manifest.namespace, manifest.workload
        own = [*_new_members_claims(manifest.object, by_name[key].pods, live)]
        own += _ephemeral_claims(
            manifest.object, template.get("spec") or {}, by_name[key].pods, live
        )
        claims += own
        needs[key] = [
            ObjectName(namespace, *manifest.owner),
            ObjectName("", "Namespace", namespace),
            *_references(template.get("spec"), namespace),
            *(ObjectName(namespace, _CLAIM, claim.name) for claim in own),
        ]
    needed = {one for some in needs.values() for one in some}
    documents = _tried_documents(given)
    new, refused = _dry_runs(documents, live, connection, note) if connection else (set(), {})
    new |= {one for one in documents if _is_absent(one, live)}
    refused = _over_quota([one for one in documents if one in new], claims, given, live) | refused

    def failed(key: tuple[str, Workload], pods: int, cause: ObjectName) -> Forecast:
        text = say("The {} {} {}.", cause.kind, name(cause.name), refused[cause])
        return Forecast(*key, pods, Outlook.STUCK, text)

    found = []
    for forecast in forecasts:
        key = forecast.namespace, forecast.workload
        cause = next((one for one in needs.get(key, ()) if one in refused), None)
        # A forecast that is stuck already has a fix, and often the same cause.
        is_news = cause and forecast.outlook is not Outlook.STUCK
        found.append(failed(key, forecast.pods, cause) if cause and is_news else forecast)
    unneeded = (one for one in refused if one not in needed)
    return found + [failed((one.namespace, Workload(*one[1:])), 0, one) for one in unneeded]


def _tried_documents(given: Manifests) -> dict[ObjectName, Document]:
    return {
        _named(document["kind"], str(metadata["name"]), str(metadata["namespace"])): document
        for document in given.documents
        if document["kind"] in _TRIED
        and _TRIED[document["kind"]][0] == group_of(document)
        and (metadata := document["metadata"])["name"]
    }


def _dry_runs(
    documents: dict[ObjectName, Document],
    live: Snapshot,
    connection: "Connection",
    note: Callable[[str], None],
) -> tuple[set[ObjectName], Refusals]:
    """The objects that the server calls new, and those that it refuses."""
    from bot.cluster.dry_run import Answer, dry_run

    def send(one: ObjectName) -> Answer:
        document = to_builtins(documents[one])
        metadata = document["metadata"] | {"namespace": one.namespace, "name": one.name}
        if metadata.get("generateName") == one.name:
            metadata["name"] = f"{one.name[:50]}xxxxx"
        return dry_run(connection, document | {"metadata": metadata}, _TRIED[one.kind][1])

    def may_create(place: tuple[str, str]) -> bool:
        group, plural = _TRIED[place[0]]
        return connection.allowed("create", group, plural, place[1])

    places = sorted({(one.kind, one.namespace) for one in documents})
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        rights = pool.map(may_create, places)
        forbidden = {place for place, right in zip(places, rights, strict=True) if not right}
        sent = [one for one in documents if (one.kind, one.namespace) not in forbidden]
        answers = dict(zip(sent, pool.map(send, sent), strict=True))
    if kinds := sorted({kind for kind, _ in forbidden}):
        note(f"No server-side dry run for what you may not create: {', '.join(kinds)}.")
    # The manifests may raise a quota, so those that can be read are counted here.
    is_counted = "ResourceQuota" in live.known
    return {one for one, answer in answers.items() if answer.is_new}, {
        one: say("would be refused: {}", " ".join(answer.refusal.split())[:_LONGEST].rstrip("."))
        for one, answer in answers.items()
        if answer.refusal and not (answer.is_new and is_counted)
    }


def _over_quota(
    new: list[ObjectName], claims: list[Claim], given: Manifests, live: Snapshot
) -> Refusals:
    quotas = ObjectQuotas(live, given.objects)
    reasons = {
        one: quotas.charge_object(one.namespace, *_TRIED[one.kind])
        for one in new
        if one.kind != _CLAIM
    }
    for claim in claims:
        if (one := ObjectName(claim.namespace, _CLAIM, claim.name)) not in reasons:
            reasons[one] = quotas.charge_claim(claim)
    return {one: say("would be refused: {}", why) for one, why in reasons.items() if why}


def _is_absent(one: ObjectName, live: Snapshot) -> bool:
    """Whether the snapshot shows that a workload is new."""
    # A dump holds no object of a kind that the cluster had none of.
    if one.kind not in (KINDS if live.taken_at else live.known):
        return False
    type_ = KINDS[one.kind].document
    return issubclass(type_, Controller) and not live.get(type_, one.name, one.namespace)


def _new_members_claims(made: KubeObject, replicas: int, live: Snapshot) -> Iterator[Claim]:
    for template in made.spec.volume_claim_templates if isinstance(made, StatefulSet) else ():
        for ordinal in range(replicas):
            claim_name = f"{template.name}-{made.name}-{ordinal}"
            if not live.get(Claim, claim_name, made.namespace):
                metadata = replace(template.metadata, name=claim_name, namespace=made.namespace)
                yield replace(template, metadata=metadata)


def _ephemeral_claims(
    made: KubeObject, spec: Document, replicas: int, live: Snapshot
) -> Iterator[Claim]:
    """One for each pod beyond those that have theirs, under a name that stands for the pod's."""
    for volume in spec.get("volumes") or ():
        if template := (volume.get("ephemeral") or {}).get("volumeClaimTemplate"):
            pattern = f"{made.name}-*{volume.get('name')}"
            held = sum(fnmatchcase(one.name, pattern) for one in live.all(Claim, made.namespace))
            for number in range(held, replicas):
                metadata = {"name": pattern.replace("*", f"{number}-"), "namespace": made.namespace}
                document = {"kind": _CLAIM, "metadata": metadata, "spec": template.get("spec")}
                yield cast(Claim, to_object(document, _CLAIM))


def _references(value: object, namespace: str, parent: str = "") -> Iterator[ObjectName]:
    if isinstance(value, list):
        for item in value:
            yield from _references(item, namespace, parent)
    elif isinstance(value, dict):
        for key, item in value.items():
            if kind := isinstance(item, str) and (
                _REFERENCES.get(key) or _REFERENCES.get(f"{parent}.{key}")
            ):
                yield _named(kind, item, namespace)
            yield from _references(item, namespace, key)


def _named(kind: str, own_name: str, namespace: str) -> ObjectName:
    is_namespaced = kind not in KINDS or KINDS[kind].namespaced
    return ObjectName(namespace if is_namespaced else "", kind, own_name)
