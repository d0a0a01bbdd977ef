# SPDX-License-Identifier: GPL-2.0-only
"""age.py PROGRAM-ID SECONDS: shortens the lease in struct packet_state, and has flows notice."""
import json
import struct
import subprocess
import sys

# abi, enabled, generation, table, drain_ns, blind_ns, lease_ns
HEAD = struct.Struct('=4I3Q')
GENERATION, LEASE = 2, 6
KEY = ['key', '0', '0', '0', '0']


def bpftool(*words):
    return json.loads(subprocess.check_output(['bpftool', '-j', *map(str, words)]))


state = next(i for i in bpftool('prog', 'show', 'id', sys.argv[1])['map_ids']
             if bpftool('map', 'show', 'id', i).get('name') == '.data.packet')
value = bytearray(int(byte, 16) for byte in bpftool('map', 'lookup', 'id', state, *KEY)['value'])
fields = list(HEAD.unpack_from(value))
fields[GENERATION] += 1
fields[LEASE] = max(fields[LEASE] - int(sys.argv[2]) * 10**9, 0)
HEAD.pack_into(value, 0, *fields)
bpftool('map', 'update', 'id', state, *KEY, 'value', *value)
