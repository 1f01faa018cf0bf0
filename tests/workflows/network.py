"""A network namespace that has nothing but loopback, which is the only place where act may run.

Whenever act starts, it aims a UDP socket at a public address to learn its own, and no flag stops
that. In here the call finds no route. Run as a script, this file brings loopback up and then
becomes the command that it was given.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1  # SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP
_REQUEST = struct.Struct("16sH22x")  # struct ifreq


def isolated(*command):
    """A command line that runs `command` in such a namespace."""
    user = () if os.geteuid() == 0 else ("--map-root-user",)
    return ["unshare", *user, "--net", sys.executable, __file__, *map(str, command)]


def can_isolate():
    try:
        return subprocess.run(isolated("true"), capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def is_isolated():
    return sys.platform == "linux" and all(
        name == "lo" or not _flags(_GET_FLAGS, name) & _UP for _, name in socket.if_nameindex()
    )


def _flags(call, interface, flags=0):
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, call, _REQUEST.pack(interface.encode(), flags))
    return _REQUEST.unpack(answer)[1]


if __name__ == "__main__":
    _flags(_SET_FLAGS, "lo", _UP)
    os.execvp(sys.argv[1], sys.argv[1:])
