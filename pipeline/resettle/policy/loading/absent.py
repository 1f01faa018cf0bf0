"""Why a file holds no policy, and what to do next."""

from resettle.policy.loading.wrappers import find_kind, values_of
from resettle.policy.syntax.value import Value

_OR_START = "or leave out --policy for the recommended one"


def why_absent(documents: list[Value]) -> str:
    if find_kind("KubeDescheduler", documents):
        return (
            ": OpenShift's operator makes one from a KubeDescheduler's profiles. Pass the output "
            "of `oc get configmap cluster -n openshift-kube-descheduler-operator -o yaml`, "
            f"{_OR_START}"
        )
    if any(map(_runs_the_chart, documents)):
        return (
            ": the chart takes it from values kept elsewhere, or runs its own defaults, which "
            "differ by release. Pass those values, or the output of `helm template` or of "
            f"`kubectl get configmap descheduler -n NAMESPACE -o yaml`, {_OR_START}"
        )
    kinds = sorted({kind for document in documents if (kind := document.peek("kind"))})
    return (
        f"{f', only {kinds!r}' if kinds else ''}; expected one bare, in a ConfigMap, or under "
        "deschedulerPolicy in Helm values"
    )


def _runs_the_chart(document: Value) -> bool:
    """Whether this is a release of the descheduler's chart, or values for it."""
    if any(values_of("cmdOptions", document)) or any(values_of("deschedulingInterval", document)):
        return True
    charts = (chart for key in ("chart", "chartRef") for chart in values_of(key, document))
    paths = values_of("path", document) if document.peek("kind") == "Application" else ()
    return any("descheduler" in str(value.node.plain()) for value in (*charts, *paths))
