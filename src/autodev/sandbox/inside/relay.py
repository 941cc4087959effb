"""Listens on loopback ports in a sandbox, and forwards each connection to the host over its standard streams.

network/tunnel.py is the other end, and describes the frames. This runs inside, on Python 3.7 or later. It imports only
low-level modules, because host_binaries.py copies in no more of the standard library than these.
"""

import _socket
import posix
import sys
from _queue import SimpleQueue
from _thread import allocate_lock, start_new_thread

# The kinds of frame.
OPEN = 0  # a client has connected; the payload is the port
DATA = 1  # bytes of a connection; an empty payload ends them
CLOSE = 2  # the connection is over
ACK = 3  # the host has consumed one DATA frame

WINDOW = 8  # how many DATA frames of one channel may await an ACK, so that a server that stalls holds up no other
READY = b"ready\n"
HEADER_BYTES = 13  # 8 for the channel's id, 1 for the kind, 4 for the payload's length

downloads: "dict[bytes, SimpleQueue[bytes]]" = {}  # for each channel, the chunks that its client has yet to get
credits: "dict[bytes, SimpleQueue[bool]]" = {}  # for each channel, a True for each frame it may send; False stops it
output_lock = allocate_lock()


def send_frame(channel: bytes, kind: int, payload: bytes = b"") -> None:
    frame = channel + bytes([kind]) + len(payload).to_bytes(4, "big") + payload
    with output_lock:
        while frame:
            written = posix.write(1, frame)
            frame = frame[written:]


def receive_exactly(size: int) -> bytes:
    """Read `size` bytes from the host. Exit if the host has gone."""
    received = b""
    while len(received) < size:
        chunk = posix.read(0, size - len(received))
        if not chunk:
            posix._exit(0)
        received += chunk
    return received


def accept_clients(listener: _socket.socket, port: int) -> None:
    """Open a channel for each client, with one thread for each direction."""
    while True:
        descriptor, _ = listener._accept()  # type: ignore[attr-defined]
        client = _socket.socket(fileno=descriptor)
        client.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        channel = posix.urandom(8)
        downloads[channel] = SimpleQueue()
        credits[channel] = SimpleQueue()
        for _ in range(WINDOW):
            credits[channel].put(True)
        send_frame(channel, OPEN, port.to_bytes(2, "big"))
        start_new_thread(upload, (client, channel))
        start_new_thread(download, (client, channel, downloads[channel]))


def upload(client: _socket.socket, channel: bytes) -> None:
    """Pass the client's bytes to the host, spending one credit on each frame."""
    try:
        while credits[channel].get():
            chunk = client.recv(2**16)
            send_frame(channel, DATA, chunk)
            if not chunk:
                break
    except OSError:
        send_frame(channel, CLOSE)
    del credits[channel]


def download(client: _socket.socket, channel: bytes, queue: "SimpleQueue[bytes]") -> None:
    """Pass the host's bytes to the client. They wait in a queue, so that a client that pauses holds up no other."""
    try:
        for chunk in iter(queue.get, b""):
            client.sendall(chunk)
        client.shutdown(_socket.SHUT_RDWR)
    except OSError:
        send_frame(channel, CLOSE)
    del downloads[channel]


def listen(port: int) -> None:
    listener = _socket.socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    try:
        listener.bind(("127.0.0.1", port))
    except PermissionError:
        return  # a port below 1024, which is then reached only through the proxy
    listener.listen(128)
    start_new_thread(accept_clients, (listener, port))


def dispatch_next_frame() -> None:
    """Read one frame from the host, and pass it to its channel's threads, either of which may have ended."""
    header = receive_exactly(HEADER_BYTES)
    channel = header[:8]
    kind = header[8]
    payload = receive_exactly(int.from_bytes(header[9:], "big"))
    download_queue = downloads.get(channel)
    credit_queue = credits.get(channel)
    if download_queue and kind in (DATA, CLOSE):
        download_queue.put(payload)  # the empty payload of CLOSE ends the download
    if credit_queue and kind == ACK:
        credit_queue.put(True)
    if credit_queue and kind == CLOSE:
        credit_queue.put(False)


def main() -> None:
    for port in sys.argv[1:]:
        listen(int(port))
    posix.write(1, READY)
    while True:
        dispatch_next_frame()


if __name__ == "__main__":
    main()
