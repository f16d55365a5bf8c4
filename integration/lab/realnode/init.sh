#!/bin/sh
# The first process of a node, in namespaces of its own. When it ends, so do the node's pods and mounts.
set -eu
[ $$ = 1 ] || { echo "init.sh must be the first process of a PID namespace" >&2; exit 1; }
cd "$NODE_DIR"

# A cgroup namespace is rooted where its first process is, so move there before making one.
if [ "${1:-}" != rooted ]; then
	for cgroup in $CGROUPS; do echo $$ >"$cgroup/cgroup.procs"; done
	exec unshare --cgroup sh "$0" rooted
fi

mount --make-rprivate /
mount -t proc proc /proc
for dir in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$dir"; done
umount --lazy /sys
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for controllers in $HIERARCHIES; do
	dir=/sys/fs/cgroup/${controllers#name=}
	mkdir "$dir"
	case $controllers in name=*) controllers=none,$controllers ;; esac
	mount -t cgroup -o "$controllers" cgroup "$dir"
done

# These belong to the whole machine. The kubelet insists on their values, so it is shown plain files instead.
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p /run)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

hostname "$NODE_NAME"
ip link set lo up
ip address add "$NODE_IP/32" dev lo
ip address add "$SERVICE_IP/32" dev lo

trap 'kill -TERM -1; sleep 0.3; exit 0' TERM
mkdir /run/cni
cp cni.conflist /run/cni/
containerd --config containerd.toml >containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
ctr --namespace k8s.io images import "$IMAGES"
while true; do
	"$KUBELET" --config kubelet.yaml --kubeconfig kubeconfig --hostname-override "$NODE_NAME" --node-ip "$NODE_IP" >>kubelet.log 2>&1 &
	wait $! || sleep 1
done
