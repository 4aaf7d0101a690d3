package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"hermes-acpd/internal/process"
	"hermes-acpd/internal/redact"
	"hermes-acpd/protocol"
)

const (
	maxMessageBytes = 32 << 20
	stopGrace       = 500 * time.Millisecond
	// handshakeVersion is the last that starts with initialize. It is tried first, because some
	// older servers exit on any other first message.
	handshakeVersion = "2025-11-25"
)

// link is one connection to a server.
type link struct {
	config  protocol.MCPServer
	session *sdk.ClientSession
	env     []string // of a server on stdio
	stderr  process.Tail
	hangUp  func() // ends the process or the requests, whatever state they are in
	close   func()
}

func connect(ctx context.Context, config protocol.MCPServer, root string, env []string) (*link, error) {
	l, err := connectAs(ctx, config, root, env, handshakeVersion)
	if _, refused := errors.AsType[*jsonrpc.Error](err); refused {
		if latest, err := connectAs(ctx, config, root, env, ""); err == nil {
			return latest, nil
		}
	}
	if err != nil {
		return nil, l.explain(ctx, err)
	}
	return l, nil
}

func connectAs(ctx context.Context, config protocol.MCPServer, root string, env []string, version string) (*link, error) {
	l := &link{config: config}
	life, end := context.WithCancel(context.WithoutCancel(ctx)) // an event stream lasts as long as this
	transport, stop, err := l.open(root, env)
	if err != nil {
		end()
		return l, err
	}
	l.hangUp = sync.OnceFunc(func() { end(); stop() })
	defer context.AfterFunc(ctx, l.hangUp)()

	client := sdk.NewClient(&sdk.Implementation{Name: protocol.Namespace, Version: "1"}, nil)
	client.AddRoots(&sdk.Root{URI: (&url.URL{Scheme: "file", Path: root}).String()}) //nolint:staticcheck // file servers still ask for it
	if l.session, err = client.Connect(life, transport, &sdk.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		l.hangUp()
		return l, err
	}
	l.close = sync.OnceFunc(func() {
		defer time.AfterFunc(stopGrace, l.hangUp).Stop() // Close waits for calls that are open
		_ = l.session.Close()
		l.hangUp()
	})
	return l, nil
}

func (l *link) open(root string, env []string) (transport sdk.Transport, stop func(), err error) {
	if l.config.URL == "" {
		return l.start(root, env)
	}
	endpoint, err := url.Parse(l.config.URL)
	if err != nil {
		return nil, nil, errors.New("its url is not valid")
	}
	alive, stop := context.WithCancel(context.Background())
	client := &http.Client{Transport: signer{endpoint, l.config.Headers, alive}}
	if l.config.Type == "sse" {
		return &sdk.SSEClientTransport{Endpoint: l.config.URL, HTTPClient: client, MaxEventSize: maxMessageBytes}, stop, nil
	}
	return &sdk.StreamableClientTransport{Endpoint: l.config.URL, HTTPClient: client, MaxEventSize: maxMessageBytes, DisableStandaloneSSE: true}, stop, nil
}

func (l *link) start(root string, env []string) (transport sdk.Transport, stop func(), err error) {
	l.env = slices.Clone(env)
	for _, variable := range l.config.Env {
		l.env = append(l.env, variable.Name+"="+variable.Value)
	}
	child, stdin, stdout, err := process.StartPiped(process.Spec{Command: l.config.Command, Args: l.config.Args, Dir: root, Env: l.env, Stderr: &l.stderr})
	if err != nil {
		return nil, nil, err
	}
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxMessageBytes)
	return &sdk.IOTransport{Reader: io.NopCloser(&frames{lines: lines}), Writer: stdin, MaxLineLength: -1}, func() {
		_ = stdin.Close()
		child.Stop(stopGrace)
		_ = stdout.Close()
	}, nil
}

// frames passes on the lines that are messages, and drops banners and stray logging.
type frames struct {
	lines *bufio.Scanner
	rest  []byte
}

func (f *frames) Read(p []byte) (int, error) {
	for len(f.rest) == 0 {
		if !f.lines.Scan() {
			return 0, cmp.Or(f.lines.Err(), io.EOF)
		}
		if line := bytes.TrimSpace(f.lines.Bytes()); bytes.HasPrefix(line, []byte("{")) && gjson.GetBytes(line, "jsonrpc").Exists() {
			f.rest = append(slices.Clip(line), '\n')
		}
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}

// signer adds the configured headers, but not for another host that a redirect leads to.
// It also ends each request with the link, which the SDK leaves to the server.
type signer struct {
	endpoint *url.URL
	headers  []protocol.NameValue
	alive    context.Context
}

func (s signer) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	forget := context.AfterFunc(s.alive, cancel)
	release := func() { forget(); cancel() }
	req = req.Clone(ctx)
	if req.URL.Scheme == s.endpoint.Scheme && req.URL.Host == s.endpoint.Host {
		for _, header := range s.headers {
			req.Header.Set(header.Name, header.Value)
		}
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		release()
		return nil, err
	}
	resp.Body = releasing{resp.Body, release}
	return resp, nil
}

type releasing struct {
	io.ReadCloser
	release func()
}

func (r releasing) Close() error {
	defer r.release()
	return r.ReadCloser.Close()
}

// explain words a failure for the user. A URL may hold a key, so none is quoted.
func (l *link) explain(ctx context.Context, err error) error {
	text := regexp.MustCompile(`(https?://)(?:[^\s"/]*@)?([^\s"/?]*)[^\s"]*`).ReplaceAllString(err.Error(), "$1$2")
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		text = "it did not answer in time"
	}
	if said := l.stderr.String(); said != "" {
		text += "; its last words: " + strings.TrimSpace(said[strings.LastIndexByte(said, '\n')+1:])
	}
	return protocol.KindUnavailable.Errorf("%s", redact.Secrets(text, l.env))
}
