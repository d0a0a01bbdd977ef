/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the program that answers other hosts' probes on one NIC. */
#ifndef ROCEMP_LINUX_REFLECTOR_H
#define ROCEMP_LINUX_REFLECTOR_H

#include "bpf/reflect_abi.h"
#include "base/error.h"
#include "base/key.h"
#include "model/nic.h"

struct reflector;

/* Senders that get answers. The longest match gives the PROBE_F_ flags that are for them alone. */
struct allowance {
	struct reflect_prefix prefix;
	uint32_t flags;
};

/* Adopts one that is on the NIC already, alone or within another program. It allows nobody. */
struct reflector *reflector_open(const struct nic *nic, const struct key *key, struct error *err);
/* It stops answering, and goes unless an operator or the packet actuator attached it. */
void reflector_close(struct reflector *reflector);
/* Closes one that a killed agent left. Gives 1 if there was one, 0 if not, or -1. */
int reflector_clear(const struct nic *nic, struct error *err);

const char *reflector_hook(const struct reflector *reflector);
/* Why it runs at tc and not at XDP, or NULL. */
const char *reflector_fallback(const struct reflector *reflector);

struct allowance allowance_make(const struct addr *addr, uint32_t bits, uint32_t flags);
/* Takes an address, or ADDRESS/LENGTH. */
int allowance_parse(struct allowance *allowance, const char *text, struct error *err);
/* Replaces all allowances. It sorts @list. Gives how many did not fit. */
size_t reflector_allow(struct reflector *reflector, struct allowance *list, size_t n);
/* Sets the flags that every reply carries. */
void reflector_offer(struct reflector *reflector, uint8_t flags);
/* Call it often. It asks senders for about one probe each @slot_ns in all, and answers few more. */
void reflector_pace(struct reflector *reflector, uint64_t slot_ns, uint64_t now_ns);

uint64_t reflector_counter(const struct reflector *reflector, enum reflect_counter counter);

#endif
