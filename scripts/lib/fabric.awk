# SPDX-License-Identifier: GPL-2.0-only
# Turns the lines of 'rocemp topo --edges' into files under `dir`: for each switch, and for the
# hosts together, NAME.ip and NAME.tc (batches) and NAME.sysctl; and the tables that fabric.sh reads.
#
# Cable c has two ports: 2c at its lower node and 2c + 1 at its upper one. A host with
# several cables bonds them. With `plugged` or `unplugged` set to a member, such as h3-1, this
# only prints "SWITCH COMMAND" lines that bring the routes to its host up to date.

function fail(message) {
	print "fabric: " message >"/dev/stderr"
	failed = 1
	exit 1
}

function peer(p) { return p % 2 ? p - 1 : p + 1 }
function is_host(name) { return name ~ /^h/ }
function is_member(p) { return bond != "off" && is_host(node[p - p % 2]) }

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
		prefix[p] = v6 ? 112 : 24
	} else {
		address[p] = address_next()
		prefix[p] = (v6 ? 128 : 32) - (addresses != "random")
	}
}

function port_end(p) {
	return "name " dev[p] " address " mac(p) " mtu " mtu " numtxqueues 1 numrxqueues 1" \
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
	if (!is_member(p) || !is_host(name)) {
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
	print address[p], name >(dir "/addresses")
	print name, node[peer(p)], lanes[int(p / 2)], dev[p], dev[peer(p)] >(dir "/links")
}

# Every host's address is local to the one namespace, so its own table must come before "local".
function host_configure(p,    name, table, key) {
	name = node[p]
	table = " table " (1000 + substr(name, 2))
	emit(name, "ip", "route add default " via(p) " src " address[p] table)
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
	emit(name, "tc", "qdisc add dev " dev[p] " clsact")
	emit(name, "tc", "filter add dev " dev[p] " ingress pref 2 matchall action skbedit mark " table)
	emit(name, "ip", "rule add pref 10 iif lo fwmark " table " table " table)
	emit(name, "ip", "route add fd00::/100 " via(p) " src " address[p] " table " table)
}

function switch_configure(name, number,    i) {
	emit(name, "ip", "link set lo up")
	if (reply == "loopback") {
		loopback[name] = address_next()
		emit(name, "ip", "address add " loopback[name] " dev lo" (v6 ? " nodad" : ""))
		print loopback[name], name >(dir "/addresses")
	} else if (v6) {
		sysctl(name, "fwmark_reflect", 1)
		for (i = 0; i < nr_ports[name]; i++)
			port_answer_inbound(ports[name, i])
	} else {
		sysctl(name, "icmp_errors_use_inbound_ifaddr", 1)
	}
	sysctl(name, "conf/all/forwarding", 1)
	# Addresses, protocol and ports.
	sysctl(name, "fib_multipath_hash_policy", 3)
	sysctl(name, "fib_multipath_hash_fields", 55)
	if (seeded)
		emit(name, "sysctl", "net/ipv4/fib_multipath_hash_seed = " \
			(seed * 1000 + 1 + (hash == "same" ? 0 : number)))
	if (icmp_limit == "off")
		sysctl(name, v6 ? "icmp/ratemask" : "icmp_ratemask", 0)
	else
		sysctl(name, v6 ? "icmp/ratelimit" : "icmp_ratelimit", 1000)
	print name >(dir "/switches")
}

# Routes to the host over each port that leads `up` or down to a node of `reached`.
function route_add(name, host, up, reached,    i, p, hops) {
	for (i = 0; i < nr_ports[name]; i++) {
		p = ports[name, i]
		if (p % 2 != up && node[peer(p)] in reached && dev[p] != unplugged)
			hops = hops " nexthop " via(p)
	}
	if (!hops)
		return
	reached[name] = 1
	routes[name, host] = "route replace " host_prefix(host) \
		(name in loopback ? " src " loopback[name] : "") hops
	emit(name, "ip", routes[name, host])
}

# What a routing protocol would settle on: down if the host lies below, and otherwise up to the
# parents that still have a way. A missing cable thus leaves no black hole.
function routes_add(host,    l, s, reached) {
	reached[host] = 1
	for (l = 1; l <= height; l++)
		for (s = 0; s < nr_switches; s++)
			if (level[switches[s]] == l)
				route_add(switches[s], host, 0, reached)
	for (l = height - 1; l; l--)
		for (s = 0; s < nr_switches; s++)
			if (level[switches[s]] == l && !(switches[s] in reached))
				route_add(switches[s], host, 1, reached)
}

# A port that has been down has lost its neighbour and, under IPv6, its address and routes.
function port_print_plug(p,    lines, n, i) {
	print node[p], "route delete " host_prefix(node[p - 1])
	n = split(text[node[p] ".ip"], lines, "\n")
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
		print name, (name, host) in routes ? routes[name, host] : \
			"route replace blackhole " host_prefix(host)
	}
}

BEGIN {
	v6 = family == 6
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
	for (p = 0; p < 2 * nr_cables; p += 2) {
		if (is_host(node[p]) && p == first_port(p)) {
			host_configure(p)
			routes_add(node[p])
		}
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
