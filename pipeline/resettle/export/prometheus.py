"""An instant query that gives each node's utilization as a share."""

import re
from urllib.parse import quote

import msgspec
import urllib3
from msgspec import Struct, field
from urllib3.exceptions import HTTPError

from resettle.errors import ResettleError
from resettle.kube.client import Client, ConnectionFailed, Response
from resettle.kube.credentials import Route
from resettle.kube.transport import pool_for
from resettle.policy.model import Prometheus

TOKEN_KEY = "prometheusAuthToken"
_TIMEOUT = urllib3.Timeout(connect=15, read=60)


class _Sample(Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Data(Struct):
    result_type: str = field(name="resultType")
    result: msgspec.Raw


class _Answer(Struct):
    data: _Data | None = None
    error: str = ""


class _Token(Struct):
    token: bytes = field(name=TOKEN_KEY)


class _Secret(Struct):
    data: _Token


def node_shares(client: Client, prometheus: Prometheus, query: str) -> dict[str, float]:
    """By `instance` label. Raises ResettleError unless each has one value from 0 to 1."""
    shares: dict[str, float] = {}
    for instance, share in _samples(_ask(client, prometheus, query)):
        if not instance:
            raise ResettleError("a sample has no `instance` label, which must name a node")
        if instance in shares:
            raise ResettleError(f"it gives several samples for {instance!r}")
        if not 0 <= share <= 1:
            raise ResettleError(f"it gives {share} for {instance!r}, not a share from 0 to 1")
        shares[instance] = share
    return shares


def is_secure_service(url: str) -> bool:
    """Only such a URL gets the pod's own token, so that a policy cannot send it elsewhere."""
    return re.match(r"https://[a-z0-9.-]+\.svc(\.cluster\.local)?(:\d+)?(/|\Z)", url) is not None


def _ask(client: Client, prometheus: Prometheus, query: str) -> Response:
    url = prometheus.url.rstrip("/")
    credentials = client.credentials
    authorization = None
    if prometheus.token_secret_name:
        authorization = f"Bearer {_secret_token(client, prometheus)}"
    elif credentials.is_in_cluster and is_secure_service(url):
        authorization = dict(credentials.headers)["Authorization"]
    route = Route(url, credentials.route.authority_file)
    try:
        with pool_for(route, trusts_system=True) as pool:
            answer = pool.request(
                "GET",
                f"{url}/api/v1/query",
                fields={"query": query},
                headers={"Authorization": authorization} if authorization else {},
                timeout=_TIMEOUT,
                retries=False,
                redirect=False,
            )
    except (HTTPError, OSError) as error:
        raise ConnectionFailed(url, error) from error
    return Response(answer.status, answer.headers, answer.data)


def _secret_token(client: Client, prometheus: Prometheus) -> str:
    namespace, name = (
        quote(part or "", safe="")
        for part in (prometheus.token_secret_namespace, prometheus.token_secret_name)
    )
    response = client.request("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")
    if response.status != 200:
        raise ResettleError(f"cannot read its token: {response.message}")
    try:
        token = msgspec.json.decode(response.body, type=_Secret).data.token.decode("ascii").strip()
    except ValueError:
        token = ""
    if not token or not token.isprintable():
        raise ResettleError(f"the Secret {namespace}/{name} has no token under {TOKEN_KEY}")
    return token


def _samples(response: Response) -> list[tuple[str | None, float]]:
    try:
        answer = msgspec.json.decode(response.body, type=_Answer)
        if answer.data is None or response.status != 200:
            raise ResettleError(f"HTTP {response.status}: {answer.error or response.message}")
        if answer.data.result_type != "vector":
            raise ResettleError(f"it gives a {answer.data.result_type}, not an instant vector")
        samples = msgspec.json.decode(answer.data.result, type=list[_Sample])
        return [(each.metric.get("instance"), float(each.value[1])) for each in samples]
    except ValueError as error:
        raise ResettleError(f"HTTP {response.status}: {response.message}") from error
