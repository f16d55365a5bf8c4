package network

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// FirstHost is the host of a block that Claim listens on.
const FirstHost = 1

// Block is a /24 of loopback that one lab has to itself, so that its programs can use fixed ports.
type Block struct {
	prefix string
}

// Claim finds a free block. It is the caller's for as long as the listener, on that port of FirstHost, is open.
func Claim(port int) (block Block, listener net.Listener, err error) {
	for range 20 {
		// These ranges keep clear of 127.0.x.x, which the machine's own services use.
		block = Block{prefix: fmt.Sprintf("127.%d.%d.", 64+rand.IntN(128), rand.IntN(256))}
		if listener, err = net.Listen("tcp", Join(block.IP(FirstHost), port)); err == nil {
			return block, listener, nil
		}
	}
	return Block{}, nil, fmt.Errorf("finding a free loopback address: %w", err)
}

// IP is the address of one host in the block.
func (b Block) IP(host int) string { return b.prefix + strconv.Itoa(host) }

// Join makes an address of an IP and a port.
func Join(ip string, port int) string { return net.JoinHostPort(ip, strconv.Itoa(port)) }
