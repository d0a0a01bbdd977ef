#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The cases of unit/sim_cluster.c with 256 engines, which the sanitizers would make too slow.

CMOCKA_MESSAGE_OUTPUT=TAP exec "$(dirname "$0")/../../build/rocemp-sim-cluster"
