package transport

import (
	"context"
	"io"
	"math"
	"net"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

// greetingBytes bounds what is read from a raw stream before it has been let in.
const greetingBytes = 16 << 10

func (s *Server) serveSocket(socket *socket) {
	if socket.standing = s.guard.identify(socket.Conn); socket.standing == welcome {
		_ = s.door.seat(socket) // if there is no room, the first request is told so
	}
	switch isHTTP, err := socket.sniff(); {
	case err != nil:
		_ = socket.Close()
	case isHTTP:
		_ = s.http.Serve(&handOver{socket}) // returns at once; net/http or Shutdown closes the socket
	default:
		s.serveRaw(socket)
	}
}

func (s *Server) serveRaw(socket *socket) {
	defer socket.Close()
	input := &io.LimitedReader{R: socket, N: greetingBytes}
	frames := rpc.Stream(input, socket.Conn, s.opts.MessageBytes)
	if socket.standing != welcome || s.door.seat(socket) != nil {
		first, err := frames.Peek()
		if err != nil {
			return
		}
		if err := s.admitRaw(socket, &first.Messages[0]); err != nil {
			s.opts.Log.Debug("refused a connection", zap.Stringer("peer", socket.RemoteAddr()), zap.Error(err))
			frames.Put(rpc.Failure(first.Messages[0].ID, err))
			_ = frames.Flush(context.Background()) // the lobby's deadline bounds it
			socket.hangUp()
			return
		}
	}
	input.N = math.MaxInt64
	if err := s.serve(context.Background(), frames, halfCloseLinger); err != nil {
		s.opts.Log.Debug("a connection failed", zap.Error(err))
	}
}

func (s *Server) admitRaw(socket *socket, first *rpc.Message) error {
	hasToken := first.Method == "initialize" && s.guard.isToken(gjson.GetBytes(first.Params, "token").Str)
	switch {
	case socket.standing == barred:
		return errBarred
	case socket.standing == stranger && !hasToken:
		return protocol.KindAuth.Errorf(`Authentication required: start with an "initialize" of at most %d bytes `+
			`whose params hold "token". The daemon's owner gets it from %s`, greetingBytes, tokenCommand)
	}
	return s.door.seat(socket)
}

// handOver is a listener that gives net/http one socket.
type handOver struct{ socket net.Conn }

func (h *handOver) Accept() (conn net.Conn, err error) {
	if conn, h.socket = h.socket, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (h *handOver) Close() error   { return nil }
func (h *handOver) Addr() net.Addr { return &net.TCPAddr{} }
