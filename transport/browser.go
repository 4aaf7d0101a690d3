package transport

import (
	"crypto/rand"
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"hermes-acpd/protocol"
)

const (
	// A page cannot set a WebSocket's headers, and a cookie would go to every port of localhost.
	// So it offers two subprotocols: the first, which is chosen, and its token in base64url.
	pageProtocol  = "hermes-acpd"
	tokenProtocol = "bearer."

	// TicketPath is where a caller trades its token for a ticket, and a page the ticket for that token.
	TicketPath = "/ticket"
	ticketTime = 2 * time.Minute
	maxTickets = 256
)

// serveBrowser answers what a page asks before it has a token, and reports whether it has.
func (s *Server) serveBrowser(w http.ResponseWriter, r *http.Request, socket *socket) bool {
	if socket.standing.refusal() != nil || s.guard.checkOrigin(r) != nil {
		return false
	}
	ticket, hasTicket := strings.CutPrefix(r.Header.Get("Authorization"), "Ticket ")
	switch {
	case websocket.IsWebSocketUpgrade(r):
		for _, offered := range websocket.Subprotocols(r) {
			if encoded, ok := strings.CutPrefix(offered, tokenProtocol); ok {
				token, _ := base64.RawURLEncoding.DecodeString(encoded) // what does not decode is a wrong token
				r.Header.Set("Authorization", "Bearer "+string(token))
			}
		}
	case r.URL.Path == TicketPath && r.Method == http.MethodPost && hasTicket:
		w.Header().Set("Connection", "close")
		token, err := s.tickets.redeem(ticket)
		writeSecret(w, token, http.StatusUnauthorized, err)
		return true
	case r.URL.Path == "/" && r.Method == http.MethodGet && s.opts.Console != nil && socket.standing == stranger &&
		strings.Contains(r.Header.Get("Accept"), "text/html") && s.guard.knowsHost(r.Host, socket):
		// The page holds no data, and asks for the token itself.
		w.Header().Set("Connection", "close")
		s.opts.Console.ServeHTTP(w, r)
		return true
	}
	return false
}

// serveTicket gives a caller that was let in a ticket for the token that it sent.
func (s *Server) serveTicket(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		refuseMethod(w, "POST")
		return
	}
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	ticket, err := s.tickets.issue(strings.TrimSpace(token))
	writeSecret(w, ticket, http.StatusServiceUnavailable, err)
}

func writeSecret(w http.ResponseWriter, secret string, failureStatus int, err error) {
	if err != nil {
		refuse(w, failureStatus, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, secret)
}

// tickets stand for a token in a link, which a browser keeps. Each works once, and briefly.
type tickets struct {
	mu   sync.Mutex
	open map[string]ticket
}

type ticket struct {
	token   string
	expires time.Time
}

func (t *tickets) issue(token string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.open, func(_ string, old ticket) bool { return time.Now().After(old.expires) })
	if len(t.open) >= maxTickets {
		return "", protocol.KindBusy.Errorf("%d links to the console are unused: try again in %s", maxTickets, ticketTime)
	}
	if t.open == nil {
		t.open = map[string]ticket{}
	}
	id := rand.Text()
	t.open[id] = ticket{token, time.Now().Add(ticketTime)}
	return id, nil
}

func (t *tickets) redeem(id string) (token string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.open[id]
	delete(t.open, id)
	if time.Now().After(found.expires) {
		return "", protocol.KindAuth.Errorf("the link has been used or has expired: `hermes-acpd open` gives a new one")
	}
	return found.token, nil
}
