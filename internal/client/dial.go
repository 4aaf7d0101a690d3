// Package client reaches the daemon from another process, and starts it if need be.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/internal/state"
	"hermes-acpd/protocol"
)

// replyBytes bounds what is taken from the daemon, whose own limit is on what it is sent.
const replyBytes = 1 << 30

// ErrNotRunning means that no daemon listens in the state folder.
var ErrNotRunning = protocol.KindUnavailable.Errorf("the daemon is not running: start it with `hermes-acpd serve`")

// Options say where the daemon is.
type Options struct {
	StateDir string
	URL      string // a daemon elsewhere, instead of the state folder's
	Token    string // for URL
	CA       string // for URL: a PEM file of authorities to trust besides the system's
	Folders  string // for URL: HERE=THERE pairs of folders, comma-separated

	// Start is the command line that starts a daemon for StateDir. Without it none is started.
	// With it, Relay also has an on-demand daemon of an older binary stop once it is idle.
	Start []string
	// MessageBytes bounds what Relay takes from the editor. 0 means the daemon's default.
	MessageBytes int
}

// Dial connects to the daemon. The dispatcher, which may be nil, gets what the daemon sends.
func Dial(ctx context.Context, opts Options, dispatcher rpc.Dispatcher) (*rpc.Conn, error) {
	frames, err := opts.connect(ctx)
	if err != nil {
		return nil, err
	}
	return rpc.NewConn(frames, func(rpc.Peer) rpc.Dispatcher { return dispatcher }, rpc.Options{}), nil
}

func (o Options) canStart() bool { return o.URL == "" && len(o.Start) > 0 }

func (o Options) connect(ctx context.Context) (*rpc.Frames, error) {
	if o.URL != "" {
		return o.dialURL(ctx)
	}
	dir, err := state.Open(o.StateDir)
	if err != nil {
		return nil, err
	}
	conn, err := dir.Dial(ctx)
	switch {
	case err == nil:
	case !o.canStart():
		return nil, ErrNotRunning
	default:
		if conn, err = start(ctx, dir, o.Start); err != nil {
			return nil, err
		}
	}
	return rpc.Stream(conn, conn, replyBytes), nil
}

func (o Options) dialURL(ctx context.Context) (*rpc.Frames, error) {
	target, err := socketURL(o.URL)
	if err != nil {
		return nil, err
	}
	folders, err := parseFolders(o.Folders)
	if err != nil {
		return nil, err
	}
	trust, err := trusting(o.CA)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	if o.Token != "" {
		header.Set("Authorization", "Bearer "+o.Token)
	}
	socket := new(rpc.Socket)
	dialer := websocket.Dialer{
		Proxy:            http.ProxyFromEnvironment,
		TLSClientConfig:  trust,
		HandshakeTimeout: 10 * time.Second,
		ReadBufferSize:   32 << 10,
		NetDialContext: func(ctx context.Context, network, addr string) (_ net.Conn, err error) {
			socket.Conn, err = new(net.Dialer).DialContext(ctx, network, addr)
			return socket, err
		},
	}
	ws, response, err := dialer.DialContext(ctx, target.String(), header)
	if response != nil {
		defer response.Body.Close()
	}
	if errors.Is(err, websocket.ErrBadHandshake) {
		return nil, refusal(target.Host, response)
	} else if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return nil, protocol.KindAuth.Errorf("the certificate of %s is from an unknown authority: name that authority's PEM file in ACP_SERVER_CA", target.Host)
	} else if err != nil {
		return nil, protocol.KindUnavailable.Errorf("cannot reach the daemon at %s: %w; check ACP_SERVER_URL", target.Host, err)
	}
	frames := rpc.WebSocket(ws, socket, socket.Conn, replyBytes)
	if len(folders) > 0 {
		frames.Translate(folders.reversed().translate, folders.translate)
	}
	return frames, nil
}

// trusting returns nil, which means the system's authorities alone, if no file is named.
func trusting(file string) (*tls.Config, error) {
	if file == "" {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, protocol.KindInvalidParams.Errorf("ACP_SERVER_CA: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		return nil, protocol.KindInvalidParams.Errorf("ACP_SERVER_CA: %s holds no PEM certificate", file)
	}
	return &tls.Config{RootCAs: roots}, nil
}

func refusal(host string, response *http.Response) error {
	body, _ := io.ReadAll(response.Body) // gorilla keeps only its start
	cause := strings.TrimSuffix(fmt.Sprint(response.Status, ": ", gjson.GetBytes(body, "error.message").Str), ": ")
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return protocol.KindAuth.Errorf("the daemon at %s wants its token in ACP_SERVER_TOKEN (%s)", host, cause)
	}
	return protocol.KindUnavailable.Errorf("%s refused the connection (%s); check ACP_SERVER_URL", host, cause)
}

// socketURL takes a daemon's address in any form in which people write it.
func socketURL(address string) (*url.URL, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "ws://" + address
	}
	target, err := url.Parse(address)
	if err == nil {
		target.Scheme = strings.Replace(target.Scheme, "http", "ws", 1)
	}
	if err != nil || target.Host == "" || target.User != nil || target.Scheme != "ws" && target.Scheme != "wss" {
		return nil, protocol.KindInvalidParams.Errorf("ACP_SERVER_URL must look like http://host:3000, with the token in ACP_SERVER_TOKEN")
	}
	if path := strings.TrimSuffix(target.Path, "/"); !strings.HasSuffix(path, "/acp") {
		target.Path = path + "/acp"
	}
	return target, nil
}
