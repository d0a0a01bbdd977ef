// SPDX-License-Identifier: GPL-2.0-only
#include "model/claim.h"

void claim_add_peer(struct claim *claim, const struct addr *peer, const struct paths *paths)
{
	uint32_t table = 0;

	while (table < claim->tables.n && !(paths_equal(&claim->tables.at[table], paths) &&
					    paths_equally_fast(&claim->tables.at[table], paths)))
		table++;
	if (table == claim->tables.n)
		paths_share(vec_push(&claim->tables), paths);
	*vec_push(&claim->peers) = (struct claim_peer){ *peer, table };
}

void claim_free(struct claim *claim)
{
	vec_for_each(table, &claim->tables)
		paths_free(table);
	vec_free(&claim->tables);
	vec_free(&claim->peers);
	vec_free(&claim->jobs);
	vec_free(&claim->qps);
	vec_free(&claim->sends);
	vec_free(&claim->bad_links);
	vec_free(&claim->suspect_links);
}
