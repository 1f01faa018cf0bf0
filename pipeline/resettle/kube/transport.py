"""Connection pools: TLS, proxies and keep-alives."""

import ipaddress
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment

import urllib3
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.utils.keepalive import tcp_keepalive_socket_options

from resettle.errors import InputError
from resettle.kube.credentials import Route

_IDLE_CONNECTIONS = 32


def pool_for(route: Route, trusts_system: bool = False) -> urllib3.PoolManager:
    """`trusts_system`: accept the system's authorities beside the route's own."""
    options: dict[str, Any] = {
        "maxsize": _IDLE_CONNECTIONS,
        "socket_options": tcp_keepalive_socket_options(),
    }
    if route.server.startswith("https"):
        options["ssl_context"] = _tls(route, trusts_system)
        options["server_hostname"] = route.server_name
        options["cert_reqs"] = ssl.CERT_REQUIRED if route.verifies else ssl.CERT_NONE
    try:
        proxy = route.proxy or _proxy_from_environment(route.server)
        return _through(proxy, options) if proxy else urllib3.PoolManager(**options)
    except ValueError as error:
        raise InputError(f"{route.server}: its address, or its proxy's, is not valid") from error


def _tls(route: Route, trusts_system: bool) -> ssl.SSLContext:
    # Not create_default_context: its strict checks refuse the authorities of older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if not route.verifies:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        elif route.authority_file:
            context.load_verify_locations(route.authority_file)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if route.verifies and (trusts_system or not route.authority_file):
            context.load_default_certs()
        if route.certificate_file:
            context.load_cert_chain(route.certificate_file, route.key_file, password="")
    except OSError as error:
        raise InputError(
            f"{route.server}: cannot load its certificate authority, or the client certificate "
            f"and key: {error}"
        ) from error
    return context


def _proxy_from_environment(server: str) -> str | None:
    """As in kubectl, loopback never goes through HTTPS_PROXY."""
    address, proxies = urlsplit(server), getproxies_environment()
    if _is_loopback(address.hostname or "") or should_bypass_proxies(server, proxies.get("no", "")):
        return None
    return proxies.get(address.scheme)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _through(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    address = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if address.scheme.startswith("socks5"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # The proxy resolves names, as it does for kubectl.
        return SOCKSProxyManager(address._replace(scheme="socks5h").geturl(), **options)
    login = unquote(f"{address.username}:{address.password or ''}") if address.username else None
    return urllib3.ProxyManager(
        f"{address.scheme}://{address.netloc.rpartition('@')[2]}",
        proxy_headers=urllib3.make_headers(proxy_basic_auth=login),
        **options,
    )
