package daemon

import (
	"context"
	"net/http"
	"os"
	"sync"
	"time"

	"hermes-acpd/agent"
	"hermes-acpd/internal/metrics"
	"hermes-acpd/internal/state"
	"hermes-acpd/protocol"
)

const healthTimeout = 2 * time.Second

// openRoutes are served to anyone, so they tell no path, user name or text.
func (d *Daemon) openRoutes() http.Handler {
	scrape := sync.OnceValue(func() http.Handler { return d.metrics.Handler(d.snapshot) })
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) { scrape().ServeHTTP(w, r) })
	mux.HandleFunc("GET /health/live", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, r *http.Request) {
		health, status := d.health(r.Context()), http.StatusOK
		for i := range health.Agents {
			health.Agents[i].Detail = ""
		}
		if health.Status != "ok" {
			status = http.StatusServiceUnavailable
		}
		writeJSON(w, status, health)
	})
	return mux
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(append(protocol.MustMarshal(body), '\n'))
}

func (d *Daemon) agentHealth(ctx context.Context) []agent.Health {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	healths := make([]agent.Health, len(d.agents.list))
	d.agents.each(func(i int, runtime agent.Runtime) { healths[i] = runtime.Health(ctx) })
	return healths
}

func (d *Daemon) health(ctx context.Context) protocol.Health {
	health := protocol.Health{Status: "ok", Version: d.server.Version}
	for i, h := range d.agentHealth(ctx) {
		a := protocol.AgentHealth{Name: d.agents.list[i].Flags.Name, State: string(h.State)}
		if h.Err != nil {
			a.Detail = h.Err.Error()
		}
		if a.Name == d.agents.fallback.Name && (h.State == agent.Starting || h.State == agent.Down) {
			health.Status = a.State
		}
		health.Agents = append(health.Agents, a)
	}
	if d.journal.Check() != nil {
		health.Status = string(agent.Down)
	}
	if d.stopping.Err() != nil {
		health.Status = "draining"
	}
	return health
}

func (d *Daemon) snapshot() metrics.Snapshot {
	load := d.sessions.Load()
	now := metrics.Snapshot{
		Connections: d.transport.Connections(), Workspaces: len(d.sessions.Workspaces.Roots()),
		Sessions: load.Sessions, Turns: load.Turns, Queued: load.Queued, Agents: map[string]agent.Health{},
	}
	for i, health := range d.agentHealth(context.Background()) {
		now.Agents[d.agents.list[i].Flags.Name] = health
	}
	return now
}

// control is the daemon as its own methods see it.
type control struct{ *Daemon }

func (c control) Status(ctx context.Context) protocol.Status {
	load := c.sessions.Load()
	return protocol.Status{
		Health: c.health(ctx), PID: os.Getpid(), URL: c.URL(), Built: state.Built(), OnDemand: c.onDemand,
		UptimeSeconds: int64(time.Since(c.started).Seconds()), DefaultAgent: c.agents.fallback.Name,
		Connections: c.transport.Connections(), Sessions: load.Sessions, Turns: load.Turns + load.Queued,
		Workspaces: c.sessions.Workspaces.Roots(),
	}
}

func (c control) Stop(whenIdle bool) {
	if whenIdle {
		c.retire()
	} else {
		c.stop()
	}
}
