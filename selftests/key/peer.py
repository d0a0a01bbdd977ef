# SPDX-License-Identifier: GPL-2.0-only
"""peer.py ask|serve|reflect FAULT KEY-FILE SELF AGENT: another agent, as the manual describes it.

FAULT is what is wrong with its proof of the key: none, missing, wrong-key, altered, moved (made
for another address) or replayed (made for another request).
"""

import hashlib
import hmac
import json
import socket
import struct
import sys

PORT = 14791
ROLE, FAULT, KEY_FILE, SELF, AGENT = sys.argv[1:]
with open(KEY_FILE, 'rb') as file:
    KEY = hashlib.sha256(file.read().strip() + (b'x' if FAULT == 'wrong-key' else b'')).digest()


def gid(address: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6, '::ffff:' + address)


def mac(purpose: bytes, data: bytes) -> bytes:
    return hmac.digest(KEY, purpose + b'\0' + data, 'sha256')


def sign(message: dict[str, object], purpose: bytes, bound: bytes) -> bytes:
    text = json.dumps(message).encode()[:-1]
    if FAULT == 'missing':
        return text + b'}\n'
    proof = mac(purpose, bound + text).hex().encode()
    return text + (b' ' if FAULT == 'altered' else b'') + b',"mac":"' + proof + b'"}\n'


OWN = gid('192.0.2.99' if FAULT == 'moved' else SELF)


def ask() -> None:
    with socket.create_connection((AGENT, PORT), 20, (SELF, 0)) as sock:
        request = {'version': 1, 'traffic': True}
        sock.sendall(sign(request, b'request', OWN + gid(AGENT) + bytes(32)))
        print(sock.makefile().readline(), end='')


def serve() -> None:
    """With the fault "replayed", only its first reply is true."""
    hops = ['10.0.3.1', '10.0.2.1', '10.0.1.1']
    claim = {'version': 1, 'tables': [{'paths': [hops]}], 'peers': [[AGENT, 0]],
             'jobs': [], 'bad_links': [], 'suspect_links': []}
    reply = {'version': 1, 'result': {'revision': 1, 'claim': claim, 'urgent': True,
                                      'draft': False, 'flows': 1, 'failed': []}}
    line = b''
    with socket.create_server((SELF, PORT)) as server:
        while True:
            with server.accept()[0] as sock:
                request = bytes.fromhex(json.loads(sock.makefile().readline())['mac'])
                if FAULT != 'replayed' or not line:
                    line = sign(reply, b'reply', gid(AGENT) + OWN + request)
                sock.sendall(line)


def reflect() -> None:
    high, low = (0, 0) if FAULT == 'missing' else struct.unpack('!8xII16x', mac(b'probe', OWN))
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind((SELF, PORT))
        while True:
            magic, seq, block = struct.unpack_from('!I4xII', sock.recv(65536))
            sock.sendto(struct.pack('!IBB2xIIIIQ', magic ^ high, 1, 3, seq ^ low, block, 0, seq, 0),
                        (AGENT, PORT + 1))


{'ask': ask, 'serve': serve, 'reflect': reflect}[ROLE]()
