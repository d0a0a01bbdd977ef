// SPDX-License-Identifier: GPL-2.0-only
/*
 * A search sends all its probes to QP 0, so a switch that hashes the destination QP too looks like
 * any other. Here known ports are sent to other QPs. When one strays, a probe to QP 0 follows, as
 * the fabric may simply have changed.
 */
#include "model/audit.h"

#include "base/util.h"

/* QPs 0 and 1 are for management, and the last for multicast. */
#define QPN_FIRST 2
#define QPN_LAST 0xfffffe

/* One stray probe may have met a route that flapped. */
#define STRAYS_NEEDED 5
/* So many agreements in a row clear the suspicion that it raised. */
#define AGREEMENTS_AFTER_STRAY (2 * AUDIT_AGREEMENTS)
/* A switch that sprays sends probes to QP 0 as traced by chance, so more of them must follow. */
#define CONTROLS_NEEDED (STRAYS_NEEDED + AUDIT_AGREEMENTS)
#define MAX_LOSSES 16

uint8_t paths_telling_hop(const struct paths *paths)
{
	uint32_t most = 1;
	uint8_t best = 0;

	for (uint32_t ttl = 2; ttl <= paths->nr_hops; ttl++) {
		uint32_t n = paths_count_ways(paths, ttl);

		if (n > most) {
			most = n;
			best = ttl;
		}
	}
	return best;
}

uint32_t audit_any_qpn(uint64_t *rng)
{
	return QPN_FIRST + rng_below(rng, QPN_LAST - QPN_FIRST + 1);
}

struct audit *audit_new(struct paths *paths, uint8_t ttl)
{
	struct audit *audit = xcalloc(1, sizeof(*audit));

	audit->paths = *paths;
	audit->ttl = ttl;
	/*
	 * Among four ways, each agreement says twice as much. Above the first tier, few may hash.
	 */
	audit->needed = ttl == 2 && paths_count_ways(paths, ttl) >= 4 ? AUDIT_AGREEMENTS / 2 :
									AUDIT_AGREEMENTS;
	return audit;
}

void audit_free(struct audit *audit)
{
	if (audit)
		paths_free(&audit->paths);
	free(audit);
}

uint32_t audit_next(const struct audit *audit, struct search_probe *probe, uint64_t *rng)
{
	*probe = (struct search_probe){ audit->paths.ports[audit->path][PORT_ROCE], PORT_ROCE,
					audit->ttl };
	return audit->control ? 0 : audit_any_qpn(rng);
}

/* Each path has another switch answer, and so draws on another budget of replies. */
static void audit_advance(struct audit *audit)
{
	audit->path = (audit->path + 1) % audit->paths.n;
	audit->control = audit->nr_controls >= STRAYS_NEEDED;
}

void audit_answer(struct audit *audit, const struct addr *hop)
{
	bool agrees = addr_equal(hop, &path_hops(&audit->paths, audit->path)[audit->ttl - 1]);

	audit->nr_lost = 0;
	if (!agrees) {
		if (audit->control)
			audit->verdict = AUDIT_UNSTEADY;
		audit->control = true;
		return;
	}
	if (audit->control) {
		audit->nr_agreed = 0;
		audit->needed = AGREEMENTS_AFTER_STRAY;
		if (++audit->nr_controls == CONTROLS_NEEDED)
			audit->verdict = AUDIT_BY_QP;
	} else if (++audit->nr_agreed == audit->needed) {
		audit->verdict = AUDIT_FIRM;
	}
	audit_advance(audit);
}

void audit_lost(struct audit *audit, bool telling)
{
	audit->nr_lost += telling;
	if (audit->nr_lost == MAX_LOSSES)
		audit->verdict = AUDIT_SILENT;
	if (!audit->control)
		audit_advance(audit);
}
