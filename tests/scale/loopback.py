"""Runs a module as `python -m` does, and refuses it any host but this one."""

import runpy
import sys


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.bind", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else "127.0.0.1"
    else:
        return
    if host not in ("127.0.0.1", "localhost"):
        raise RuntimeError(f"The tests stay on loopback, and {event} was given {host!r}.")


if __name__ == "__main__":
    sys.addaudithook(refuse_other_hosts)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
