// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loads the programs that the NIC lacks, and adopts those that it has. Those of another build give
 * way to ours, on the same maps. The device itself says what is there, so nothing is pinned and
 * nothing is kept in a file.
 */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "actuators/packet/packet.h"
#include "actuators/actuators.h"
#include "packet.image.h"

/* Every program of the packet actuator uses this map, and no other program does. */
#define FLOWS_MAP "rocemp_flows"
#define STATE_MAP ".data.packet"

static int find_programs(struct packet *pk, struct error *err)
{
	unsigned int ifindex = pk->nic.ifindex;
	int found = attach_find(&pk->egress, ifindex, ATTACH_TC_EGRESS, FLOWS_MAP, err);

	for (enum attach_hook hook = 0; found >= 0 && hook <= ATTACH_TC_INGRESS; hook++) {
		found = attach_find(&pk->ingress, ifindex, hook, FLOWS_MAP, err);
		if (found > 0)
			break;
	}
	return found < 0 ? error_prefix(err, "%s: ", pk->nic.name) : 0;
}

/* A program that does not use the state cannot show it. */
static bool read_state(const struct attachment *at, struct packet_state *state)
{
	int fd = attach_map_fd(at, STATE_MAP);

	*state = (struct packet_state){};
	if (fd < 0)
		return false;
	bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, state);
	close(fd);
	return true;
}

static int check_abi(const struct attachment *at, struct error *err)
{
	struct packet_state state;

	if (read_state(at, &state) && state.abi != PACKET_ABI)
		return error_set(err, "is of version %u, not %u", state.abi, PACKET_ABI);
	return 0;
}

/* Closes @fd. Gives NULL if it fails. */
static struct packet_state *state_map(int fd)
{
	void *state =
		mmap(NULL, sizeof(struct packet_state), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (fd >= 0)
		close(fd);
	return state == MAP_FAILED ? NULL : state;
}

/* Gives a bit for each hook. What an operator attached is the operator's to upgrade. */
static uint32_t outdated_hooks(const struct packet *pk, uint32_t build)
{
	struct packet_state state;

	return read_state(&pk->egress, &state) && state.build != build ? state.owned : 0;
}

static bool is_outdated(const struct attachment *at, uint32_t outdated)
{
	return at->prog_id && outdated & 1U << at->hook;
}

static int adopt(struct packet *pk, const struct attachment *at, struct error *err)
{
	const char *dev = pk->nic.name;
	struct error why;
	char way_out[128];

	if (!at->prog_id || (!attach_share_maps(at, pk->bpf, &why) && !check_abi(at, &why)))
		return 0;
	if (at->hook < ATTACH_TC_INGRESS)
		snprintf(way_out, sizeof(way_out), "ip link set dev %s %s off", dev,
			 at->hook == ATTACH_XDP_NATIVE ? "xdpdrv" : "xdpgeneric");
	else
		snprintf(way_out, sizeof(way_out), "tc filter del dev %s %s prio %u handle %u bpf",
			 dev, at->hook == ATTACH_TC_EGRESS ? "egress" : "ingress", at->priority,
			 at->handle);
	return error_set(err, "%s: the rocemp program at %s %s; remove it with '%s'", dev,
			 attach_hook_name(at->hook), why.text, way_out);
}

static int load(struct packet *pk, uint32_t outdated, struct error *err)
{
	bool egress = !pk->egress.prog_id || is_outdated(&pk->egress, outdated);
	bool ingress = !pk->ingress.prog_id || is_outdated(&pk->ingress, outdated);

	bpf_program__set_autoload(image_program(pk->bpf, "rocemp_egress"), egress);
	bpf_program__set_autoload(image_program(pk->bpf, "rocemp_xdp"), ingress);
	bpf_program__set_autoload(image_program(pk->bpf, "rocemp_ingress"), ingress);
	if (!image_load(pk->bpf))
		pk->state = state_map(dup(image_map_fd(pk->bpf, STATE_MAP)));
	if (pk->state)
		return 0;
	if (errno == EPERM)
		return error_set(err, "not permitted to load BPF programs; run as root, or with "
				      "CAP_SYS_ADMIN and CAP_NET_ADMIN");
	return error_set(
		err,
		"cannot load the BPF programs: %m; they need Linux 6.1 and libbpf 1.0 or later, "
		"and 'bpftool prog loadall packet.bpf.o' shows the kernel's reason");
}

static int upgrade(struct packet *pk, uint32_t outdated, struct error *err)
{
	const char *ingress =
		pk->ingress.hook == ATTACH_TC_INGRESS ? "rocemp_ingress" : "rocemp_xdp";

	if ((is_outdated(&pk->ingress, outdated) &&
	     attach_replace(&pk->ingress, image_program_fd(pk->bpf, ingress), err)) ||
	    (is_outdated(&pk->egress, outdated) &&
	     attach_replace(&pk->egress, image_program_fd(pk->bpf, "rocemp_egress"), err)))
		return error_prefix(err, "%s: ", pk->nic.name);
	return 0;
}

static int attach(struct packet *pk, struct attachment *at, enum attach_hook hook,
		  const char *program, struct error *err)
{
	/* Set first, so that an agent killed in between leaves nothing that looks an operator's. */
	pk->state->owned |= 1U << hook;
	if (!attach_add(at, pk->nic.ifindex, hook, image_program_fd(pk->bpf, program), err))
		return 0;
	pk->state->owned &= ~(1U << hook);
	return -1;
}

static int attach_ingress(struct packet *pk, struct error *err)
{
	if (pk->ingress.prog_id) {
		error_set(&pk->why_ingress, "it was there already");
		return 0;
	}
	if (!attach(pk, &pk->ingress, attach_xdp_hook(nic_port_name(&pk->nic)), "rocemp_xdp",
		    &pk->why_ingress))
		return 0;
	return attach(pk, &pk->ingress, ATTACH_TC_INGRESS, "rocemp_ingress", err);
}

/*
 * A flow's first packet shows that it is new only once we have watched for long enough. Until then
 * it would have to stay on its own port, so wait: no rule should come too early to take effect.
 */
static void watch(struct packet *pk, bool attached_now)
{
	struct timespec until;
	uint64_t ns;

	if (!attached_now && pk->state->blind_ns)
		return;
	pk->state->blind_ns = packet_now();
	ns = pk->state->blind_ns + pk->state->drain_ns;
	until = (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}

int packet_load(struct packet *pk, struct error *err)
{
	uint32_t build = hash_bytes(packet_image, sizeof(packet_image), 0), outdated;
	bool attach_egress;

	pk->bpf = image_open(packet_image, sizeof(packet_image), "packet_bpf");
	if (!pk->bpf)
		return error_set(err, "cannot open the BPF object: %m; the packet actuator needs "
				      "libbpf 1.0 or later, so use --actuator label");
	if (find_programs(pk, err) || adopt(pk, &pk->egress, err) || adopt(pk, &pk->ingress, err))
		return -1;
	outdated = outdated_hooks(pk, build);
	if (load(pk, outdated, err) || upgrade(pk, outdated, err))
		return -1;
	pk->state->build = build;

	attach_egress = !pk->egress.prog_id;
	if (attach_egress && attach(pk, &pk->egress, ATTACH_TC_EGRESS, "rocemp_egress", err))
		return error_prefix(err, "%s: ", pk->nic.name);
	if (attach_ingress(pk, err)) {
		if (attach_egress)
			attach_remove(&pk->egress);
		return error_prefix(err, "%s: ", pk->nic.name);
	}
	watch(pk, attach_egress);
	return 0;
}

void packet_unload(struct packet *pk)
{
	if (pk->state)
		munmap((void *)pk->state, sizeof(*pk->state));
	bpf_object__close(pk->bpf);
}

/* What an operator attached is the operator's to remove. */
void packet_detach(struct packet *pk)
{
	if (pk->state->owned & 1U << pk->egress.hook)
		attach_remove(&pk->egress);
	if (pk->state->owned & 1U << pk->ingress.hook)
		attach_remove(&pk->ingress);
	pk->state->owned = 0;
}

int packet_check_privilege(struct error *err)
{
	if (bpf_prog_get_next_id(0, &(uint32_t){ 0 }) && errno == EPERM)
		return error_set(err, "not permitted to look at BPF programs; run as root");
	return 0;
}

bool packet_is_attached(const struct nic *nic)
{
	struct attachment at;
	struct error unseen;

	return attach_find(&at, nic->ifindex, ATTACH_TC_EGRESS, FLOWS_MAP, &unseen) > 0;
}

int packet_switch(const struct nic *nic, bool on, struct error *err)
{
	struct packet_state *state;
	struct attachment at;
	int found;

	if (packet_check_privilege(err))
		return -1;
	found = attach_find(&at, nic->ifindex, ATTACH_TC_EGRESS, FLOWS_MAP, err);
	if (found <= 0)
		return found ? error_prefix(err, "%s: ", nic->name) : 0;
	if (check_abi(&at, err))
		return error_prefix(err, "%s: the rocemp program at tc egress ", nic->name);
	state = state_map(attach_map_fd(&at, STATE_MAP));
	if (!state)
		return error_set(err, "%s: cannot open the BPF programs' maps; run as root",
				 nic->name);
	state->enabled = on;
	__atomic_fetch_add(&state->generation, 1, __ATOMIC_RELEASE);
	munmap(state, sizeof(*state));
	return 1;
}

uint64_t packet_counter(const struct packet *pk, enum packet_counter counter)
{
	return attach_counter(packet_map(pk, counters), counter);
}

int packet_command(const struct packet *pk, const struct packet_command *command)
{
	DECLARE_LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = command,
			    .data_size_in = sizeof(*command));

	if (bpf_prog_test_run_opts(image_program_fd(pk->bpf, "rocemp_control"), &run))
		return -1;
	return run.retval ? -1 : 0;
}
