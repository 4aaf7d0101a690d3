package transport

import (
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"hermes-acpd/protocol"
)

const (
	lobbySize     = 128
	lobbyTime     = 5 * time.Second
	lobbyAtLeast  = 100 * time.Millisecond // before a newcomer may take one's place
	refusalLinger = time.Second
	refusalBytes  = 1 << 20
)

// door bounds the open sockets. Each waits in a small lobby, for a short time, until it is let in
// and given a seat. So strangers hold little, and cannot take the seats of those who may enter.
type door struct {
	limit int

	mu     sync.Mutex
	lobby  []*socket         // oldest first
	seated map[*socket]*User // who used it last
	seats  map[*User]int
}

// socket is an accepted connection.
type socket struct {
	net.Conn
	wire     net.Conn // under Conn, which may be TLS; closing it never waits
	door     *door
	awaited  time.Time // since when; zero while the guard still looks at it, which is the daemon's own delay
	eviction *time.Timer
	standing standing
	sniffed  []byte // read already, and not yet consumed
}

func newDoor(limit int) *door {
	return &door{limit: limit, seated: map[*socket]*User{}, seats: map[*User]int{}}
}

func (d *door) enter(conn net.Conn) *socket {
	for full, dawdler := d.crowding(); full; full, dawdler = d.crowding() {
		if dawdler == nil {
			time.Sleep(time.Millisecond)
		} else {
			d.evict(dawdler)
		}
	}
	s := &socket{Conn: conn, wire: conn, door: d}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lobby = append(d.lobby, s)
	s.eviction = time.AfterFunc(lobbyTime, func() { d.evict(s) })
	return s
}

// await notes that the next move is the caller's.
func (d *door) await(s *socket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.awaited = time.Now()
}

// crowding reports whether the lobby is full, and then which socket has had its time, if any has.
func (d *door) crowding() (full bool, dawdler *socket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.lobby) < lobbySize {
		return false, nil
	}
	for _, s := range d.lobby {
		if !s.awaited.IsZero() && time.Since(s.awaited) >= lobbyAtLeast {
			return true, s
		}
	}
	return true, nil
}

func (d *door) evict(s *socket) {
	d.mu.Lock()
	waiting := d.leaveLobby(s)
	d.mu.Unlock()
	if waiting {
		_ = s.wire.Close()
	}
}

func (d *door) leaveLobby(s *socket) bool {
	i := slices.Index(d.lobby, s)
	if i >= 0 {
		d.lobby = slices.Delete(d.lobby, i, i+1)
		s.eviction.Stop()
	}
	return i >= 0
}

// seat lets a socket stay, if there is room. A proxy's socket may serve one user after another.
func (d *door) seat(s *socket, user *User) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.seated[s]
	if last == user {
		return nil
	}
	if err := user.roomFor(d.seats[user]); err != nil {
		return err
	}
	if last == nil && (len(d.seated) >= d.limit || !d.leaveLobby(s)) {
		return tooManyConnections(d.limit)
	}
	d.unseat(s)
	d.seated[s] = user
	d.seats[user]++
	return nil
}

func (d *door) unseat(s *socket) {
	user := d.seated[s]
	delete(d.seated, s)
	if d.seats[user]--; d.seats[user] <= 0 {
		delete(d.seats, user)
	}
}

func tooManyConnections(limit int) error {
	return protocol.KindBusy.Errorf("the daemon has %d connections (limits.connections): close one and retry", limit)
}

func (d *door) closeAll() {
	d.mu.Lock()
	all := slices.AppendSeq(slices.Clone(d.lobby), maps.Keys(d.seated))
	d.mu.Unlock()
	for _, s := range all {
		_ = s.wire.Close()
	}
}

// sniff reads just enough to tell the protocol, and keeps it for Read.
func (s *socket) sniff() (isHTTP bool, err error) {
	buffer := make([]byte, 0, sniffBytes)
	for {
		n, err := s.Conn.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		s.sniffed = buffer
		switch verdict := classify(buffer); {
		case verdict != undecided:
			return verdict == speaksHTTP, nil
		case len(buffer) == 0 && err != nil:
			return false, err
		case len(buffer) == cap(buffer) || err != nil:
			return true, nil
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if len(s.sniffed) == 0 {
		s.sniffed = nil
		return s.Conn.Read(p)
	}
	n := copy(p, s.sniffed)
	s.sniffed = s.sniffed[n:]
	return n, nil
}

// CloseWrite lets net/http deliver a refusal to a caller that is still sending.
func (s *socket) CloseWrite() error {
	if conn, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

// hangUp closes without the reset that unread input causes, which could destroy the last reply.
func (s *socket) hangUp() {
	_ = s.CloseWrite()
	_ = s.SetReadDeadline(time.Now().Add(refusalLinger))
	_, _ = io.CopyN(io.Discard, s.Conn, refusalBytes)
	_ = s.Close()
}

func (s *socket) Close() error {
	s.door.mu.Lock()
	s.door.leaveLobby(s)
	s.door.unseat(s)
	s.door.mu.Unlock()
	return s.Conn.Close()
}
