# SPDX-License-Identifier: GPL-2.0-only
# Turns the lines of 'rocemp topo --edges' into files under `dir`: for each switch, and for the
# hosts together, NAME.ip and NAME.tc (batches) and NAME.sysctl; NAME.routes, a batch for when all
# links are up; and the tables that fabric.sh reads.
#
# Cable c has two ports: 2c at its lower node and 2c + 1 at its upper one. A host with
# several cables bonds them. With `plugged` or `unplugged` set to a member, such as h3-1, this
# only prints "SWITCH COMMAND" lines that bring the routes to its host up to date. With `reroute`, it
# does so for all routes. Routes avoid the ports in `shut`, each given as SWITCH/DEVICE.

function fail(message) {
	print "fabric: " message >"/dev/stderr"
	failed = 1
	exit 1
}

function peer(p) { return p % 2 ? p - 1 : p + 1 }
function is_host(name) { return name ~ /^h/ }
function is_leaf(name) { return level[name] == 1 }
function faces_host(p) { return is_host(node[p - p % 2]) }
function is_bridged(p) { return vxlan == "bridged" && is_host(node[peer(p)]) }
function is_member(p) { return bond != "off" && faces_host(p) }

# The cables of a bond share their addresses, at the switches too, as with MLAG.
function first_port(p) { return is_member(p) ? ports[node[p - p % 2], 0] + p % 2 : p }

function mac(p) {
	p = first_port(p)
	return sprintf("02:00:00:00:%02x:%02x", int(p / 256), p % 256)
}

# An address without its last part. Tests compare text, so IPv6 takes its shortest form.
function host_net(name,    n) {
	n = substr(name, 2)
	return v6 ? "fd00::" (n + 0 ? n ":" : "") : "10.0." n "."
}

function host_prefix(name) { return host_net(name) (v6 ? "0/112" : "0/24") }

# Park and Miller's generator, so that a seed means the same under every awk.
function random(n) {
	state = state * 16807 % 2147483647
	return state % n
}

function emit(name, kind, line) {
	name = (is_host(name) ? "hosts" : name) "." kind
	text[name] = text[name] line "\n"
}

function sysctl(name, key, value) { emit(name, "sysctl", "net/ipv" family "/" key " = " value) }

function port_add(p, name, other, lane) {
	if (!(name in nr_ports) && !is_host(name)) {
		switches[nr_switches++] = name
		level[name] = int(substr(name, 2))
		if (level[name] > height)
			height = level[name]
	}
	ports[name, nr_ports[name]++] = p
	node[p] = name
	dev[p] = !is_host(name) ? other "-" lane : bond == "off" ? name : name "-" lane
	routed[p] = (is_host(name) ? name : dev[p]) (vlan && (is_host(name) || is_host(other)) ? "." vlan : "")
}

# Random addresses are all even, so that no two form a /31.
function address_next(    n) {
	n = nr_addresses++
	if (addresses == "random") {
		do
			n = 2 * (1 + random(32767))
		while (n in taken)
		taken[n] = 1
	}
	return v6 ? sprintf("fd01::1:%x", n) : sprintf("172.16.%d.%d", int(n / 256), n % 256)
}

function port_address(p,    host) {
	host = node[p - p % 2]
	if (is_host(host)) {
		address[p] = host_net(host) (p % 2 ? 1 : 2)
		prefix[p] = (v6 ? 112 : 24) - (vxlan == "bridged") * (v6 ? 16 : 8)
	} else {
		address[p] = address_next()
		prefix[p] = (v6 ? 128 : 32) - (addresses != "random")
	}
}

# Links between switches have room for a tunnel's headers.
function port_mtu(p) { return mtu + (vxlan != "off" && !faces_host(p)) * (v6 ? 70 : 50) }

function port_end(p) {
	return "name " dev[p] " address " mac(p) " mtu " port_mtu(p) " numtxqueues 1 numrxqueues 1" \
		(is_host(node[p]) ? "" : " netns " node[p])
}

function via(p) { return "via " address[peer(p)] " dev " routed[p] " onlink" }

# Gives the device `link`, which is the port's own or its bond, the port's address.
function link_configure(p, link,    name, bare) {
	name = node[p]
	bare = v6 && is_host(name) ? "" : " addrgenmode none"
	if (bare)
		emit(name, "ip", "link set " link bare)
	emit(name, "ip", "link set " link " up")
	if (routed[p] != link) {
		emit(name, "ip", "link add link " link " name " routed[p] " type vlan id " vlan)
		emit(name, "ip", "link set " routed[p] " addrgenmode none")
		emit(name, "ip", "link set " routed[p] " up")
	}
	emit(name, "ip", "address add " address[p] "/" prefix[p] " dev " routed[p] \
		(is_host(name) ? "" : " noprefixroute") (v6 ? " nodad" : ""))
	emit(name, "ip", "neighbour add " address[peer(p)] " lladdr " mac(peer(p)) " dev " routed[p])
}

function port_configure(p,    name) {
	name = node[p]
	if (is_bridged(p)) {
		emit(name, "ip", "link set " dev[p] " addrgenmode none")
		emit(name, "ip", "link set " dev[p] " up")
	} else if (!is_member(p) || !is_host(name)) {
		link_configure(p, dev[p])
	} else {
		if (p == first_port(p)) {
			emit(name, "ip", "link add name " name " address " mac(p) " mtu " mtu \
				" type bond mode balance-xor miimon 20 xmit_hash_policy " bond)
			link_configure(p, name)
		}
		emit(name, "ip", "link set " dev[p] " master " name)
	}
	# A bucket of two frames makes up for late timers. The queue is too deep to overflow.
	emit(name, "tc", sprintf("qdisc add dev %s root tbf rate %.0fbit burst %d limit 256m", dev[p],
				 rate * 1e6 * speed[int(p / 2)], 2 * (mtu + 18)))
	print address[p], name, dev[p] >(dir "/addresses")
	print name, node[peer(p)], lanes[int(p / 2)], dev[p], dev[peer(p)] >(dir "/links")
}

# Every host's address is local to the one namespace, so its own table must come before "local".
function host_configure(p,    name, table, q) {
	name = node[p]
	table = " table " (1000 + substr(name, 2))
	emit(name, "ip", "route add default " (vxlan == "bridged" ? "dev " name : via(p)) " src " address[p] table)
	for (q = 0; vxlan == "bridged" && q < 2 * nr_cables; q += 2)
		if (q != p && is_host(node[q]))
			emit(name, "ip", "neighbour add " address[q] " lladdr " mac(q) " dev " name)
	emit(name, "ip", "route add throw " address[p] table)
	emit("h", "rules", "pref 10 iif lo oif " routed[p] table)
	emit("h", "rules", "pref 11 iif lo from " address[p] table)
	emit("h", "rdma", "link add rxe" substr(name, 2) " type rxe netdev " name)
	if (!v6) {
		sysctl(name, "conf/" routed[p] "/accept_local", 1)
		sysctl(name, "conf/" routed[p] "/arp_ignore", 1)
	}
	print substr(name, 2), address[p], routed[p] >(dir "/hosts")
}

# IPv6 has no sysctl to answer from the inbound interface. An error inherits the mark of the packet
# that caused it, and the mark picks a route whose source is that interface.
function port_answer_inbound(p,    name, table) {
	name = node[p]
	table = 1000 + p
	mark[p] = table
	emit(name, "ip", "rule add pref 10 iif lo fwmark " table " table " table)
	emit(name, "ip", "route add fd00::/100 " via(p) " src " address[p] " table " table)
}

# The settings that selftests/fabric/crc_hash.bpf.c reads, without the seed, which follows them.
function crc_word(name) {
	return sprintf("%x%02x", (crc_fields ~ /port/) + 2 * (crc_fields ~ /ttl/) + 4 * (crc_fields ~ /qp/),
		       (level[name] - 1) * crc_offset % 32)
}

# A switch's ports share its actions by their index. Faults take the first preference.
function port_filter(p,    name, filter, actions) {
	name = node[p]
	filter = "filter add dev " dev[p] " ingress "
	# A tunnel would send all unmarked packets by one cached route.
	if (p in mark || vxlan != "off")
		actions = " action skbedit mark " (p in mark ? mark[p] : 1) " pipe"
	if (has_crc)
		actions = actions " action skbedit index 1 pipe action bpf index 1"
	if (actions || policer)
		emit(name, "tc", "qdisc add dev " dev[p] " clsact")
	if (policer)
		emit(name, "tc", filter "pref 2 protocol " (v6 ? "ipv6" : "ip") " u32 match u8 1 0xff at " \
			(v6 ? 7 : 8) " action police index 1")
	if (actions)
		emit(name, "tc", filter "pref 3 matchall" actions)
}

function switch_filter(name, own_seed,    i) {
	if (has_crc) {
		emit(name, "tc", sprintf("actions add action skbedit priority %s:%x pipe index 1",
					 crc_word(name), own_seed % 65536))
		emit(name, "tc", "actions add action bpf object-file crc_hash.bpf.o section action index 1")
		print name, crc_word(name) >(dir "/hashes")
	}
	if (policer)
		emit(name, "tc", "actions add action police pkts_rate " policer " pkts_burst " policer \
			" conform-exceed drop/continue index 1")
	for (i = 0; i < nr_ports[name]; i++)
		port_filter(ports[name, i])
}

function switch_configure(name, number,    i, own_seed) {
	own_seed = seed * 1000 + 1 + (hash == "same" ? 0 : number)
	emit(name, "ip", "link set lo up")
	if (reply == "loopback") {
		loopback[name] = address_next()
		emit(name, "ip", "address add " loopback[name] " dev lo" (v6 ? " nodad" : ""))
		print loopback[name], name >(dir "/addresses")
	} else if (v6) {
		sysctl(name, "fwmark_reflect", 1)
		for (i = 0; i < nr_ports[name]; i++)
			if (vxlan == "off" || (vxlan == "routed" && faces_host(ports[name, i])))
				port_answer_inbound(ports[name, i])
	} else {
		sysctl(name, "icmp_errors_use_inbound_ifaddr", 1)
	}
	sysctl(name, "conf/all/forwarding", 1)
	switch_filter(name, own_seed)
	# Addresses, protocol and ports. Only policy 1 heeds the hash that a packet carries.
	sysctl(name, "fib_multipath_hash_policy", crc == "off" && !no_fields ? 3 : 1)
	if (!no_fields)
		sysctl(name, "fib_multipath_hash_fields", 55)
	if (seeded)
		emit(name, "sysctl", "net/ipv4/fib_multipath_hash_seed = " own_seed)
	if (icmp_limit == "off")
		sysctl(name, v6 ? "icmp/ratemask" : "icmp_ratemask", 0)
	else
		sysctl(name, v6 ? "icmp/ratelimit" : "icmp_ratelimit", 1000)
	print name >(dir "/switches")
}

function route_prefix(target) { return is_host(target) ? host_prefix(target) : vtep[target] }

function route_begin(name, target) {
	return "route replace " route_prefix(target) (name in loopback ? " src " loopback[name] : "")
}

# Linux divides the range of hashes among a route's next hops, but takes the hash modulo the buckets of
# a resilient group. A group with a bucket for each member is therefore plain modulo. The number of
# buckets cannot change, so it is part of the group's id.
function route_by_group(name, target, members, n,    buckets, id) {
	buckets = crc == "resilient" ? 256 : n
	id = 10000 * buckets + ports[target, 0]
	return "nexthop replace id " id " group " substr(members, 2) " type resilient buckets " buckets \
		" idle_timer 0\n" route_begin(name, target) " nhid " id
}

function port_is_open(p) {
	return dev[p] != unplugged && !index(" " shut " ", " " node[p] "/" dev[p] " ")
}

# Routes to a host, or to a leaf's end of its tunnels, over each port that leads `up` or down to a
# node of `reached`.
function route_add(name, target, up, reached,    i, p, n, hops, members) {
	for (i = 0; i < nr_ports[name]; i++) {
		p = ports[name, i]
		if (p % 2 != up && node[peer(p)] in reached && port_is_open(p)) {
			hops = hops " nexthop " via(p)
			members = members "/" (p + 1)
			n++
		}
	}
	if (!n)
		return
	reached[name] = 1
	routes[name, target] = crc == "off" || n == 1 ? route_begin(name, target) hops : \
		route_by_group(name, target, members, n)
	emit(name, crc == "off" ? "ip" : "routes", routes[name, target])
}

function tunnel_gateway() { return v6 ? "fe80::1" : "169.254.0.1" }
function tunnel_mac(name) { return sprintf("02:00:00:01:00:%02x", substr(name, 4)) }

# Each two leaves have a tunnel of their own.
function tunnel_add(name, other,    link, a, b) {
	link = "vx-" other
	a = substr(name, 4) + 0
	b = substr(other, 4) + 0
	emit(name, "ip", "link add " link " address " tunnel_mac(name) " mtu " mtu " type vxlan id " \
		(a < b ? 256 * a + b : 256 * b + a) " local " vtep[name] " remote " vtep[other] \
		" dstport 4789 ttl 64 nolearning")
	emit(name, "ip", "link set " link " addrgenmode none")
	if (vxlan == "bridged") {
		emit(name, "ip", "link set " link " master tenant")
		emit(name, "ip", "link set " link " type bridge_slave isolated on")
	} else {
		emit(name, "ip", "address add " vtep[name] " dev " link (v6 ? " nodad" : ""))
	}
	emit(name, "ip", "link set " link " up")
	emit(name, "ip", "neighbour add " tunnel_gateway() " lladdr " tunnel_mac(other) " dev " link)
}

function leaf_add_tunnels(name,    i, s) {
	emit(name, "ip", "address add " vtep[name] " dev lo" (v6 ? " nodad" : ""))
	print vtep[name], name >(dir "/addresses")
	if (vxlan == "bridged") {
		emit(name, "ip", "link add tenant type bridge mcast_snooping 0")
		emit(name, "ip", "link set tenant addrgenmode none")
		emit(name, "ip", "link set tenant up")
		for (i = 0; i < nr_ports[name]; i++)
			if (is_bridged(ports[name, i]))
				emit(name, "ip", "link set " dev[ports[name, i]] " master tenant")
	}
	for (s in vtep)
		if (s != name)
			tunnel_add(name, s)
}

# Only leaves know of the hosts.
function routes_add_tunnelled(host, own_leaf,    name, reached) {
	reached[host] = 1
	route_add(own_leaf, host, 0, reached)
	for (name in vtep)
		if (name != own_leaf)
			emit(name, "ip", route_begin(name, host) " via " tunnel_gateway() " dev vx-" own_leaf " onlink")
}

# What a routing protocol would settle on: down if the target lies below, and otherwise up to the
# parents that still have a way. A missing cable thus leaves no black hole.
function routes_add(target,    l, s, reached) {
	reached[target] = 1
	for (l = is_host(target) ? 1 : 2; l <= height; l++)
		for (s = 0; s < nr_switches; s++)
			if (level[switches[s]] == l)
				route_add(switches[s], target, 0, reached)
	for (l = height - 1; l; l--)
		for (s = 0; s < nr_switches; s++)
			if (level[switches[s]] == l && !(switches[s] in reached))
				route_add(switches[s], target, 1, reached)
}

function print_for(name, commands) {
	gsub(/\n/, "\n" name " ", commands)
	print name, commands
}

# A port that has been down has lost its neighbour, its next hop and, under IPv6, its address and routes.
function port_print_plug(p,    lines, n, i) {
	print node[p], "route delete " host_prefix(node[p - 1])
	n = split(text[node[p] ".ip"] text[node[p] ".routes"], lines, "\n")
	for (i = 1; i <= n; i++)
		if (index(lines[i] " ", " dev " routed[p] " ") && sub(/ add /, " replace ", lines[i]))
			print node[p], lines[i]
}

# A switch stops using a way before that way ends, and starts only once it is there.
function member_print_change(member,    p, host, s, name) {
	for (p = 1; p < 2 * nr_cables && dev[p] != member; p += 2)
		;
	if (p > 2 * nr_cables || !is_member(p))
		fail("no bond has a member " member)
	host = node[p - 1]
	print node[p], "link set " member (plugged ? " up" : " down")
	if (plugged)
		port_print_plug(p)
	for (s = 0; s < nr_switches; s++) {
		name = switches[plugged ? s : nr_switches - 1 - s]
		print_for(name, (name, host) in routes ? routes[name, host] : \
			"route replace blackhole " host_prefix(host))
	}
}

BEGIN {
	v6 = family == 6
	policer += 0
	# Linux would choose a tunnel's source port by a hash with a random key.
	has_crc = crc != "off" || vxlan != "off"
	state = seed + 12345
	nr_cables = nr_switches = nr_addresses = 0
}

{
	if (is_host($1) && bond != "off")
		$3 = $1 in nr_ports ? nr_ports[$1] : 0
	else if (is_host($1) && $1 in nr_ports)
		fail($1 " has several cables; give each host one, with w1 = 1, or add --bond")
	if (NR > 4096 || (is_host($1) && substr($1, 2) + 0 > 255))
		fail("the testbed holds at most 256 hosts and 4096 cables; give a smaller tree")
	port_add(2 * nr_cables, $1, $2, $3)
	port_add(2 * nr_cables + 1, $2, $1, $3)
	lanes[nr_cables] = $3
	speed[nr_cables++] = $4
}

END {
	if (failed)
		exit 1
	for (p = 0; p < 2 * nr_cables; p++)
		port_address(p)
	for (s = 0; s < nr_switches; s++)
		print "netns add " switches[s] >(dir "/cables.ip")
	for (p = 0; p < 2 * nr_cables; p += 2) {
		print "link add " port_end(p) " type veth peer " port_end(p + 1) >(dir "/cables.ip")
		port_configure(p)
		port_configure(p + 1)
	}
	for (s = 0; s < nr_switches; s++)
		switch_configure(switches[s], s)
	for (p = 0; crc != "off" && p < 2 * nr_cables; p++)
		if (!is_host(node[p]) && (!faces_host(p) || is_member(p)))
			emit(node[p], "routes", "nexthop add id " (p + 1) " " via(p))
	for (s = 0; vxlan != "off" && s < nr_switches; s++)
		if (is_leaf(switches[s]))
			vtep[switches[s]] = address_next()
	for (s = 0; s < nr_switches; s++)
		if (switches[s] in vtep)
			leaf_add_tunnels(switches[s])
	for (s = 0; s < nr_switches; s++)
		if (switches[s] in vtep)
			routes_add(switches[s])
	for (p = 0; p < 2 * nr_cables; p += 2) {
		if (is_host(node[p]) && p == first_port(p)) {
			host_configure(p)
			if (vxlan == "off")
				routes_add(node[p])
			else if (vxlan == "routed")
				routes_add_tunnelled(node[p], node[p + 1])
		}
	}
	if (reroute) {
		for (key in routes)
			print_for(substr(key, 1, index(key, SUBSEP) - 1), routes[key])
		exit
	}
	if (plugged unplugged) {
		member_print_change(plugged unplugged)
		exit
	}
	for (name in text) {
		printf "%s", text[name] >(dir "/" name)
		close(dir "/" name)
	}
}
