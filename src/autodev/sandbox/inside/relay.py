"""Carries connections to some loopback ports of a sandbox over its standard streams. See network/tunnel.py.

It runs inside, on Python 3.7 or later, and may have been lent no more of the library than it imports here.
"""

import _socket
import posix
import sys
from _queue import SimpleQueue
from _thread import allocate_lock, start_new_thread

OPEN, DATA, CLOSE, TAKEN = range(4)
WINDOW = 8  # frames that the host has not taken yet, so that a server that stalls holds up no other
READY = b"ready\n"
queues: "dict[bytes, SimpleQueue[bytes]]" = {}
credits: "dict[bytes, SimpleQueue[bool]]" = {}
speaking = allocate_lock()


def send(channel: bytes, kind: int, payload: bytes = b"") -> None:
    frame = channel + bytes([kind]) + len(payload).to_bytes(4, "big") + payload
    with speaking:
        while frame:
            frame = frame[posix.write(1, frame) :]


def receive(size: int) -> bytes:
    received = b""
    while len(received) < size:
        received += posix.read(0, size - len(received)) or posix._exit(0)
    return received


def accept(listener: _socket.socket, port: int) -> None:
    while True:
        client = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
        client.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        channel = posix.urandom(8)
        queues[channel], credits[channel] = SimpleQueue(), SimpleQueue()
        for _ in range(WINDOW):
            credits[channel].put(True)
        send(channel, OPEN, port.to_bytes(2, "big"))
        start_new_thread(upload, (client, channel))
        start_new_thread(download, (client, channel, queues[channel]))


def upload(client: _socket.socket, channel: bytes) -> None:
    try:
        chunk = b"-"
        while chunk and credits[channel].get():
            chunk = client.recv(2**16)
            send(channel, DATA, chunk)
    except OSError:
        send(channel, CLOSE)
    del credits[channel]


def download(client: _socket.socket, channel: bytes, queue: "SimpleQueue[bytes]") -> None:
    """From a queue, so that a client that pauses does not hold up the others."""
    try:
        for chunk in iter(queue.get, b""):
            client.sendall(chunk)
        client.shutdown(_socket.SHUT_RDWR)
    except OSError:
        send(channel, CLOSE)
    del queues[channel]


def main() -> None:
    for port in map(int, sys.argv[1:]):
        listener = _socket.socket()
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        try:
            listener.bind(("127.0.0.1", port))
        except PermissionError:
            continue  # a low port, which is then reached through the proxy alone
        listener.listen(128)
        start_new_thread(accept, (listener, port))
    posix.write(1, READY)
    while True:
        head = receive(13)
        channel, kind, chunk = head[:8], head[8], receive(int.from_bytes(head[9:], "big"))
        queue, credit = queues.get(channel), credits.get(channel)
        if queue and kind != TAKEN:
            queue.put(chunk)
        if credit and kind != DATA:
            credit.put(kind == TAKEN)


if __name__ == "__main__":
    main()
