# SPDX-License-Identifier: GPL-2.0-only
"""reference.py DEV CASE: compares what leaves DEV with a reference, and prints how many frames.

DEV needs a rule of 64 ports for each of PEERS.
"""

import random
import struct
import sys
import zlib
from dataclasses import replace
from typing import Iterator

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Raw

from frames import Device, Frame

PEERS = {'192.0.2.2': '192.0.2.1', '2001:db8::2': '2001:db8::1'}
NR_QPS = 64
NONE = [0]
WHOLE = [256, 512, 1024, 2048, 4096]
ANY = list(range(0, 4097, 4))
# The bytes of extension headers, and the padded payload lengths, of each RC opcode.
OPCODES = {
    0x00: (0, WHOLE), 0x01: (0, WHOLE), 0x02: (0, ANY), 0x03: (4, ANY), 0x04: (0, ANY),
    0x05: (4, ANY), 0x06: (16, WHOLE), 0x07: (0, WHOLE), 0x08: (0, ANY), 0x09: (4, ANY),
    0x0a: (16, ANY), 0x0b: (20, ANY), 0x0c: (16, NONE), 0x0d: (4, WHOLE), 0x0e: (0, WHOLE),
    0x0f: (4, ANY), 0x10: (4, ANY), 0x11: (4, NONE), 0x12: (12, NONE), 0x13: (28, NONE),
    0x14: (28, NONE), 0x16: (4, ANY), 0x17: (4, ANY), 0x1c: (20, NONE), 0x1d: (24, NONE),
}

rng = random.Random(4791)


def scapy_icrc(f: Frame) -> bytes:
    bth = BTH(opcode=f.opcode, solicited=f.flags >> 7, migreq=f.flags >> 6 & 1,
              padcount=f.flags >> 4 & 3, dqpn=f.qpn, ackreq=f.ack_request, psn=f.psn)
    udp = UDP(sport=f.port, dport=f.dport, chksum=0xffff)
    if not f.ipv6:
        ip = IP(src=f.src, dst=f.dst, tos=f.tclass, ttl=f.ttl, id=f.ident, flags='DF')
        return bytes(ip / udp / bth / Raw(f.body))[-4:]
    # Debian 12's scapy sums IPv4 only. Here it lays out the packet with the variant fields masked.
    bth.fecn, bth.becn, bth.resv6, bth.icrc = 1, 1, 0x3f, 0
    masked = IPv6(src=f.src, dst=f.dst, tc=0xff, fl=0xfffff, hlim=0xff) / udp / bth / Raw(f.body)
    return struct.pack('<I', zlib.crc32(b'\xff' * 8 + bytes(masked)[:-4]))


def random_frame(peer: str, opcode: int, length: int) -> Frame:
    tags = [b'\x88\xa8' + rng.randbytes(2), b'\x81\x00' + rng.randbytes(2)][rng.randrange(3):]
    return Frame(PEERS[peer], peer, port=rng.getrandbits(16), opcode=opcode,
                 qpn=2 + rng.randrange(NR_QPS), psn=rng.getrandbits(24),
                 ack_request=rng.random() < 0.5, flags=rng.getrandbits(4) << 4,
                 body=rng.randbytes(length), tclass=rng.getrandbits(8), label=rng.getrandbits(20),
                 ttl=rng.getrandbits(8), ident=rng.getrandbits(16), tags=b''.join(tags),
                 checksummed=rng.random() < 0.3)


def place_flows(dev: Device, peer: str) -> dict[int, int]:
    """Starts each QP's requests and responses, and gives its port."""
    ports = {}
    for qpn in range(2, 2 + NR_QPS):
        for opcode in 0x0a, 0x10:
            frame = Frame(PEERS[peer], peer, port=1, opcode=opcode, qpn=qpn, body=bytes(512))
            ports[qpn] = int.from_bytes(dev.send(bytes(frame))[-536:-534], 'big')
    assert len(set(ports.values())) == NR_QPS, f'the QPs took the ports {ports}'
    return ports


def rewritten(dev: Device) -> Iterator[None]:
    for peer in PEERS:
        ports = place_flows(dev, peer)
        lengths_summed = set()
        for opcode, (extension, payloads) in OPCODES.items():
            for payload in payloads:
                frame = random_frame(peer, opcode, extension + payload)
                port = ports[frame.qpn]
                want = replace(frame, port=port, label=port & 0x3fff or 0x4001)
                got = dev.send(bytes(frame))
                assert got == bytes(want), f'{frame} came out as {got.hex()}'
                # scapy is slow: it sums each length once, and each opcode's extremes.
                if len(frame.body) not in lengths_summed or payload in (payloads[0], 4096):
                    lengths_summed.add(len(frame.body))
                    assert got[-4:] == scapy_icrc(want), f'scapy disagrees about {want}'
                yield


def patched(frame: bytes, offset: int, new: bytes) -> bytes:
    return frame[:offset] + new + frame[offset + len(new):]


def spoilt(good: Frame) -> Iterator[bytes]:
    """Frames of a steered flow, each with one thing wrong."""
    frame = bytes(good)
    udp = len(frame) - 24 - len(good.body)
    ip = 14 + len(good.tags)
    for length in [*range(ip + 8, udp + 28), *range(len(frame) - 8, len(frame))]:
        yield frame[:length]
    for opcode in range(0x20, 0x100):
        yield bytes(replace(good, opcode=opcode))
    for dport in 0, 4790, 4792, 0xb712:
        yield bytes(replace(good, dport=dport))
    for extra in 1, 2, 3, 4200 - len(good.body):
        yield bytes(replace(good, body=good.body + bytes(extra), checksummed=False))
    for length in 0, 8, 20, len(good.body) + 20, len(good.body) + 28, 0xfffc:
        yield patched(frame, udp + 4, struct.pack('!H', length))
    yield bytes(replace(good, flags=1))
    yield bytes(replace(good, tags=b'\x81\x00\x00\x01' * 3))
    yield patched(frame, ip - 2, b'\x89\x15')
    yield patched(frame, ip, b'\x55')
    for protocol in 0, 6, 44, 60, 136:
        yield patched(frame, ip + (6 if good.ipv6 else 9), bytes([protocol]))
    if not good.ipv6:
        yield patched(frame, ip, b'\x46')
        for fragment in 0x2000, 0x2001, 0x0001, 0x1fff:
            yield bytes(replace(good, fragment=fragment))


def untouched(dev: Device) -> Iterator[None]:
    for peer in PEERS:
        place_flows(dev, peer)
        for length in 64, 1024, 4096:
            good = random_frame(peer, 0x04, length)
            assert dev.send(bytes(good)) != bytes(good), 'the sound frame was not rewritten'
            for frame in spoilt(good):
                got = dev.send(frame)
                assert got == frame, f'{frame.hex()} came out as {got.hex()}'
                yield


if __name__ == '__main__':
    case = {'rewritten': rewritten, 'untouched': untouched}[sys.argv[2]]
    print(sum(1 for _ in case(Device(sys.argv[1]))))
