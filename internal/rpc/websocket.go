package rpc

import (
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// Socket goes between a WebSocket and its network connection. Once the handshake is over, all
// that gorilla writes joins the queue, so that many messages share one system call and its
// reader never waits to write a pong.
type Socket struct {
	net.Conn
	queue atomic.Pointer[outbox]
}

func (s *Socket) Write(p []byte) (int, error) {
	if queue := s.queue.Load(); queue != nil {
		return queue.Write(p)
	}
	return s.Conn.Write(p)
}

// SetWriteDeadline does nothing: gorilla sets one for each write, and these never block.
func (s *Socket) SetWriteDeadline(time.Time) error { return nil }

// WebSocket frames ws, which was made on socket, and writes to wire: the connection under socket,
// unwrapped as far as possible.
func WebSocket(ws *websocket.Conn, socket *Socket, wire io.Writer, messageBytes int) *Frames {
	f := NewFrames(Carrier{
		Reach: Calls,
		Read: func() ([]byte, error) {
			_, message, err := ws.NextReader()
			if err != nil {
				return nil, ErrClosed // a WebSocket has no half-close
			}
			return ReadMessage(message, messageBytes)
		},
		Encode: func(_ io.Writer, frame []byte) { _ = ws.WriteMessage(websocket.TextMessage, frame) },
		Writer: wire,
		Close:  func() { _ = ws.Close() },
	})
	socket.queue.Store(&f.out)
	f.goodbye = func() {
		_ = ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseGoingAway, ""), time.Time{})
	}
	ws.SetPingHandler(func(data string) error {
		f.out.charge(len(data) + 2)
		_ = ws.WriteControl(websocket.PongMessage, []byte(data), time.Time{})
		f.out.flush()
		return nil
	})
	return f
}
