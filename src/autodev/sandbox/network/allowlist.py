"""Decides which hosts a sandbox may reach."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from autodev.core.errors import UsageError

Address = IPv4Address | IPv6Address
WEB_PORTS = {"http": 80, "https": 443}
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# This starts an entry that AutoDev has learned and the user has not chosen. Its address must be public.
PUBLIC_ONLY = "public "
_HOST = re.compile(
    r"(?P<name>(?:\*\.)?[a-z0-9_][a-z0-9_.-]{0,252}|\[[0-9a-f:.]{2,45}\])(?::(?P<port>\d{1,5}))?", re.ASCII
)
_MAX_LABEL_LENGTH = 69  # DNS allows 63 characters between dots, and the last label may have a port after it


class Host(NamedTuple):
    """A host's name or address, with a port. In an allowlist the name may start with `*.`."""

    name: str
    port: int | None  # None means any port

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Read `NAME` or `NAME:PORT`, or raise `UsageError`."""
        match = _HOST.fullmatch(text.strip().lower())
        if match:
            port = int(match["port"]) if match["port"] else None
            has_valid_port = port is None or 0 < port < 2**16
            longest_label = max(len(label) for label in text.split("."))
            if has_valid_port and ".." not in match["name"] and longest_label <= _MAX_LABEL_LENGTH:
                return cls(match["name"].strip("[]").removesuffix("."), port)
        raise UsageError(
            f'"{text[:100]}" is not a host. Write it like example.com, *.example.com or localhost:5432, '
            "with no scheme and no path."
        )

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"


class Allowlist:
    """The hosts that the user allows. A connection must pass two checks: of its name, and then of its address."""

    def __init__(self, hosts: Iterable[str], allows_public: bool = False) -> None:
        entries = list(hosts)
        self.hosts = [Host.parse(entry) for entry in entries if not entry.startswith(PUBLIC_ONLY)]
        self._public_only = {
            Host.parse(entry.removeprefix(PUBLIC_ONLY)) for entry in entries if entry.startswith(PUBLIC_ONLY)
        }
        self._allows_public = allows_public  # as if a wildcard matched every name

    def allows_name(self, host: Host) -> bool:
        """Tell whether `host` is listed. Ask this before a DNS lookup, because the lookup itself could leak data."""
        listed = self._names_for_port(host.port)
        wildcard_suffixes = tuple(name.removeprefix("*") for name in listed if name.startswith("*"))
        if self._allows_public or host in self._public_only:
            return True
        return host.name in listed or host.name.endswith(wildcard_suffixes)

    def lists_exactly(self, host: Host) -> bool:
        """Tell whether `host` is listed by its own name, which allows it a private address too."""
        return host.name in self._names_for_port(host.port)

    def allows_address(self, host: Host, address: Address) -> bool:
        """Tell whether a listed `host` may be reached at the `address` that its name resolved to.

        Whoever owns a listed name can point it anywhere, and so at the user's machine or network.
        """
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        listed = self._names_for_port(host.port)
        if any(_parse_address(name) == address for name in listed):
            return True
        if address.is_loopback:
            return host.name == "localhost" and host.name in listed
        if address.is_link_local or address.is_unspecified or address.is_multicast:
            return False
        # A private address needs the exact name in the list. A wildcard is not enough.
        return address.is_global or host.name in listed

    def _names_for_port(self, port: int | None) -> list[str]:
        """Return the names that are allowed on `port`. One name for loopback allows the others too."""
        names = [host.name for host in self.hosts if host.port in (None, port)]
        if any(name in LOOPBACK for name in names):
            names += LOOPBACK
        return names


def _parse_address(name: str) -> Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None
