// SPDX-License-Identifier: GPL-2.0-only
#include "formats/outcome_record.h"

#include "base/text.h"

json_t *member_list_pack(const struct member_list *list)
{
	json_t *items = json_array();

	vec_for_each(number, list)
		json_array_append_new(items, json_integer(*number));
	return items;
}

bool member_list_unpack(const json_t *items, uint32_t nr_members, struct member_list *list)
{
	if (!json_is_array(items) || json_array_size(items) > nr_members)
		return false;
	for (size_t i = 0; i < json_array_size(items); i++) {
		const json_t *item = json_array_get(items, i);

		if (!json_is_integer(item) || (uint64_t)json_integer_value(item) >= nr_members)
			return false;
		*vec_push(list) = json_integer_value(item);
	}
	return true;
}

static json_t *pack_sighting(const struct sighting *sighting)
{
	if (!sighting->seen)
		return NULL;
	return json_pack("[oo]", addr_json(&sighting->src), addr_json(&sighting->dst));
}

static bool unpack_sighting(const json_t *record, const char *key, struct sighting *sighting)
{
	const json_t *pair = json_object_get(record, key);

	sighting->seen = pair;
	return !pair || (addr_from_json(&sighting->src, json_array_get(pair, 0)) &&
			 addr_from_json(&sighting->dst, json_array_get(pair, 1)));
}

static json_t *pack_survey(const struct joint_survey *survey)
{
	return json_pack("{sf sf sI sI sb sb sb sb si so* so* so*}", "load", survey->max_link_load,
			 "bound", survey->lower_bound, "paths", (json_int_t)survey->nr_paths,
			 "unreached", (json_int_t)survey->nr_unreached, "ambiguous",
			 survey->ambiguous, "narrow", survey->narrow, "crosses", survey->crosses,
			 "routed", survey->routed, "looseness", survey->looseness, "draft",
			 pack_sighting(&survey->draft), "loose", pack_sighting(&survey->loose),
			 "partial", pack_sighting(&survey->partial));
}

static bool unpack_survey(json_t *record, struct joint_survey *survey)
{
	json_int_t nr_paths, nr_unreached, looseness;
	int ambiguous, narrow, crosses, routed;
	double load, bound;

	if (json_unpack(record, "{sF sF sI sI sb sb sb sb sI}", "load", &load, "bound", &bound,
			"paths", &nr_paths, "unreached", &nr_unreached, "ambiguous", &ambiguous,
			"narrow", &narrow, "crosses", &crosses, "routed", &routed, "looseness",
			&looseness) ||
	    (uint64_t)looseness > PATHS_BY_CHANCE)
		return false;
	*survey =
		(struct joint_survey){ load,   bound,	nr_paths, nr_unreached,		 ambiguous,
				       narrow, crosses, routed,	  .looseness = looseness };
	return unpack_sighting(record, "draft", &survey->draft) &&
	       unpack_sighting(record, "loose", &survey->loose) &&
	       unpack_sighting(record, "partial", &survey->partial);
}

json_t *outcome_pack(const struct outcome *outcome)
{
	return json_pack("{so so sI so so so so* so*}", "failure", text_json(outcome->failure.text),
			 "survey", pack_survey(&outcome->survey), "unplanned",
			 (json_int_t)outcome->nr_unplanned, "unreachable",
			 member_list_pack(&outcome->unreachable), "absent",
			 member_list_pack(&outcome->absent), "why_absent",
			 text_json(outcome->why_absent.text), "failed",
			 pack_sighting(&outcome->failed), "off",
			 addr_is_none(&outcome->off) ? NULL : addr_json(&outcome->off));
}

bool outcome_unpack(json_t *record, uint32_t nr_members, struct outcome *outcome)
{
	json_t *survey, *unreachable, *absent;
	const char *failure, *why_absent;
	json_int_t nr_unplanned;

	*outcome = (struct outcome){};
	if (json_unpack(record, "{ss so sI so so ss}", "failure", &failure, "survey", &survey,
			"unplanned", &nr_unplanned, "unreachable", &unreachable, "absent", &absent,
			"why_absent", &why_absent) ||
	    !unpack_survey(survey, &outcome->survey) ||
	    !unpack_sighting(record, "failed", &outcome->failed) ||
	    !member_list_unpack(unreachable, nr_members, &outcome->unreachable) ||
	    !member_list_unpack(absent, nr_members, &outcome->absent)) {
		outcome_free(outcome);
		return false;
	}
	if (!addr_from_json(&outcome->off, json_object_get(record, "off")))
		outcome->off = (struct addr){};
	outcome->nr_unplanned = nr_unplanned;
	error_set(&outcome->failure, "%s", failure);
	error_set(&outcome->why_absent, "%s", why_absent);
	return true;
}

void outcome_free(struct outcome *outcome)
{
	vec_free(&outcome->unreachable);
	vec_free(&outcome->absent);
}
