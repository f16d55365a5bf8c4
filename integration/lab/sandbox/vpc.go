package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"
)

// Gateway is the VPC's own address: its router, its name server and its load balancers.
const Gateway = "172.20.0.1"

// The ranges of the cluster's spec. No sandbox has a route to anything else.
var (
	instanceRange = netip.MustParsePrefix("172.20.0.0/16")
	clusterRange  = netip.MustParsePrefix("100.64.0.0/10")
)

// VPC is a bridge in a network of its own, which has no link to the host's.
type VPC struct {
	Network
	attached atomic.Int32
}

// NewVPC makes one with no machines.
func NewVPC() (*VPC, error) {
	inside, err := NewNetwork()
	if err != nil {
		return nil, err
	}
	_, err = Within(inside, func() (struct{}, error) {
		return struct{}{}, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
	})
	return &VPC{Network: inside}, errors.Join(err, inside.IP(
		"link set lo up",
		// A bridge without an address of its own takes that of a port, and changes it when that machine goes.
		"link add vpc address 02:00:00:00:00:01 type bridge",
		fmt.Sprintf("address add %s/%d dev vpc", Gateway, instanceRange.Bits()),
		"link set vpc up",
	))
}

// Attach gives the network of a process its instance's address, and returns a range for its pods that every machine reaches.
func (v *VPC) Attach(pid int, inside Network, ip string) (podRange string, err error) {
	number := v.attached.Add(1)
	podRange = fmt.Sprintf("100.%d.%d.0/24", 96+number/256, number%256)
	if err := v.IP(
		fmt.Sprintf("link add port%d type veth peer name eth0 netns %d", number, pid),
		fmt.Sprintf("link set port%d master vpc up", number),
		fmt.Sprintf("route add %s via %s", podRange, ip),
	); err != nil {
		return "", err
	}
	return podRange, inside.IP(
		"link set lo up",
		fmt.Sprintf("address add %s/%d dev eth0", ip, instanceRange.Bits()),
		"link set eth0 up",
		fmt.Sprintf("route add %s via %s", clusterRange, Gateway),
	)
}
