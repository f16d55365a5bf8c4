#!/bin/sh
# The first process of a machine, in namespaces of its own. When it ends, so do the machine's programs and mounts.
# Its standard input is a socket: it says what it has done, and waits for the lab's word before each next step.
set -eu
[ $$ = 1 ] || { echo "init.sh must be the first process of a PID namespace" >&2; exit 1; }

# A cgroup namespace is rooted where its first process is, so move there before making one.
if [ "${1:-}" != rooted ]; then
	for cgroup in $CGROUPS; do echo $$ >"$cgroup/cgroup.procs"; done
	exec unshare --cgroup sh "$0" rooted
fi

report() {
	echo "$1" >&0
	read -r _
}

mount --make-rprivate /
mount --bind "$MACHINE_DIR/root" "$MACHINE_DIR/root"
cd "$MACHINE_DIR/root"
for dir in run dev var/lib/containerd; do mount -t tmpfs -o mode=755 tmpfs $dir; done
mkdir run/usr run/usr-work run/empty dev/pts dev/shm
mount -t overlay -o lowerdir=/usr,upperdir=run/usr,workdir=run/usr-work overlay usr

while read -r name source; do
	touch "lab/$name"
	mount --bind -o ro "$source" "lab/$name"
done <../programs

# etcd-manager accepts a mounted volume by the name of its device, and an overlay can have any name.
while read -r device path source; do
	touch ".$device"
	mkdir -p ".$path"
	ln -sfn "$source" run/volume
	mount -t overlay -o volatile,lowerdir=run/empty,upperdir=run/volume/files,workdir=run/volume/work "$device" ".$path"
done <../volumes

for device in null:3 zero:5 full:7 random:8 urandom:9; do mknod -m 666 "dev/${device%:*}" c 1 "${device#*:}"; done
mount --bind dev/null dev/urandom
ln -s null dev/kmsg
ln -s pts/ptmx dev/ptmx
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts

mount -t sysfs -o ro sysfs sys
mount -t tmpfs tmpfs sys/fs/cgroup
for controllers in $HIERARCHIES; do
	dir=sys/fs/cgroup/${controllers#name=}
	mkdir "$dir"
	case $controllers in name=*) controllers=none,$controllers ;; esac
	mount -t cgroup -o "$controllers" cgroup "$dir"
done

mount -t proc proc proc
echo 1 >proc/sys/net/ipv4/ip_forward
mount --bind -o ro proc/sys proc/sys
# These belong to the whole host. The kubelet insists on their values, so it is shown plain files instead.
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p run)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "proc/sys/${setting%=*}"
done

mkdir host
pivot_root . host
cd /
umount --lazy /host
rmdir /host
mount --make-rshared /
hostname "$MACHINE_NAME"
cp --remove-destination /lab/stubs/* /usr/sbin/

trap 'kill -TERM -1; sleep 0.5; exit 0' TERM
report confined

containerd >/var/log/containerd.log 2>&1 &
env -u AWS_EC2_METADATA_DISABLED /lab/nodeup --conf=/opt/kops/conf/kube_env.yaml >/var/log/nodeup.log 2>&1 &
wait $!
umount /dev/urandom
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
ctr --namespace k8s.io images import /lab/images.tar
report configured

. /etc/sysconfig/kubelet
set -f
while true; do
	/lab/kubelet $DAEMON_ARGS $KUBELET_FLAGS >>/var/log/kubelet.log 2>&1 &
	wait $! || sleep 2
done
