package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// CheckSealed says how a process could reach or change the host, if it could. It looks from outside, and sends nothing.
func (v *VPC) CheckSealed(pid int, root string) error {
	process := fmt.Sprint("/proc/", pid)
	var problems []error
	for _, namespace := range []string{"net", "mnt", "pid", "uts", "ipc"} {
		problems = append(problems, expectSame(false, process+"/ns/"+namespace, "/proc/thread-self/ns/"+namespace))
	}
	mounts, mountsErr := os.ReadFile(process + "/mountinfo")
	routes, routesErr := os.ReadFile(process + "/net/route")
	vpcRoutes, vpcErr := v.ReadProc("route")
	return errors.Join(append(problems, mountsErr, routesErr, vpcErr,
		expectSame(true, process+"/root", root),
		expectSame(true, process+"/root/dev/urandom", process+"/root/dev/null"),
		checkMounts(string(mounts)), checkRoutes(string(routes)), checkRoutes(vpcRoutes),
	)...)
}

func expectSame(want bool, a, b string) error {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	switch err := errors.Join(firstErr, secondErr); {
	case err != nil || os.SameFile(first, second) == want:
		return err
	case want:
		return fmt.Errorf("%s is not %s", a, b)
	}
	return fmt.Errorf("%s is the host's", a)
}

// Writes to these end with the machine, or stay within its own directory, volumes and cgroups.
var privateFilesystems = []string{"tmpfs", "overlay", "proc", "devpts", "cgroup"}

// checkMounts reads a mountinfo file, in which only the root may be a writable part of the host.
func checkMounts(mountinfo string) error {
	var problems []error
	var usrIsOverlay, sysctlsAreReadOnly bool
	for line := range strings.Lines(mountinfo) {
		mount, filesystem, _ := strings.Cut(line, " - ")
		fields := strings.Fields(mount)
		path, readOnly := fields[4], strings.HasPrefix(fields[5], "ro")
		kind, _, _ := strings.Cut(filesystem, " ")
		usrIsOverlay = usrIsOverlay || path == "/usr" && kind == "overlay"
		sysctlsAreReadOnly = sysctlsAreReadOnly || path == "/proc/sys" && readOnly
		if path != "/" && !readOnly && !slices.Contains(privateFilesystems, kind) {
			problems = append(problems, fmt.Errorf("%s is a writable part of the host", path))
		}
	}
	if !usrIsOverlay {
		problems = append(problems, errors.New("/usr is not an overlay"))
	}
	if !sysctlsAreReadOnly {
		problems = append(problems, errors.New("/proc/sys is not read-only"))
	}
	return errors.Join(problems...)
}

// checkRoutes reads a /proc/net/route file.
func checkRoutes(table string) error {
	_, rows, _ := strings.Cut(table, "\n")
	for row := range strings.Lines(rows) {
		var device, unused string
		var destination, mask uint32
		if _, err := fmt.Sscanf(row, "%s %x %s %s %s %s %s %x", &device, &destination, &unused, &unused, &unused, &unused, &unused, &mask); err != nil {
			return fmt.Errorf("reading the route %q: %w", row, err)
		}
		route := netip.PrefixFrom(netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, destination))), bits.OnesCount32(mask))
		covers := func(known netip.Prefix) bool { return known.Contains(route.Addr()) && known.Bits() <= route.Bits() }
		if !covers(instanceRange) && !covers(clusterRange) {
			return fmt.Errorf("%s has a route to %s, which is outside the lab", device, route)
		}
	}
	return nil
}
