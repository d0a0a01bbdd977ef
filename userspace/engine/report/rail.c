// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/views.h"
#include "engine/state/naming.h"

static json_t *bond_member_json(const struct device *device, unsigned int n)
{
	const struct bond_member *member = &device->nic.bond.members[n];
	enum health_state state = HEALTH_UNKNOWN;
	struct link_health link;

	for (uint32_t next = 0; health_link_next(device->health, &next, &link);)
		if (link.role == LINK_LOCAL && link.key.member == n + 1)
			state = MAX(state, link.state);
	return json_string(member->up ? health_state_name(state) : "down");
}

static json_t *rail_notes(const struct device *device, const struct rail_view *view)
{
	json_t *notes = json_array();
	struct error why;

	if (!addr_is_none(&view->worst))
		json_array_append_new(notes, json_sprintf("%s %s %s; see 'rocemp link show'",
							  device->nic.name,
							  view->state == RAIL_LOSSY ?
								  "loses packets on every path to" :
								  "gets no answer from",
							  addr_str(&view->worst)));
	if (nic_check_bond(&device->nic, &why))
		json_array_append_new(notes, text_json(why.text));
	if (device->io->ops->nic_check_subnet(device->io, &device->nic, &why))
		json_array_append_new(notes, text_json(why.text));
	return notes;
}

static json_t *rail_trouble(const struct device *device, const struct rail_view *view)
{
	const struct link_health *link = &view->worst_link;

	if (!view->nr_bad_links)
		return json_null();
	return json_sprintf("%s: the link to %s is %s (bad links: %u); see 'rocemp link show'",
			    device->nic.name, link_str(device, link),
			    health_state_name(link->state), view->nr_bad_links);
}

static json_t *rail_number(const struct device *device, const struct job *job)
{
	vec_for_each(each, &device->engine->jobs)
		vec_for_each(member, &(*each)->locals)
			if ((!job || job == *each) && (*member)->device == device)
				return json_integer((*member)->rail);
	return json_null();
}

static json_t *rail_row(const struct device *device, const struct job *job)
{
	const struct nic *nic = &device->nic;
	struct rail_view view = rail_view(device, job, NULL);
	bool rdma = nic->rdma_port, v4 = !addr_is_none(&nic->addr4);
	json_t *row =
		json_pack("{so so}", "dev", text_json(nic->name), "rail", rail_number(device, job));
	json_t *members = json_object();

	for (unsigned int i = 0; i < nic->bond.nr_members; i++)
		json_object_set_new(members, nic->bond.members[i].name,
				    bond_member_json(device, i));
	json_object_set_new(row, "rdma_dev", rdma ? text_json(nic->rdma_name) : json_null());
	json_object_set_new(row, "rdma_port", rdma ? json_integer(nic->rdma_port) : json_null());
	json_object_set_new(row, "gid_index",
			    rdma ? json_integer(v4 ? nic->gid4 : nic->gid6) : json_null());
	json_object_set_new(row, "address", addr_json(v4 ? &nic->addr4 : &nic->addr6));
	json_object_set_new(row, "numa_node",
			    nic->numa_node < 0 ? json_null() : json_integer(nic->numa_node));
	json_object_set_new(row, "state", json_string(rail_state_names[view.state]));
	json_object_set_new(row, "peers", json_integer(view.nr_peers));
	json_object_set_new(row, "reached", json_integer(view.nr_reached));
	json_object_set_new(row, "members", members);
	json_object_set_new(row, "trouble", rail_trouble(device, &view));
	json_object_set_new(row, "notes", rail_notes(device, &view));
	return row;
}

int rail_show(struct request *request)
{
	const struct engine *engine = request->engine;
	const struct job *job =
		request->name ? job_find(engine, request->name, request->err) : NULL;

	if ((request->name && !job) || request_check_dev(request))
		return -1;
	for (size_t i = 0, n = 0; i < engine->config.nr_devs; i++) {
		const char *absence = engine->absences[i].text;
		const struct device *device = *absence ? NULL : engine->devices.at[n++];

		if (device ? !request_wants_device(request, device) : !!request_dev(request))
			continue;
		json_array_append_new(request->rows,
				      device ? rail_row(device, job) :
					       json_pack("{so ss s[o]}", "dev",
							 text_json(engine->config.devs[i]), "state",
							 rail_state_names[RAIL_ABSENT], "notes",
							 text_json(absence)));
	}
	return 0;
}

static enum rail_state member_state(const struct member *member)
{
	struct intern silent = INTERN_INIT(struct addr);
	enum rail_state state = member->device ?
					rail_view(member->device, member->job, &silent).state :
					member->state;

	intern_free(&silent);
	/* Its silence is the rail's fault only if it has an agent to answer. */
	return member->silent && state != RAIL_UNKNOWN ? MAX(state, RAIL_CUT_OFF) : state;
}

/* Why the job should keep off a rail, or NULL. Every host reaches the same verdict. */
static json_t *rail_objection(const struct job *job, uint32_t rail)
{
	const struct member *worst = NULL;
	unsigned int most = RAIL_DEGRADED;
	size_t n;
	const struct member *lacking = job_lacks_rail(job, rail, &n);

	if (lacking)
		return json_sprintf("rail %u is left out: the host of %s lacks it", rail,
				    addr_str(&lacking->addr));
	vec_for_each(member, &job->members) {
		unsigned int state = member->rail == rail ? member_state(member) : RAIL_UNKNOWN;

		if (state > most) {
			most = state;
			worst = member;
		}
	}
	return worst ? json_sprintf("rail %u is left out: %s is %s", rail, addr_str(&worst->addr),
				    rail_state_names[most]) :
		       NULL;
}

static json_t *rail_port(const struct device *device)
{
	return json_pack("{so si}", "rdma_dev", text_json(device->nic.rdma_name), "rdma_port",
			 device->nic.rdma_port);
}

static void job_advise(const struct job *job, json_t *ports, json_t *notes)
{
	for (uint32_t rail = 0; rail < job->rails.nr_rails; rail++) {
		json_t *objection = rail_objection(job, rail);

		json_array_append_new(notes, objection);
		vec_for_each(member, &job->locals)
			if (!objection && (*member)->rail == rail)
				json_array_append_new(ports, rail_port((*member)->device));
	}
	vec_for_each(member, &job->members) {
		if (member->device || member->state != RAIL_UNKNOWN)
			continue;
		json_array_append_new(
			notes,
			json_sprintf("no agent tells of %s; its rails are judged from the outside",
				     addr_str(&member->addr)));
		break;
	}
}

static void host_advise(const struct engine *engine, json_t *ports, json_t *notes)
{
	json_array_append_new(notes, json_string("there is no job, so only this host is judged"));
	vec_for_each(device, &engine->devices) {
		enum rail_state state = rail_view(*device, NULL, NULL).state;

		if (state <= RAIL_DEGRADED)
			json_array_append_new(ports, rail_port(*device));
		else
			json_array_append_new(notes, json_sprintf("%s is left out: it is %s",
								  (*device)->nic.name,
								  rail_state_names[state]));
	}
}

int rail_advise(struct request *request)
{
	json_t *ports, *notes;
	struct job *job;

	if (request_job(request, &job))
		return -1;
	ports = json_array();
	notes = json_array();
	if (!job)
		host_advise(request->engine, ports, notes);
	else if (!job->nr_polling)
		job_advise(job, ports, notes);
	request->result = json_pack("{sb so so}", "running", job && job->nr_polling, "ports", ports,
				    "notes", notes);
	return 0;
}
