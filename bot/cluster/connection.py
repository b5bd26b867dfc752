"""Raw requests through the official client. Its models would cost ten times the CPU and memory."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec
import urllib3
from kubernetes.client.exceptions import ApiException

from bot.cluster.credentials import Credentials, find_credentials
from bot.cluster.errors import ClusterError, error_for_status
from bot.cluster.session import Session

T = TypeVar("T")
Query = Mapping[str, str | int]
Sleep = Callable[[float], None]

PAGE_SIZE = 500
CONNECT_TIMEOUT = 5.0
SHORT_TIMEOUT = 5.0
PAGE_TIMEOUT = 65.0  # The server itself gives up after a minute.
_MOST_THROTTLED_SECONDS = 30  # for one page


class _StatusDetails(msgspec.Struct, rename="camel", frozen=True):
    retry_after_seconds: int = 0


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _StatusDetails | None = None

    def as_error(self, server: str, retry_after: float = 0) -> ClusterError:
        asked = self.details.retry_after_seconds if self.details else 0
        return error_for_status(server, self.code, self.message, retry_after or asked)


class ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    continue_: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: ListMetadata
    items: list[msgspec.Raw] | None


class _AccessReviewStatus(msgspec.Struct):
    allowed: bool


class _AccessReview(msgspec.Struct):
    status: _AccessReviewStatus


def connect(context: str | None = None) -> "Connection":
    """Uses KUBECONFIG, else the in-cluster config, else ~/.kube/config. Makes no request."""
    return Connection(find_credentials(context))


class Connection:
    """Thread-safe. Each request is made once, and fails with a ClusterError."""

    def __init__(self, credentials: Credentials) -> None:
        self.default_namespace = credentials.namespace
        self._session = Session(credentials)
        self._throttled: dict[str, tuple[float, ClusterError]] = {}  # by path: until when, and why

    @property
    def server(self) -> str:
        """The API server's address, without any user and password."""
        return self._session.server

    def log_in(self) -> None:
        """Runs any exec plugin now, while it can have the terminal for its prompts."""
        with self._session.logged_in(SHORT_TIMEOUT):
            pass

    def allowed(
        self, verb: str, group: str, resource: str, namespace: str | None = None, name: str = ""
    ) -> bool:
        """Whether RBAC allows the verb in the namespace, or in all of them if none is given."""
        action = {"verb": verb, "group": group, "resource": resource, "namespace": namespace or ""}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = self.request(
            "POST", path, _AccessReview, {"spec": {"resourceAttributes": action | {"name": name}}}
        )
        return review.status.allowed

    def request(
        self,
        method: str,
        path: str,
        answer: type[T],
        body: Mapping[str, Any] | None = None,
        *,
        query: Query | None = None,
        timeout: float = SHORT_TIMEOUT,
    ) -> T:
        with self.open(method, path, body, query=query, timeout=timeout) as response:
            return msgspec.json.decode(response.data, type=answer)

    def pages(
        self, path: str, query: Query, timeout: float = PAGE_TIMEOUT, sleep: Sleep | None = None
    ) -> Iterator[Page]:
        """With `sleep`, a page is asked for again after its Retry-After, and the list goes on.

        A page's items are dropped before the next is read, since they hold its whole body.
        """
        query, waited = {**query, "limit": PAGE_SIZE}, 0.0
        while True:
            try:
                page = self.request("GET", path, Page, query=query, timeout=timeout)
            except ClusterError as error:
                waited += error.retry_after
                if not (sleep and error.retry_after) or waited > _MOST_THROTTLED_SECONDS:
                    raise
                sleep(error.retry_after)
                continue
            waited = 0
            yield page
            page.items = None
            if not page.metadata.continue_:
                return
            query["continue"] = page.metadata.continue_

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        query: Query | None = None,
        timeout: float,
    ) -> Iterator[urllib3.HTTPResponse]:
        """Yields a successful, unread response. Read and decode errors become ClusterErrors."""
        until, refusal = self._throttled.get(path, (0, None))
        if refusal and time.monotonic() < until:
            raise refusal.with_traceback(None)
        try:
            with self._send(method, path, body, query or {}, timeout) as response:
                if response.status == 401:
                    self._session.reload()
                if response.status >= 300:
                    raise self._refusal(path, response)
                yield response
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as error:
            # The idle connections are probably dead too, and each would cost another timeout.
            self._session.client.rest_client.pool_manager.clear()
            raise ClusterError(
                f"Cannot reach the cluster at {self.server}: {_cause_of(error)}. "
                "Check the network and the kubeconfig, as with `kubectl version`."
            ) from error
        except msgspec.DecodeError as error:
            raise ClusterError(
                f"The answer from {self.server} is not a Kubernetes API server's. "
                "Check the address in the kubeconfig, and any proxy on the way."
            ) from error

    def _refusal(self, path: str, response: urllib3.HTTPResponse) -> ClusterError:
        """Returns the error, and holds back the path for as long as Retry-After asks."""
        status, retry_after = Status(), None
        with suppress(msgspec.DecodeError):
            status = msgspec.json.decode(response.data, type=Status)
        with suppress(urllib3.exceptions.InvalidHeader):
            retry_after = urllib3.Retry().get_retry_after(response)
        status.code = response.status
        error = status.as_error(self.server, retry_after or 0)
        if error.retry_after and response.status == 429:
            self._throttled[path] = time.monotonic() + error.retry_after, error
        return error

    def _send(
        self, method: str, path: str, body: Mapping[str, Any] | None, query: Query, timeout: float
    ) -> urllib3.HTTPResponse:
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if "watch" not in query:
            headers["Accept-Encoding"] = "gzip"
        with self._session.logged_in(timeout) as client:
            _, url, headers, _, _ = client.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params=headers,
                auth_settings=["BearerToken"],
            )
        # A token's file may end in a newline, and the complaint about that would quote the token.
        headers = {name: " ".join(value.split()) for name, value in headers.items()}
        timeouts = (min(CONNECT_TIMEOUT, timeout), timeout)
        response: urllib3.HTTPResponse = client.call_api(
            method, url, headers, body, _request_timeout=timeouts
        ).response
        return response


def _cause_of(error: Exception) -> str:
    match error:
        case urllib3.exceptions.NameResolutionError():
            return "its name is not known"
        case urllib3.exceptions.NewConnectionError() | urllib3.exceptions.ProxyError():
            return "the connection was refused"
        case urllib3.exceptions.TimeoutError():
            return "it did not answer in time"
        case urllib3.exceptions.LocationValueError():
            return "that is not a valid address"
        case ApiException():  # The client's wrapping of a TLS error.
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error.reason)
            return "its certificate is not trusted" if untrusted else "the TLS handshake failed"
        case _:
            return "the connection was lost"
