# SPDX-License-Identifier: GPL-2.0-only
"""caller.py SELF AGENT root|user REQUEST|COUNT: calls an agent, with no key.

With a request, it prints the reply, or null if there is none. With a count, it opens so many
connections and sends a space on each, five times a second. It prints how many are still open each
time that this changes, and ends when none is.
"""

import select
import socket
import sys
import time

PORT, ROOT_PORTS = 14791, range(956, 988)
SELF, AGENT, WHO, WHAT = sys.argv[1:]


def connect(number: int) -> socket.socket:
    sock = socket.socket()
    sock.settimeout(20)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    sock.bind((SELF, ROOT_PORTS[number] if WHO == 'root' else 0))
    sock.connect((AGENT, PORT))
    return sock


def ask() -> None:
    with connect(-1) as sock:
        try:
            sock.sendall(WHAT.encode() + b'\n')
            print(sock.makefile().readline().strip() or 'null')
        except ConnectionError:
            print('null')


def is_open(sock: socket.socket) -> bool:
    try:
        return not select.select([sock], [], [], 0)[0] and sock.send(b' ') == 1
    except ConnectionError:
        return False


def trickle() -> None:
    socks = [connect(number) for number in range(int(WHAT))]
    shown = None
    while socks:
        time.sleep(0.2)
        socks = [sock for sock in socks if is_open(sock)]
        if len(socks) != shown:
            shown = len(socks)
            print(shown, flush=True)


if WHAT.isdigit():
    trickle()
else:
    ask()
