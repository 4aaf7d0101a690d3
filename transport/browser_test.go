package transport

import (
	"encoding/base64"
	"testing"
	"testing/synctest"
	"time"

	"hermes-acpd/transport/wiretest"
)

func TestBrowserWithoutToken(t *testing.T) {
	f := start(t, Options{}, fromAfar)
	expect := func(status int, method, path string, headers ...string) string {
		t.Helper()
		got := wiretest.HTTP(t, method, f.url+path, "", headers...)
		if got.Status != status {
			t.Fatalf("%s %s %q: got %d %s, want %d", method, path, headers, got.Status, got.Body, status)
		}
		return got.Body
	}
	expect(200, "GET", "/", "Accept", "text/html")
	expect(401, "GET", "/")
	expect(403, "GET", "/", "Accept", "text/html", "Host", "rebound.example")
	expect(401, "POST", TicketPath)

	ticket := expect(200, "POST", TicketPath, "Authorization", "Bearer "+testToken)
	expect(401, "POST", "/", "Authorization", "Bearer "+ticket)
	expect(403, "POST", TicketPath, "Authorization", "Ticket "+ticket, "Origin", "http://localhost:1")
	if token := expect(200, "POST", TicketPath, "Authorization", "Ticket "+ticket); token != testToken {
		t.Errorf("the ticket gave %q", token)
	}
	expect(401, "POST", TicketPath, "Authorization", "Ticket "+ticket)

	for token, want := range map[string]int{testToken: 101, "wrong": 401} {
		offer := pageProtocol + ", " + tokenProtocol + base64.RawURLEncoding.EncodeToString([]byte(token))
		got := wiretest.Open(t, "GET", f.url+"/acp", "", append(wiretest.Upgrade(), "Sec-WebSocket-Protocol", offer)...)
		if chosen := got.Header.Get("Sec-WebSocket-Protocol"); got.StatusCode != want || want == 101 && chosen != pageProtocol {
			t.Errorf("the token %q got %d and the subprotocol %q", token, got.StatusCode, chosen)
		}
		check(t, got.Body.Close())
	}
}

func TestTicketsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all tickets
		var last string
		for range maxTickets {
			last, _ = all.issue("token")
		}
		if _, err := all.issue("token"); err == nil {
			t.Error("there is no bound on unused tickets")
		}
		time.Sleep(ticketTime + time.Second)
		if _, err := all.redeem(last); err == nil {
			t.Error("an old ticket works")
		}
		if _, err := all.issue("token"); err != nil || len(all.open) != 1 {
			t.Errorf("%d tickets are kept: %v", len(all.open), err)
		}
	})
}
