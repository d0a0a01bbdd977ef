#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A real kube-apiserver accepts the manifests, and buildah builds the image on a root of Debian 12.
# In a guest, crun then runs the image as the DaemonSet describes. No kubelet takes part.
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../../scripts/lib/common.sh"

WORK=$ROCEMP_ROOT/build/container

# api PATH [CURL-OPTION...]
api()
{
	curl -sS --fail-with-body --noproxy '*' --max-time 30 --insecure -H 'Authorization: Bearer test' \
		"${@:2}" "https://127.0.0.1:6443/$1"
}

# create PATH FILE: a field that the server does not know is an error, and so is a warning.
create()
{
	api "$1?fieldValidation=Strict" -H 'Content-Type: application/yaml' --data-binary "@$2" \
		--dump-header "$TEST_TMP/headers" && ! grep -i ^warning "$TEST_TMP/headers"
}

# It has a network namespace of its own. It leaves the objects in $WORK as the server stores them.
apiserver_main()
{
	local namespace=api/v1/namespaces/rocemp

	# shellcheck source=selftests/lib.sh
	source "$ROCEMP_ROOT/selftests/lib.sh"
	# shellcheck source=scripts/lib/etcd.sh
	source "$ROCEMP_ROOT/scripts/lib/etcd.sh"
	cd "$TEST_TMP" && ip link set lo up && ETCD_DIR=$TEST_TMP/etcd etcd_start || exit
	echo 'test,test,1,system:masters' >tokens
	openssl genrsa -out key 2048 2>/dev/null
	kube-apiserver --etcd-servers "$ETCD_URL" --cert-dir certs --token-auth-file tokens \
		--bind-address 127.0.0.1 --advertise-address 192.0.2.1 --endpoint-reconciler-type none \
		--service-account-{key,signing-key}-file=key --service-account-issuer https://localhost \
		--disable-admission-plugins ServiceAccount &>"$WORK/apiserver.log" &
	check "$(kube-apiserver --version) starts" wait_for 120 api readyz || exit
	csplit -s "$ROCEMP_ROOT/packaging/kubernetes.yaml" '/^---$/' '{*}'
	check 'it accepts the namespace' create api/v1/namespaces xx00
	check 'the configuration' create $namespace/configmaps xx01
	check 'and the DaemonSet' create apis/apps/v1/namespaces/rocemp/daemonsets xx02
	api apis/apps/v1/namespaces/rocemp/daemonsets/rocemp |
		jq '{apiVersion: "v1", kind: "Pod", metadata: {name: "one"}, spec: .spec.template.spec}' >pod
	check 'it admits such a pod' create $namespace/pods pod
	check_fails 'which it would not with a misspelt field' 400 \
		create $namespace/pods <(sed 's/hostNetwork/hostNet/; s/"one"/"two"/' pod)
	api $namespace/pods/one >"$WORK/pod.json" && api $namespace/configmaps/rocemp >"$WORK/config.json"
}

builder()
{
	BUILDAH_ISOLATION=chroot buildah --root "$TEST_TMP/storage" --runroot "$TEST_TMP/run" \
		--storage-driver vfs "$@"
}

image_build()
{
	local container

	container=$(builder from scratch) && builder add -q "$container" "$DEBIAN_ROOT" / &&
		builder commit -q --rm "$container" localhost/base && cd "$ROCEMP_ROOT" &&
		builder build --pull-never --build-arg BASE=localhost/base \
			-f packaging/Containerfile --ignorefile .gitignore -t localhost/rocemp . &&
		container=$(builder from --pull-never localhost/rocemp) &&
		cp -a "$(builder mount "$container")" "$WORK/rootfs"
}

# passes COMMAND...: it prints TAP of its own, whose results become ours.
passes()
{
	local line

	"$@" >"$TEST_TMP/inner" 2>&1
	check "${*: -1} runs to its end" test $? = 0
	while read -r line; do
		case $line in
		'ok '*) pass "${line#ok * }" ;;
		'not ok '*) fail "${line#not ok * }" ;;
		'TAP '* | 1..*) ;;
		*) note "$line" ;;
		esac
	done <"$TEST_TMP/inner"
}

machine_main()
{
	# shellcheck source=selftests/lib.sh
	source "$ROCEMP_ROOT/selftests/lib.sh"
	# shellcheck source=scripts/lib/debian.sh
	source "$ROCEMP_ROOT/scripts/lib/debian.sh"
	((!EUID)) || skip_all 'it needs root'
	command -v kube-apiserver >/dev/null || skip_all 'Debian has no kube-apiserver; put one in PATH'
	rm -rf "$WORK" && mkdir -p "$WORK" || exit
	passes unshare --net "$0" apiserver
	debian_root_get 12
	check 'buildah builds the image' image_build || exit
	passes "$ROCEMP_ROOT/scripts/testbed" --timeout 1200 -- "$ROCEMP_ROOT/selftests/installed/container.sh" guest
}

# Does a kubelet's part. The devices are those that the device plugin would give.
bundle_make()
{
	local devices

	mkdir -p /run/{bundle/config,rocemp} /var/lib/rocemp && cd /run/bundle && crun spec || return
	jq -j '.data["rocemp.conf"]' "$WORK/config.json" >config/rocemp.conf
	devices=$(stat -c '{"path": "%n", "type": "c", "major": %Hr, "minor": %Lr}' /dev/infiniband/uverbs*)
	# shellcheck disable=SC2016 # jq's own variables
	jq --slurpfile pod "$WORK/pod.json" --argjson devices "[${devices//$'\n'/,}]" --arg root "$WORK/rootfs" '
		$pod[0].spec as $pod | $pod.containers[0] as $agent | $agent.securityContext as $security |
		($security.capabilities.add | map("CAP_" + .)) as $capabilities |
		($pod.volumes | map({(.name): (.hostPath.path // "/run/bundle/config")}) | add) as $sources |
		.root = {path: $root, readonly: $security.readOnlyRootFilesystem} |
		.process += {terminal: false, args: $agent.command, rlimits: [], capabilities:
			{bounding: $capabilities, effective: $capabilities, permitted: $capabilities}} |
		.mounts += [$agent.volumeMounts[] | {destination: .mountPath, source: $sources[.name],
			type: "bind", options: ([if .readOnly then "ro" else "rw" end] +
				if .mountPropagation then ["rbind", "rslave"] else ["bind"] end)}] |
		.linux.rootfsPropagation = "rslave" |
		.linux.namespaces |= map(select(.type != "network" or ($pod.hostNetwork | not))) |
		.linux.devices = $devices |
		.linux.resources.devices += ($devices | map({allow: true, type, major, minor, access: "rw"}))
	' config.json >draft && mv draft config.json
}

pod_start()
{
	spawn crun run --bundle /run/bundle agent
	pod_pid=$!
	wait_for 60 pod_is_ready
}

pod_stop()
{
	crun kill agent TERM && wait "$pod_pid"
}

pod_is_ready()
{
	local probe

	mapfile -t probe < <(jq -r '.spec.containers[0].readinessProbe.exec.command[]' "$WORK/pod.json")
	crun exec agent "${probe[@]}"
}

# test_actuator NAME
test_actuator()
{
	local bytes=131072

	check "$1: the pod becomes ready" pod_start || exit
	check "$1: a job is planned" holds '.guarantee' \
		crun exec agent rocemp -j job add j --hosts /run/rocemp/hosts --pattern ring
	check "$1: the pod ends cleanly" pod_stop
	check "$1: the next one takes the job over" eval 'pod_start && wait_for 60 crun exec agent rocemp health'
	check_eq "$1: which is collision-free" 1 \
		"$(most_flows $bytes carries true --hosts /run/rocemp/hosts --bytes $bytes)"
	check "$1: it can be switched off" eval 'crun exec agent rocemp off && crun exec agent rocemp on'
	pod_stop
}

# This kernel's Soft-RoCE carries nothing there, so the agent's refusal is what shows that it has looked.
test_other_pod()
{
	pod_start >&2 && ip netns add pod && ip link add net1 link h0 netns pod type macvlan &&
		ip -n pod -batch - <<<$'link set net1 up\naddress add 10.0.0.9/24 dev net1'
	check 'the agent looks into a pod that comes later' wait_for 60 eval \
		"crun exec agent rocemp -j health | grep 'does not listen in the network namespace of pod:net1'"
	ip netns delete pod
	pod_stop
}

guest_main()
{
	# shellcheck source=selftests/agent_lib.sh
	source "$ROCEMP_ROOT/selftests/agent_lib.sh"
	fabric_create --topology 'leaf-spine(2,2,2)' --icmp-limit off && insmod "$ROCEMP_KO" &&
		modprobe -a cls_bpf ib_uverbs macvlan && bundle_make || exit
	agents_hosts_file 0 2 1 3 >/run/rocemp/hosts
	test_actuator packet
	echo 'actuator = label' >>/run/bundle/config/rocemp.conf
	test_actuator label
	test_other_pod
}

"${1:-machine}_main"
