"""The small program that runs inside a sandbox, with `python -I -S`. It imports nothing of Patchbay's.

    guest.py enter ORDER COMMAND...   finish the confinement that ORDER (JSON) describes, then become COMMAND
    guest.py outside DOOR NAME        stand in for a program that the gateway starts outside

Nothing outside trusts it: the gateway takes only sockets from it, and starts only programs that it was given before.
"""

import ctypes
import json
import os
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from typing import Any

if sys.platform != "linux":
    raise ImportError

_libc = ctypes.CDLL(None, use_errno=True)
_NO_NEW_PRIVILEGES = 38
_SOCK_DIAG = 4  # Such a socket lists the ports that are listened on.

# seccomp(2). By machine: the numbers of seccomp, connect and ioctl.
_SYSTEM_CALLS = {"x86_64": (317, 42, 16), "aarch64": (277, 203, 29), "riscv64": (277, 203, 29)}
_IOCTL_OF_32_BITS = (54, 0x40000202)
_TYPING_REQUESTS = (0x5412, 0x541C)  # TIOCSTI and TIOCLINUX put keys into the user's shell.
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _REFUSE, _NOTIFY = 0x7FFF0000, 0x00050001, 0x7FC00000
_SET_FILTER, _WITH_LISTENER = 1, 8 | 32  # The second flag keeps a signal from ending the wait.

# landlock(7).
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_OLDEST_LANDLOCK, _WITH_SCOPES = 3, 6
_EVERYTHING, _OF_FILES, _READ, _LIST = 0x7FFF, 0x4007, 0xD, 0x8
_SIGNALS_AND_ABSTRACT_SOCKETS = 3


def enter(order: dict[str, Any], argv: list[str]) -> None:
    _libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    door = _open_door(order["door"]) if order.get("door") else None
    if "landlock" in order:
        with open(order["landlock"], "rb") as rules:
            _restrict_files(**json.load(rules))
    listener = _filter_system_calls(tells_of_connections=door is not None)
    if door:
        socket.send_fds(door, [b"network"], listener)
        for descriptor in listener:
            os.close(descriptor)
        _hand_out_sockets(door)  # Until the gateway listens.
        _go_on_in_the_background(door)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        sys.exit(f"Cannot start {argv[0]}: {error.strerror}")


def outside(door_path: str, name: str) -> None:
    door = _open_door(door_path)
    door.send(name.encode())
    message, pipes, *_ = socket.recv_fds(door, 4096, 3)
    if not pipes:
        sys.exit(message.decode(errors="replace"))
    threading.Thread(target=_pump, args=(0, pipes[0]), daemon=True).start()
    errors = threading.Thread(target=_pump, args=(pipes[2], os.dup(2)))
    errors.start()
    _pump(pipes[1], 1)
    errors.join()
    os._exit(int(door.recv(16) or 1) % 256)


def _open_door(path: str) -> socket.socket:
    door, place = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET), os.open(path, os.O_PATH)
    door.connect(f"/proc/self/fd/{place}")  # A socket's own path may have only 107 bytes.
    os.close(place)
    return door


def _hand_out_sockets(door: socket.socket) -> None:
    """A socket stays in the network where it was made, so with these the gateway listens and connects in ours."""
    while (family := door.recv(16)).isdigit():
        try:
            kind = (socket.SOCK_RAW, _SOCK_DIAG) if int(family) == socket.AF_NETLINK else ()
            with socket.socket(int(family), *kind) as made:
                socket.send_fds(door, [b"made"], [made.fileno()])
        except OSError:
            door.send(b"none")


def _go_on_in_the_background(door: socket.socket) -> None:
    """As an orphan, since the program would not expect a child."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    if not os.fork():
        os.setsid()
        os.closerange(0, 3)
        with suppress(OSError):
            _hand_out_sockets(door)
    os._exit(0)


def _filter_system_calls(tells_of_connections: bool) -> list[int]:
    """Returns the descriptor that tells of each `connect`, where the kernel offers one (Linux 5.19)."""
    if os.uname().machine not in _SYSTEM_CALLS:
        return []
    seccomp, connect, ioctl = _SYSTEM_CALLS[os.uname().machine]

    def install(flags: int, on_connect: int) -> int:
        steps = [  # A jump counts the steps that it leaves out.
            (_LOAD, 0, 0, 0),  # The call's number.
            (_IF_EQUAL, 0, 1, connect),
            (_RETURN, 0, 0, on_connect),
            (_IF_EQUAL, 2, 0, ioctl),
            (_IF_EQUAL, 1, 0, _IOCTL_OF_32_BITS[0]),
            (_IF_EQUAL, 0, 3, _IOCTL_OF_32_BITS[1]),
            (_LOAD, 0, 0, 24),  # Its second argument.
            (_IF_EQUAL, 2, 0, _TYPING_REQUESTS[0]),
            (_IF_EQUAL, 1, 0, _TYPING_REQUESTS[1]),
            (_RETURN, 0, 0, _ALLOW),
            (_RETURN, 0, 0, _REFUSE),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        return int(_libc.syscall(seccomp, _SET_FILTER, flags, struct.pack("HP", len(steps), ctypes.addressof(code))))

    if tells_of_connections and (listener := install(_WITH_LISTENER, _NOTIFY)) >= 0:
        return [listener]
    install(0, _ALLOW)
    return []


def _restrict_files(readable: list[str], writable: list[str]) -> None:
    version = _libc.syscall(_CREATE_RULESET, None, 0, 1)
    if version < _OLDEST_LANDLOCK:
        sys.exit("it needs Linux 6.2, with Landlock switched on")
    handled = struct.pack("QQQ", _EVERYTHING, 0, _SIGNALS_AND_ABSTRACT_SOCKETS * (version >= _WITH_SCOPES))
    ruleset = _libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    for paths, rights in ((["/"], _LIST), (readable, _READ), (writable, _EVERYTHING)):
        for path in paths:
            with suppress(OSError):  # It has gone since.
                place = os.open(path, os.O_PATH)
                rule = struct.pack("=Qi", rights if os.path.isdir(path) else rights & _OF_FILES, place)
                _libc.syscall(_ADD_RULE, ruleset, 1, rule, 0)
                os.close(place)
    if _libc.syscall(_RESTRICT_SELF, ruleset, 0):
        sys.exit(f"Landlock: {os.strerror(ctypes.get_errno())}")


def _pump(source: int, target: int) -> None:
    with suppress(OSError), open(target, "wb") as stream:
        while data := os.read(source, 65536):
            stream.write(data)
            stream.flush()


if __name__ == "__main__":
    if sys.argv[1] == "enter":
        enter(json.loads(sys.argv[2]), sys.argv[3:])
    else:
        outside(*sys.argv[2:])
