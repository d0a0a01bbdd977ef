# SPDX-License-Identifier: GPL-2.0-only
# Prints a schedule for rocemp-load: Poisson arrivals of `flows` flows between leaves, whose payload
# offers the share `load` of the `hosts` hosts' `rate` Mbit/s. A flow is divided over `qps` QPs, or
# as many as it has packets; its parts have the same "flow". The flows depend only on `seed`.
#
# Sizes are those of the web search workload of Alizadeh et al., "Data Center TCP" (SIGCOMM 2010), as
# tabulated for Li et al., "HPCC" (SIGCOMM 2019), divided by SCALE to suit emulated links.

# In (0, 1). rand() differs between versions of awk.
function uniform()
{
	state = state * 48271 % 2147483647
	return state / 2147483647
}

function below(n)
{
	return int(uniform() * n)
}

function quantile(p,	i, part)
{
	for (i = 2; PERCENT[i] < 100 * p; i++)
		;
	part = (100 * p - PERCENT[i - 1]) / (PERCENT[i] - PERCENT[i - 1])
	return int(1000 * (KB[i - 1] + part * (KB[i] - KB[i - 1])) / SCALE) + 1
}

function print_flow(flow, src, dst, bytes, start,	parts, part)
{
	parts = int((bytes + packet - 1) / packet)
	for (parts = parts < qps ? parts : qps; parts; parts--) {
		part = int(bytes / parts)
		bytes -= part
		printf "%s\n{\"flow\":%d,\"src\":%d,\"dst\":%d,\"bytes\":%d,\"start\":%.6f}",
			printed++ ? "," : "", flow, src, dst, part, start
	}
}

BEGIN {
	SCALE = 10
	split("0 10 20 30 50 80 200 1000 2000 5000 10000 30000", KB)
	split("0 15 20 30 40 53 60 70 80 90 97 100", PERCENT)
	state = seed * 2654435761 % 2147483647

	# Evenly spaced quantiles, shuffled: so few flows drawn freely would miss the load by a tenth.
	for (i = 0; i < flows; i++) {
		j = below(i + 1)
		size[i] = size[j]
		total += size[j] = quantile((i + 0.5) / flows)
	}
	gap = total * 8 / (load * hosts * rate * 1e6) / flows

	printf "{\"rounds\":[{\"transfers\":["
	for (i = 0; i < flows; i++) {
		src = below(hosts)
		dst = (src - src % per_leaf + per_leaf + below(hosts - per_leaf)) % hosts
		print_flow(i, src, dst, size[i], now -= gap * log(uniform()))
	}
	print "]}]}"
}
