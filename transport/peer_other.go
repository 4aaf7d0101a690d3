//go:build !linux

package transport

import (
	"net"
	"net/netip"
)

// peers cannot tell who holds the other end of a socket on this system.
type peers struct{}

// unix relies on the state folder, which only the owner can enter.
func (*peers) unix(*net.UnixConn) standing { return welcome }

func (*peers) tcp(_, _ netip.AddrPort) standing { return stranger }
