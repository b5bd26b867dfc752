"""Asks the API server whether it would create an object. Admission runs, and nothing is stored."""

from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from bot.cluster.connection import Connection
from bot.cluster.discovery import api_root
from bot.cluster.errors import ClusterError, ConflictError, ForbiddenError, NotFoundError
from bot.model import KINDS
from bot.model.pods import Pod

_TIMEOUT = 35.0  # A webhook may take 30 s.


class Answer(NamedTuple):
    is_new: bool | None = None  # None if the server did not say
    refusal: str = ""  # of a new object, only a quota's


def dry_run_pod(connection: Connection, pod: dict[str, Any], namespace: str) -> Pod | str | None:
    """The pod as admitted, or the words of the refusal, or None if the server cannot tell."""
    answer = _create(connection, _collection("v1", "pods", namespace), pod)
    if not isinstance(answer, msgspec.Raw):
        return answer
    admitted = KINDS["Pod"].decode(answer)
    assert isinstance(admitted, Pod)
    return admitted


def dry_run(connection: Connection, document: dict[str, Any], plural: str) -> Answer:
    """Tries to create it even if it exists, since the server validates before it looks."""
    metadata = document["metadata"]
    collection = _collection(document["apiVersion"], plural, metadata["namespace"])
    # A manifest that was exported from a cluster has these, and a new object may not.
    fresh = {key: value for key, value in metadata.items() if key not in {"resourceVersion", "uid"}}
    try:
        answer = _create(connection, collection, document | {"metadata": fresh})
    except ConflictError:
        return Answer(is_new=False)
    if not isinstance(answer, str):
        return Answer(is_new=None if answer is None else True)
    if "exceeded quota" not in answer:
        return Answer(refusal=answer)
    try:  # A quota is charged before the server finds that the object exists.
        connection.request("GET", f"{collection}/{quote(metadata['name'], safe='')}", msgspec.Raw)
    except NotFoundError:
        return Answer(is_new=True, refusal=answer)
    except ForbiddenError:
        return Answer()
    return Answer(is_new=False)


def _collection(api_version: str, plural: str, namespace: str) -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{api_root(quote(api_version))}{scope}/{plural}"


def _create(connection: Connection, path: str, body: dict[str, Any]) -> msgspec.Raw | str | None:
    query = {"dryRun": "All", "fieldValidation": "Ignore"}
    try:
        return connection.request("POST", path, msgspec.Raw, body, query=query, timeout=_TIMEOUT)
    except ClusterError as error:
        if error.status == 404 or "does not support dry run" in error.said:
            return None
        if error.status in {400, 403, 422} or "webhook" in error.said:
            return error.said
        raise
