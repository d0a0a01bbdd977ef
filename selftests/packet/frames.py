# SPDX-License-Identifier: GPL-2.0-only
"""Builds RoCEv2 frames, with the ICRC summed in full, and sends them past a device's hooks."""

import ipaddress
import select
import socket
import struct
import zlib
from dataclasses import dataclass

ETH_P_ALL = 3
ROCE_PORT = 4791


def checksum(data: bytes) -> int:
    """The Internet checksum of an even number of bytes."""
    return 0xffff - int.from_bytes(data, 'big') % 0xffff


@dataclass
class Frame:
    src: str
    dst: str
    port: int = 0xc000
    opcode: int = 0x0a
    qpn: int = 17
    psn: int = 0
    ack_request: bool = False
    flags: int = 0
    body: bytes = b''
    tclass: int = 0
    label: int = 0
    ttl: int = 64
    ident: int = 0
    fragment: int = 0x4000
    tags: bytes = b''
    checksummed: bool = False
    dport: int = ROCE_PORT

    @property
    def ipv6(self) -> bool:
        return ':' in self.dst

    def addresses(self) -> bytes:
        return ipaddress.ip_address(self.src).packed + ipaddress.ip_address(self.dst).packed

    def __bytes__(self) -> bytes:
        length = 24 + len(self.body)
        addresses = self.addresses()
        if self.ipv6:
            ip = struct.pack('!IHBB', 6 << 28 | self.tclass << 20 | self.label, length, 17,
                             self.ttl) + addresses
            masked = b'\x6f\xff\xff\xff' + ip[4:7] + b'\xff' + addresses
        else:
            ip = struct.pack('!BBHHHBB', 0x45, self.tclass, 20 + length, self.ident,
                             self.fragment, self.ttl, 17)
            masked = b'\x45\xff' + ip[2:8] + b'\xff\x11\xff\xff' + addresses
            ip += struct.pack('!H', checksum(ip + addresses) % 0xffff) + addresses
        udp = struct.pack('!HHH', self.port, self.dport, length)
        bth = struct.pack('!BBHII', self.opcode, self.flags, 0xffff, self.qpn,
                          self.ack_request << 31 | self.psn)
        icrc = zlib.crc32(b'\xff' * 8 + masked + udp + b'\xff\xff' + bth[:4] + b'\xff' + bth[5:] +
                          self.body)
        payload = bth + self.body + struct.pack('<I', icrc)
        check = 0
        if self.checksummed:
            check = checksum(addresses + struct.pack('!HH', 17, length) + udp + payload)
        return (b'\x02\0\0\0\0\x02\x02\0\0\0\0\x01' + self.tags +
                (b'\x86\xdd' if self.ipv6 else b'\x08\x00') + ip + udp +
                struct.pack('!H', check) + payload)


class Device:
    def __init__(self, name: str) -> None:
        self.out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.out.bind((name, 0))
        self.tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.tap.bind((name, ETH_P_ALL))
        self.tap.settimeout(5)

    def send(self, frame: bytes) -> bytes:
        """Gives the frame as it left, after tc egress."""
        # Frames that came the other way would fill the socket.
        while select.select([self.tap], [], [], 0)[0]:
            self.tap.recv(1)
        self.out.send(frame)
        while True:
            seen, source = self.tap.recvfrom(16384)
            # The host's own frames, such as ARP for an agent, have other addresses.
            if source[2] == socket.PACKET_OUTGOING and seen[:12] == frame[:12]:
                return seen
