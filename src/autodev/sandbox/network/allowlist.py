"""Which hosts a sandbox may reach."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from autodev.core.errors import UsageError

Address = IPv4Address | IPv6Address
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"((?:\*\.)?[a-z0-9_][a-z0-9_.-]{0,252}|\[[0-9a-f:.]{2,45}\])(?::(\d{1,5}))?", re.ASCII)


class Host(NamedTuple):
    name: str
    port: int | None  # None: any

    @classmethod
    def parse(cls, text: str) -> "Host":
        match = _HOST.fullmatch(text.strip().lower())
        if not match or not 0 < int(match[2] or 1) < 2**16 or ".." in match[1] or max(map(len, text.split("."))) > 69:
            raise UsageError(
                f'"{text[:100]}" is not a host. Write it like example.com, *.example.com or localhost:5432, '
                "with no scheme and no path."
            )
        return cls(match[1].strip("[]").removesuffix("."), int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"


class Allowlist:
    def __init__(self, hosts: Iterable[str]) -> None:
        self.hosts = list(map(Host.parse, hosts))

    def names(self, wanted: Host) -> bool:
        """A name that is not listed is never even looked up, as the look-up could carry data out."""
        wildcards = (name[1:] for name in self._on_port(wanted) if name.startswith("*"))
        return wanted.name in self._on_port(wanted) or wanted.name.endswith(tuple(wildcards))

    def permits(self, wanted: Host, address: Address) -> bool:
        """Whoever owns a listed name can point it anywhere, and so at the user's own machine."""
        address = getattr(address, "ipv4_mapped", None) or address
        listed = self._on_port(wanted)
        if address in map(_as_address, listed) or (address.is_loopback and wanted.name == "localhost"):
            return True
        if address.is_loopback or address.is_link_local or address.is_unspecified or address.is_multicast:
            return False
        return address.is_global or wanted.name in listed

    def _on_port(self, wanted: Host) -> list[str]:
        names = [host.name for host in self.hosts if host.port in (None, wanted.port)]
        return [*names, *LOOPBACK] if set(names) & set(LOOPBACK) else names


def _as_address(name: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(name)
    return None
