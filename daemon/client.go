package daemon

import (
	"context"
	"errors"
	"net"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

// Client is a connection to a daemon in the same process.
type Client struct{ conn *rpc.Conn }

// Listener is the client's side of a connection. Either function may be nil.
type Listener struct {
	// Notified gets each notification, such as session/update, in order. It must not call the client.
	Notified func(method string, params protocol.Raw)
	// Asked answers each request, such as session/request_permission.
	Asked func(ctx context.Context, method string, params protocol.Raw) (any, error)
}

// Connect returns a new client, which must be closed.
func (d *Daemon) Connect(listener Listener) *Client {
	near, far := net.Pipe()
	d.tasks.Go(func() { _ = d.ServeStream(context.Background(), far, far) })
	dispatch := func(call *rpc.Call) rpc.Work {
		switch {
		case call.Notification && listener.Notified != nil:
			listener.Notified(call.Method, call.Params)
		case !call.Notification && listener.Asked != nil:
			return func(ctx context.Context) (any, error) { return listener.Asked(ctx, call.Method, call.Params) }
		}
		return nil
	}
	return &Client{rpc.NewConn(rpc.Stream(near, near, 0), func(rpc.Peer) rpc.Dispatcher { return dispatch }, rpc.Options{})}
}

// Call calls a method and decodes its result, unless that is nil. The daemon's error is a *protocol.Error.
func (c *Client) Call(ctx context.Context, method string, params, result any) error {
	return c.conn.Call(ctx, method, params, result)
}

// Notify sends a notification, such as session/cancel.
func (c *Client) Notify(ctx context.Context, method string, params any) error {
	return c.conn.Notify(ctx, method, params)
}

// Close ends the connection. Turns that it started go on.
func (c *Client) Close() error { return errors.Join(c.conn.Close(), c.conn.Wait()) }
