# SPDX-License-Identifier: GPL-2.0-only
"""wire.py DEV FAR_END: sends the frame that each line of input asks for, and prints its port.

A line is: out|in PEER QPN OPCODE PSN [ack] [size=BYTES] [port=N] [syndrome=N] [tclass=N]
"""

import sys

from frames import Device, Frame

OPCODES = {'first': 0x06, 'middle': 0x07, 'last': 0x08, 'only': 0x0a, 'read': 0x0c,
           'read-first': 0x0d, 'read-middle': 0x0e, 'read-last': 0x0f, 'read-only': 0x10,
           'ack': 0x11, 'cnp': 0x81}


def main() -> None:
    devices = {'out': Device(sys.argv[1]), 'in': Device(sys.argv[2])}
    for line in sys.stdin:
        way, peer, qpn, opcode, psn, *rest = line.split()
        options = {k: int(v or '1', 0) for k, _, v in (word.partition('=') for word in rest)}
        local = '2001:db8::1' if ':' in peer else '192.0.2.1'
        size = options.get('size', 4 if opcode == 'ack' else 1024)
        src, dst = (local, peer) if way == 'out' else (peer, local)
        frame = Frame(src, dst, port=options.get('port', 49999), opcode=OPCODES[opcode],
                      qpn=int(qpn), psn=int(psn, 0) & 0xffffff, ack_request='ack' in options,
                      tclass=options.get('tclass', 0),
                      body=bytes([options.get('syndrome', 0)]).ljust(size, b'\0'))
        print(int.from_bytes(devices[way].send(bytes(frame))[-size - 24:][:2], 'big'), flush=True)


main()
