"""Chooses the proxy and the certificate authorities for a connection, from the usual environment variables.

The HTTP library can read those variables too. But it fails on a proxy that it does not support even when NO_PROXY
says not to use it, it ignores ranges in NO_PROXY, and its errors quote a proxy's password and name no variable.
"""

import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from urllib.request import getproxies

import httpx2

from autodev.core.errors import UsageError

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
# A company often sets only the variable that its own tools read.
_OTHER_CERTIFICATE_VARIABLES = ("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class ProxyChoice:
    """A proxy, and the name of the setting that chose it. Messages give only that name."""

    variable: str
    url: httpx2.URL = field(repr=False)


def find_proxy(url: httpx2.URL) -> ProxyChoice | None:
    """Return the proxy for a server, or None if it is reached directly."""
    proxies = getproxies()
    kind = url.scheme if proxies.get(url.scheme) else "all"
    address = proxies.get(kind, "").strip()
    exceptions = proxies.get("no", "").replace(",", " ").split()
    if not address or any(_is_exception(entry.lower(), url) for entry in exceptions):
        return None
    names = (f"{kind}_proxy", f"{kind}_proxy".upper())
    variable = next((name for name in names if os.environ.get(name)), "the system's network settings")
    return ProxyChoice(variable, _parse_proxy(address, variable))


def _parse_proxy(address: str, variable: str) -> httpx2.URL:
    if "://" not in address:
        address = f"http://{address}"
    scheme, _, rest = address.partition("://")
    if scheme.lower() == "socks":
        scheme = "socks5h"  # GNOME's settings write it so
    error = UsageError(
        f"The proxy in {variable} is not valid. It should look like http://HOST:PORT or socks5://HOST:PORT, with any "
        "special character in a password percent-encoded. To connect directly, add the server to NO_PROXY."
    )
    try:
        url = httpx2.URL(f"{scheme}://{rest}")
        has_host = bool(url.host)
    except (httpx2.InvalidURL, ValueError):
        raise error from None
    if url.scheme not in _PROXY_SCHEMES or not has_host or not 0 < (url.port or 1) < 2**16:
        raise error
    if "@" in f"{url.raw_path.decode()}{url.fragment}":
        raise error  # a password holds a slash, so a part of it was read as the host
    return url


def _is_exception(entry: str, url: httpx2.URL) -> bool:
    """Tell whether an entry of NO_PROXY covers a server. It is `*`, an address, a range, or a domain and a port."""
    if entry == "*":
        return True
    try:
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        pass  # one of the two is a name, or the entry has a port
    port = url.port or {"http": 80, "https": 443}.get(url.scheme)
    domain = entry.rpartition("://")[2].removesuffix(f":{port}").lstrip("*.").strip("[]")
    return f".{url.host}".endswith(f".{domain}")


def ssl_context(is_needed: bool) -> ssl.SSLContext:
    """Return the context that checks certificates. Loading them is slow, so one that is not needed trusts nobody."""
    named_file = os.environ.get("SSL_CERT_FILE")
    if named_file and not os.path.isfile(named_file):
        raise UsageError(f"SSL_CERT_FILE names {named_file}, which is not a file. Correct it, or unset it.")
    if not is_needed:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    variable = "SSL_CERT_FILE" if named_file else "SSL_CERT_DIR"
    try:
        context = httpx2.create_ssl_context()
        if not named_file:
            for variable in _OTHER_CERTIFICATE_VARIABLES:
                if os.path.isfile(os.environ.get(variable, "")):
                    context.load_verify_locations(os.environ[variable])
    except OSError as error:
        if error.filename and error.filename == os.environ.get("SSLKEYLOGFILE"):
            raise UsageError(f"SSLKEYLOGFILE cannot be written ({error.strerror}). Correct it, or unset it.") from None
        raise UsageError(
            f"The certificates in {variable} cannot be read ({error.strerror}). Name a PEM file there, or unset it."
        ) from None
    return context
