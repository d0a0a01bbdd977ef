# SPDX-License-Identifier: GPL-2.0-only
"""ask.py FROM TO [PROBE...]: sends probes from device "far" to "near", and prints the replies.

A probe is a list of FIELD=NUMBER, joined by commas; see DEFAULTS. The format is the manual's.
"""

import ipaddress
import json
import os
import socket
import struct
import sys

MAGIC = b'rcmp'
MESSAGE = struct.Struct('!4sBBBBIIIIQ')
MACS = bytes.fromhex('020000000002 020000000001')
MARKER = MACS + b'\x88\xb5' + bytes(46)
DEFAULTS = {'version': 1, 'type': 1, 'seq': 64, 'ask': 64, 'size': MESSAGE.size, 'tclass': 107,
            'port': 14791, 'count': 1, 'senders': 1}


def ones_sum(data: bytes) -> int:
    return int.from_bytes(data + bytes(len(data) % 2), 'big') % 0xffff


def frame(src: bytes, dst: bytes, probe: dict[str, int]) -> bytes:
    body = MESSAGE.pack(MAGIC, probe['version'], probe['type'], 0, 0, probe['seq'], probe['ask'],
                        0, 0, 0).ljust(probe['size'], b'\0')[:probe['size']]
    length = 8 + len(body)
    udp = struct.pack('!HHH', 50000, probe['port'], length)
    udp += struct.pack('!H', 0xffff - ones_sum(src + dst + struct.pack('!HH', 17, length) + udp +
                                               body)) + body
    if len(src) == 16:
        ip = struct.pack('!IHBB', 6 << 28 | probe['tclass'] << 20, length, 17, 9)
        return MACS + b'\x86\xdd' + ip + src + dst + udp
    ip = struct.pack('!BBHIBB', 0x45, probe['tclass'], 20 + length, 0x4000, 9, 17)
    ip += struct.pack('!H', 0xffff - ones_sum(ip + src + dst))
    return MACS + b'\x08\x00' + ip + src + dst + udp


def describe(data: bytes, sent_length: int) -> dict[str, object] | None:
    ipv6 = data[12:14] == b'\x86\xdd'
    ip, udp = (data[14:54], data[54:]) if ipv6 else (data[14:34], data[34:])
    if udp[8:12] != MAGIC:
        return None
    addresses = ip[8:] if ipv6 else ip[12:]
    _, _, kind, _, _, seq, _, seen, _, _ = MESSAGE.unpack(udp[8:])
    udp_sum = ones_sum(addresses + struct.pack('!HH', 17, len(udp)) + udp)
    return {
        'to': str(ipaddress.ip_address(addresses[len(addresses) // 2:])),
        'port': int.from_bytes(udp[2:4], 'big'),
        'type': kind, 'seq': seq, 'seen': seen,
        'tclass': int.from_bytes(ip[:2], 'big') >> 4 * ipv6 & 0xff,
        'growth': len(data) - sent_length,
        'sound': data[:12] == MACS[6:] + MACS[:6] and not (udp_sum if ipv6 else ones_sum(ip)),
    }


def tap(name: str) -> socket.socket:
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    sock.bind((name, 3))
    sock.settimeout(20)
    return sock


def main() -> None:
    src, dst = (ipaddress.ip_address(text) for text in sys.argv[1:3])
    # On one CPU frames keep their order, so a marker sent last arrives after every reply.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    far = tap('far')
    for text in sys.argv[3:] or ['count=1']:
        probe = DEFAULTS | {k: int(v) for k, v in (item.split('=') for item in text.split(','))}
        for i in range(probe['count']):
            sent = frame((src + i % probe['senders']).packed, dst.packed, probe)
            far.send(sent)
    near = tap('near')
    far.send(MARKER)
    while near.recv(16384) != MARKER:
        pass
    near.send(MARKER)
    replies = [describe(data, len(sent)) for data in iter(lambda: far.recv(16384), MARKER)]
    print(json.dumps([reply for reply in replies if reply]))


main()
