// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/drain.h"

#include "engine/state/scan.h"

#define DRAINS_FILE "drains.json"
#define DRAINS_VERSION 1

struct drain *drain_find(const struct engine *engine, const char *name)
{
	vec_for_each(drain, &engine->drains)
		if (!strcasecmp((*drain)->name, name))
			return *drain;
	return NULL;
}

bool drain_has_link(const struct drain *drain, const struct addr *from, const struct addr *to)
{
	return intern_find(&drain->links, &(struct link_key){ .to = *to }) != INTERN_NONE ||
	       intern_find(&drain->links, &(struct link_key){ *from, .to = *to }) != INTERN_NONE;
}

bool drains_have_caller(const struct engine *engine, const struct addr *addr)
{
	vec_for_each(drain, &engine->drains)
		if (intern_find(&(*drain)->callers, addr) != INTERN_NONE)
			return true;
	return false;
}

static void drain_free(struct drain *drain)
{
	if (!drain)
		return;
	free(drain->name);
	intern_free(&drain->links);
	intern_free(&drain->callers);
	intern_free(&drain->hosts);
	free(drain);
}

static json_t *addrs_pack(const struct intern *addrs)
{
	return addrs_json(addrs->n ? intern_key(addrs, 0) : NULL, addrs->n);
}

static json_t *drain_pack(const struct drain *drain)
{
	json_t *links = json_array();

	for (uint32_t i = 0; i < drain->links.n; i++)
		json_array_append_new(
			links, json_string(link_key_format(intern_key(&drain->links, i)).text));
	return json_pack("{ss so so so}", "name", drain->name, "links", links, "callers",
			 addrs_pack(&drain->callers), "hosts", addrs_pack(&drain->hosts));
}

static bool addrs_unpack(struct intern *addrs, const json_t *list)
{
	struct addr addr;

	for (size_t i = 0; i < json_array_size(list); i++)
		if (!addr_from_json(&addr, json_array_get(list, i)) ||
		    intern_add(addrs, &addr) == SCAN_MAX_HOSTS)
			return false;
	return true;
}

static bool drain_merge(struct drain *drain, const json_t *record)
{
	const json_t *links = json_object_get(record, "links");
	struct link_key key;

	for (size_t i = 0; i < json_array_size(links); i++)
		if (!link_key_parse(&key, json_string_value(json_array_get(links, i)) ?: "") ||
		    intern_add(&drain->links, &key) == DRAIN_MAX_LINKS)
			return false;
	return addrs_unpack(&drain->callers, json_object_get(record, "callers")) &&
	       addrs_unpack(&drain->hosts, json_object_get(record, "hosts"));
}

static bool name_is_sound(const char *name)
{
	for (const char *c = name; *c; c++)
		if (*c < ' ' || *c > '~')
			return false;
	return *name && strlen(name) <= DRAIN_MAX_NAME;
}

/* Gives a new drain, with what @old has if that is not NULL. */
static struct drain *drain_unpack(const json_t *record, const struct drain *old, struct error *err)
{
	const char *name = json_string_value(json_object_get(record, "name")) ?: "";
	json_t *before = old ? drain_pack(old) : NULL;
	struct drain *drain = xcalloc(1, sizeof(*drain));
	bool sound;

	*drain = (struct drain){ xstrdup(old ? old->name : name), INTERN_INIT(struct link_key),
				 INTERN_INIT(struct addr), INTERN_INIT(struct addr) };
	sound = name_is_sound(name) && drain_merge(drain, before) && drain_merge(drain, record);
	json_decref(before);
	if (sound)
		return drain;
	drain_free(drain);
	error_set(err, "a drain has a name of up to %d printable bytes, and up to %d links",
		  DRAIN_MAX_NAME, DRAIN_MAX_LINKS);
	return NULL;
}

/* Puts @new in the place of @old. Either may be NULL. It takes @new, even if it fails. */
static int drains_replace(struct engine *engine, const struct drain *old, struct drain *new,
			  struct error *err)
{
	json_t *records = json_array();
	struct io *io = engine->io;
	size_t n = 0;

	vec_for_each(drain, &engine->drains)
		if (*drain != old)
			json_array_append_new(records, drain_pack(*drain));
	if (new)
		json_array_append_new(records, drain_pack(new));
	if (io->ops->store_write(io, STORE_STATE, DRAINS_FILE,
				 json_pack("{si so}", "version", DRAINS_VERSION, "drains", records),
				 err)) {
		drain_free(new);
		return -1;
	}
	vec_for_each(drain, &engine->drains) {
		if (*drain == old)
			drain_free(*drain);
		else
			engine->drains.at[n++] = *drain;
	}
	engine->drains.n = n;
	if (new)
		*vec_push(&engine->drains) = new;
	engine_tell(engine, drains_changed, engine);
	return 0;
}

static size_t drain_size(const struct drain *drain)
{
	return (size_t)drain->links.n + drain->callers.n + drain->hosts.n;
}

int drain_add(struct engine *engine, const json_t *record, struct error *err)
{
	const struct drain *old =
		drain_find(engine, json_string_value(json_object_get(record, "name")) ?: "");
	struct drain *new;

	if (!old && engine->drains.n == DRAINS_MAX)
		return error_set(err, "there are %d drains already; undrain one", DRAINS_MAX);
	new = drain_unpack(record, old, err);
	if (!new)
		return -1;
	/* An order is repeated until the QPs have left. */
	if (old && drain_size(old) == drain_size(new)) {
		drain_free(new);
		return 0;
	}
	if (drains_replace(engine, old, new, err))
		return -1;
	if (!old)
		io_log(engine->io, "%s is drained", new->name);
	return 0;
}

int drain_remove(struct engine *engine, const struct drain *drain, struct error *err)
{
	char *name = xstrdup(drain->name);
	int ret = drains_replace(engine, drain, NULL, err);

	if (!ret)
		io_log(engine->io, "%s is drained no more", name);
	free(name);
	return ret;
}

static int drains_take(void *context, json_t *value, int64_t written_at, struct error *err)
{
	const json_t *records = json_object_get(value, "drains");
	struct engine *engine = context;

	if (json_integer_value(json_object_get(value, "version")) != DRAINS_VERSION)
		return error_set(err, "it is not of version %d", DRAINS_VERSION);
	for (size_t i = 0; i < json_array_size(records) && engine->drains.n < DRAINS_MAX; i++) {
		struct drain *drain = drain_unpack(json_array_get(records, i), NULL, err);

		if (!drain)
			return -1;
		*vec_push(&engine->drains) = drain;
	}
	return 0;
}

int drains_load(struct engine *engine, struct error *err)
{
	int ret = engine->io->ops->store_load(engine->io, STORE_STATE, DRAINS_FILE, drains_take,
					      engine, err);

	engine_tell(engine, drains_changed, engine);
	return ret;
}

void drains_free(struct engine *engine)
{
	vec_for_each(drain, &engine->drains)
		drain_free(*drain);
	vec_free(&engine->drains);
}
