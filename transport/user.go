package transport

import (
	"context"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

// User is whom a connection belongs to. It reaches that user's Service and no other.
type User struct {
	Service     rpc.Service
	Valid       context.Context // its end closes the user's connections
	Connections int             // the most that the user may have; 0 for no limit of their own
}

// Team knows the users besides the owner.
type Team interface {
	// Admit returns the same User for the same token, and nil for one that was never meant for it.
	Admit(ctx context.Context, token string) (*User, error)
	// HasUsers reports whether there are any. If so, nobody gets in by TCP without a token.
	HasUsers() bool
}

// roomFor fails if a user who has this many connections may open no more.
func (u *User) roomFor(held int) error {
	if u.Connections > 0 && held >= u.Connections {
		return protocol.KindBusy.Errorf("you have %d connections (team.connections): close one and retry", u.Connections)
	}
	return nil
}

// ConnectionsOf is one user's part of Connections.
func (s *Server) ConnectionsOf(user *User) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.countLocked(user)
}

func (s *Server) countLocked(user *User) (count int) {
	for _, holder := range s.conns {
		if holder == user {
			count++
		}
	}
	return count
}
