// Package model implements agent.Model for hosted providers, for servers that are compatible with
// them, and for a llama-server of the daemon's own.
//
// The providers' SDKs send each request: they authenticate, retry and split the stream into events.
// Bodies are written here, since compatible servers need members that the SDKs' types lack, and
// events are peeked at, since decoding each one costs more than all the rest of relaying it.
package model

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
	"hermes-acpd/internal/process"
	"hermes-acpd/protocol"
)

// Options configure a Catalog.
type Options struct {
	Providers map[string]configs.Provider
	Env       []string // the daemon's environment: keys for windows that have none, and llama-server's
	StateDir  string
	Log       *zap.Logger
}

// Catalog hands out models by name, and owns the servers that it starts for them.
type Catalog struct {
	opts   Options
	client *http.Client

	mu      sync.Mutex
	remotes map[endpoint]*remote
	locals  map[string]*local
	closed  bool
}

// NewCatalog returns a catalog. It starts nothing.
func NewCatalog(opts Options) *Catalog {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	return &Catalog{opts: opts, client: newHTTPClient(""), remotes: map[endpoint]*remote{}, locals: map[string]*local{}}
}

// Get returns the model that spec names: provider:model, a well-known id, or "" for the Default.
// Credentials come from env, a window's environment, or else from the daemon's. Get does no I/O, and
// returns the same value for the same spec and credentials.
func (c *Catalog) Get(spec string, env []string) (agent.Model, error) {
	provider, id, err := c.split(spec, env)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed()
	}
	if entry := c.opts.Providers[provider]; provider == localProvider && entry.BaseURL == "" {
		if c.locals[id] == nil {
			c.locals[id] = newLocal(id, entry, c.opts)
		}
		return c.locals[id], nil
	}
	end, err := c.locate(provider, id, env)
	if err != nil {
		return nil, err
	}
	if c.remotes[end] == nil {
		c.remotes[end] = newRemote(end, c.client, c.opts.Log)
	}
	return c.remotes[end], nil
}

// Default names the default model of the first provider whose key is set, in env or else in the
// daemon's environment or configuration.
func (c *Catalog) Default(env []string) (spec string, ok bool) {
	for _, source := range [][]string{env, c.opts.Env} {
		for _, p := range knownProviders() {
			if p.defaultModel != "" && process.Getenv(source, p.keyVar) != "" {
				return p.name + ":" + p.defaultModel, true
			}
		}
	}
	for _, p := range knownProviders() {
		if p.defaultModel != "" && c.opts.Providers[p.name].APIKey != "" {
			return p.name + ":" + p.defaultModel, true
		}
	}
	return "", false
}

// Close stops the servers that the catalog started.
func (c *Catalog) Close(context.Context) error {
	c.mu.Lock()
	c.closed = true
	locals := slices.Collect(maps.Values(c.locals))
	c.mu.Unlock()
	c.client.CloseIdleConnections()
	for _, l := range locals {
		l.close()
	}
	return nil
}

func errClosed() error {
	return protocol.KindUnavailable.Errorf("the daemon is stopping; try again once it has restarted")
}

// split tells a spec's provider from its model id, which may hold colons of its own.
func (c *Catalog) split(spec string, env []string) (provider, id string, err error) {
	if spec == "" {
		var ok bool
		if spec, ok = c.Default(env); !ok {
			return "", "", protocol.KindUnavailable.Errorf(
				"no model is set: name one with --model, or set ANTHROPIC_API_KEY, OPENAI_API_KEY or DEEPSEEK_API_KEY")
		}
	}
	names := c.providerNames()
	provider, id, named := strings.Cut(spec, ":")
	if named && id != "" && slices.Contains(names, provider) {
		return provider, id, nil
	}
	for _, p := range knownProviders() {
		if !named && slices.ContainsFunc(p.idPrefixes, func(prefix string) bool { return strings.HasPrefix(spec, prefix) }) {
			return p.name, spec, nil
		}
	}
	return "", "", protocol.KindUnavailable.Errorf(
		"cannot tell who serves the model %q: write PROVIDER:MODEL, where PROVIDER is one of %s, or a new entry under providers",
		spec, strings.Join(names, ", "))
}

func (c *Catalog) providerNames() []string {
	names := slices.AppendSeq([]string{localProvider}, maps.Keys(c.opts.Providers))
	for _, p := range knownProviders() {
		names = append(names, p.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
