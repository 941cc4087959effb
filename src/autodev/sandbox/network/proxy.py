"""An HTTP proxy that connects only to the allowed hosts. It does not look inside TLS."""

import asyncio
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from autodev.core.errors import UsageError
from autodev.sandbox.network.allowlist import LOOPBACK, Allowlist, Host
from autodev.sandbox.network.tunnel import Channel

PORT = 61080  # above those that Linux hands out
REFUSAL = "Refused by AutoDev's allowlist"
_HEAD_BYTES = 2**16
_CHUNK_BYTES = 2**16
_CONNECT_SECONDS = 15
_REQUEST = re.compile(rb"([A-Z]+) (?:http://(?:[^/@ ]*@)?)?([^/? ]+)(\S*) (HTTP/1\.[01])")
_NOT_PASSED_ON = re.compile(rb"(host|connection|keep-alive|proxy-[\w-]+):", re.IGNORECASE)
_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Proxy:
    def __init__(self, allowlist: Allowlist, on_refusal: Callable[[str], None]) -> None:
        self._allowlist = allowlist
        self._on_refusal = on_refusal
        # Programs skip a proxy for loopback, so a named port of the host's also appears at the same port inside.
        self._forwarded = {host.port: host for host in allowlist.hosts if host.port and host.name in LOOPBACK}
        self.ports = list({PORT, *self._forwarded})

    @property
    def variables(self) -> dict[str, str]:
        wholly_named = [host.name for host in self._allowlist.hosts if host.port is None]
        direct = [name for name in (*LOOPBACK, "0.0.0.0", "sandbox") if name not in wholly_named]
        url = f"http://127.0.0.1:{PORT}"
        lower = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(direct)}
        java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PORT}" for scheme in ("http", "https")]
        java += [f"-Dhttp.nonProxyHosts={'|'.join(direct)}", "-Daether.connector.http.useSystemProperties=true"]
        upper = {name.upper(): value for name, value in lower.items()}
        return (
            lower | upper | dict.fromkeys(("MAVEN_OPTS", "GRADLE_OPTS"), " ".join(java)) | {"NODE_USE_ENV_PROXY": "1"}
        )

    async def serve(self, channel: Channel) -> None:
        if channel.port not in self._forwarded:
            if status := await self._serve_http(channel):
                headers = f"Content-Length: {len(status) + 1}\r\nConnection: close"
                await channel.send(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{status}\n".encode("ascii", "replace"))
        elif upstream := await self._connect(self._forwarded[channel.port]):
            await _join(channel, upstream, b"")

    async def _serve_http(self, channel: Channel) -> str | None:
        """Returns the status to answer with, if no server has answered."""
        received = b""
        while b"\r\n\r\n" not in received and len(received) < _HEAD_BYTES and (chunk := await channel.receive()):
            received += chunk
        head, is_whole, body = received.partition(b"\r\n\r\n")
        if not (is_whole and (request := _read_request(head))):
            return "400 This proxy takes CONNECT, and requests for http:// addresses"
        host, passed_on = request
        try:
            upstream = await self._connect(host)
        except OSError as error:
            return f"502 Cannot reach {host} ({error.strerror or 'no answer'})"
        if not upstream:
            return f"403 {REFUSAL}: {host}"
        if not passed_on:
            await channel.send(b"HTTP/1.1 200 Connected\r\n\r\n")
        await _join(channel, upstream, passed_on + body)
        return None

    async def _connect(self, host: Host) -> _Streams | None:
        """None if it is not allowed. It takes the very address that was checked, with no second look-up."""
        addresses = await _look_up(host) if self._allowlist.names(host) else []
        if not (allowed := [found for found in addresses if self._allowlist.permits(host, ip_address(found))]):
            # What the user would have to allow.
            target = host._replace(name=addresses[0]) if addresses else host
            is_usual = host.port in (80, 443) and not addresses and host.name not in LOOPBACK
            self._on_refusal(str(target._replace(port=None) if is_usual else target))
            return None
        for address in allowed[:-1]:
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, host.port), _CONNECT_SECONDS)
        return await asyncio.wait_for(asyncio.open_connection(allowed[-1], host.port), _CONNECT_SECONDS)


async def _look_up(host: Host) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host.name.encode(), host.port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


def _read_request(head: bytes) -> tuple[Host, bytes] | None:
    """Where it goes, and what the server should be sent: nothing, for a tunnel."""
    first, *headers = head.split(b"\r\n")
    if not (match := _REQUEST.fullmatch(first)):
        return None
    method, authority, path, version = match.groups()
    try:
        host = Host.parse(authority.decode(errors="replace"))
    except UsageError:
        return None
    if method == b"CONNECT":
        return host._replace(port=host.port or 443), b""
    # One request to a connection, as the client's next one may be for another host.
    lines = [b"%b /%b %b" % (method, path.removeprefix(b"/"), version), b"Host: " + authority, b"Connection: close"]
    lines += (header for header in headers if not _NOT_PASSED_ON.match(header))
    return host._replace(port=host.port or 80), b"\r\n".join([*lines, b"", b""])


async def _join(channel: Channel, upstream: _Streams, first: bytes) -> None:
    reader, writer = upstream

    async def upload() -> None:
        with suppress(OSError):
            writer.write(first)
            while chunk := await channel.receive():
                writer.write(chunk)
                await writer.drain()
            writer.write_eof()

    uploading = asyncio.create_task(upload())
    try:
        while chunk := await reader.read(_CHUNK_BYTES):
            await channel.send(chunk)
    finally:
        uploading.cancel()
        writer.transport.abort()
