"""What each kind of rough client does before it falls silent."""

import select
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from socket import socket

KIB, MIB = 1 << 10, 1 << 20

#: Uses a socket that does not block, and yields each event that it has to wait for.
Script = Iterator[int]

#: It trusts any certificate: the server is this program's child, and has just made its own.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TLS.check_hostname, TLS.verify_mode = False, ssl.CERT_NONE

_DATA, _HEADERS, _SETTINGS, _WINDOW_UPDATE, _UNKNOWN = 0, 1, 4, 8, 0xFF
_END_STREAM, _END_HEADERS = 1, 4
_GET, _POST = b"\x82", b"\x83"


@dataclass(frozen=True)
class Kind:
    service: str
    script: Callable[[socket], Script]
    #: Small, unless it reads, since the kernel's memory for all sockets is limited.
    receive_buffer: int = 2 * KIB


def frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(4, "big") + payload


def upload(body: bytes) -> bytes:
    return b"POST /echo HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


def _send(sock: socket, data: bytes) -> Script:
    rest = memoryview(data)
    while rest:
        yield select.EPOLLOUT
        rest = rest[sock.send(rest) :]


def _receive(sock: socket) -> bytes:
    if not (data := sock.recv(256 * KIB)):
        raise ConnectionError("the server has closed")
    return data


def _sends(data: bytes) -> Callable[[socket], Script]:
    return lambda sock: _send(sock, data)


def _exchanges(request: bytes, reply_len: int) -> Callable[[socket], Script]:
    def script(sock: socket) -> Script:
        rest, due = memoryview(request), reply_len
        while rest or due > 0:
            yield select.EPOLLIN | (select.EPOLLOUT if rest else 0)
            try:
                due -= len(_receive(sock))
            except BlockingIOError:
                rest = rest[sock.send(rest) :]

    return script


def _half_a_record(sock: socket) -> Script:
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = TLS.wrap_bio(incoming, outgoing)
    while True:
        try:
            session.do_handshake()
            break
        except ssl.SSLWantReadError:
            yield from _send(sock, outgoing.read())
            yield select.EPOLLIN
            incoming.write(_receive(sock))
    session.write(bytes(16 * KIB))
    yield from _send(sock, outgoing.read()[:-1])


def _unfinished_hello() -> bytes:
    hello = b"\x01" + (60 * KIB).to_bytes(3, "big") + bytes(48 * KIB - 4)
    pieces = (hello[at : at + 16 * KIB] for at in range(0, len(hello), 16 * KIB))
    return b"".join(b"\x16\x03\x01" + len(it).to_bytes(2, "big") + it for it in pieces)


def _h2_frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    head = len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big")
    return head + payload


def _h2_request(stream: int, method: bytes, path: bytes) -> bytes:
    fields = method + b"\x86\x04" + bytes([len(path)]) + path + b"\x01\x01x"
    flags = _END_HEADERS | (_END_STREAM if method == _GET else 0)
    return _h2_frame(_HEADERS, flags, stream, fields)


def _h2(stream_window: int, *frames: bytes) -> bytes:
    settings = _h2_frame(_SETTINGS, 0, 0, b"\x00\x04" + stream_window.to_bytes(4, "big"))
    update = _h2_frame(_WINDOW_UPDATE, 0, 0, (1 << 30).to_bytes(4, "big"))
    return b"".join([b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", settings, update, *frames])


_STREAMS = _h2(1 << 30, *(_h2_request(stream, _GET, b"/stream") for stream in range(1, 400, 2)))
_FILLER = _h2_frame(_UNKNOWN, 0, 0, bytes(8 * KIB))
_ONE_BYTE_AND_FILLER = _h2_frame(_DATA, 0, 1, b"x") + _FILLER
_SPARSE_UPLOAD = _h2(0, _h2_request(1, _POST, b"/echo"), _ONE_BYTE_AND_FILLER * 128)
_UNREAD_UPLOAD = _h2(0, _h2_request(1, _POST, b"/never"), _ONE_BYTE_AND_FILLER * 128)
# The path `/` as a literal that enters the HPACK table.
_INDEXED_PATHS = _h2(
    0,
    *(
        _h2_frame(_HEADERS, _END_HEADERS | _END_STREAM, stream, _GET + b"\x86\x44\x01/") + _FILLER
        for stream in range(1, 200, 2)
    ),
)

KINDS = {
    "half-frame": Kind("frames", _sends(frame(bytes(2 * MIB))[:MIB])),
    "one-byte": Kind("frames", _exchanges(frame(bytes(MIB)) + b"\0", 4 + MIB), 64 * KIB),
    "unread-echo": Kind("echo", _sends(bytes(1280 * KIB))),
    "unread-frames": Kind("frames", _sends(frame(bytes(64 * KIB)) * 20)),
    "h2-streams": Kind("http", _exchanges(_STREAMS, 1)),
    "h2-sparse-upload": Kind("http", _sends(_SPARSE_UPLOAD)),
    "h2-unread-upload": Kind("http", _sends(_UNREAD_UPLOAD)),
    "h2-indexed-paths": Kind("http", _sends(_INDEXED_PATHS)),
    "idle-upload": Kind("http", _exchanges(upload(bytes(MIB)), MIB), 64 * KIB),
    "stalled-relay": Kind("relay", _sends(bytes(176 * KIB))),
    "unread-file": Kind("files", _sends(b"%d\n" % (16 * MIB))),
    "half-record": Kind("tls", _half_a_record),
    "half-handshake": Kind("tls", _sends(_unfinished_hello())),
}
