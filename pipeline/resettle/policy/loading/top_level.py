"""The keys at a policy's top level, but for its profiles and strategies."""

from urllib.parse import urlsplit

from resettle.policy.model import Policy, Prometheus, Settings
from resettle.policy.plugins.utilization import SOURCES
from resettle.policy.syntax.declared import keys_of
from resettle.policy.syntax.kubernetes import FLAG, NAME, NAMESPACE
from resettle.policy.syntax.types import (
    Attributes,
    Json,
    Key,
    ListOf,
    Parsed,
    Record,
    Section,
    Text,
    Unread,
    ValueType,
    group,
    join,
)
from resettle.policy.syntax.value import Value
from resettle.urls import may_hold_credentials


class _Url(Parsed):
    def read(self, value: Value) -> str:
        if may_hold_credentials(value.node.text):
            raise value.error(
                "takes no credentials or query, since plans hold a copy of it; "
                "name a Secret in authToken.secretReference instead"
            )
        return str(super().read(value))


def _parse_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected an http or https URL")
    return text


PROMETHEUS = Record(
    Prometheus,
    url=Key("url", _Url(_parse_url, str), is_required=True),
    authToken=group(
        secretReference=group(
            namespace=Key("token_secret_namespace", NAMESPACE, is_required=True),
            name=Key("token_secret_name", NAME, is_required=True),
        )
    ),
)


class _Provider(Section):
    def read(self, value: Value) -> Attributes:
        given = super().read(value)
        is_prometheus = given["source"] == "Prometheus"
        if is_prometheus != ("prometheus" in given):
            raise value.error("prometheus.url goes with the source Prometheus, and only with it")
        return (
            {"prometheus": given["prometheus"]} if is_prometheus else {"kubernetes_metrics": True}
        )


class _Providers(ValueType):
    _list = ListOf(
        _Provider(
            {
                "source": Key("source", SOURCES, is_required=True),
                "prometheus": Key("prometheus", PROMETHEUS),
            }
        )
    )

    def read(self, value: Value) -> Attributes:
        attributes: Attributes = {}
        for provider in self._list.read(value):
            join(attributes, provider, value)
        return attributes

    def write(self, data: Attributes) -> list[Json]:
        providers = [{"source": "KubernetesMetrics"}] if "kubernetes_metrics" in data else []
        if "prometheus" in data:
            providers.append({"source": "Prometheus", "prometheus": data["prometheus"]})
        return self._list.write(providers)

    def schema(self) -> Json:
        return self._list.schema()


TOP_LEVEL = Section(
    {
        **keys_of(Policy),
        "metricsProviders": Key(None, _Providers()),
        "metricsCollector": group(enabled=Key("metrics_collector", FLAG)),
        "prometheus": Key("prometheus", PROMETHEUS, "read as one of metricsProviders"),
    }
)
SETTINGS = Section(
    {
        "extends": Key("", Text()),  # followed before the rest is read
        **keys_of(Settings),
        "rules": Key("rules", ListOf(Unread({"type": "object"}))),
    }
)
