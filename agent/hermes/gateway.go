package hermes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hermes-acpd/agent"
	"hermes-acpd/internal/process"
	"hermes-acpd/protocol"
)

const (
	modelsWait = time.Second // a slow list of models joins the picker at a later turn
	exitWait   = time.Second // from a broken link to the exit that explains it
)

// gateway is one run of the Hermes process.
type gateway struct {
	stamp  string          // of the user's settings that it runs on
	life   context.Context // ends when the supervisor retires it
	retire context.CancelFunc

	ready  chan struct{} // closed once pid and plugin are set
	pid    int
	plugin announcement
	listed atomic.Pointer[[]string] // the provider's models

	hung  chan struct{} // signalled when it does not answer
	ended chan struct{} // closed once err is set and the process is gone
	err   error
}

// announcement is what the plugin prints once it listens, or once it knows that it cannot.
type announcement struct {
	Error         string   `json:"error"`
	Port          int      `json:"port"`
	Key           string   `json:"key"`
	Proof         string   `json:"proof"`
	Provider      string   `json:"provider"`
	Model         string   `json:"model"`
	ContextTokens int      `json:"contextTokens"`
	Inherited     []string `json:"inherited"` // the variables of its environment that the model's key and address come from
}

func newGateway(stamp string) *gateway {
	g := &gateway{stamp: stamp, ready: make(chan struct{}), hung: make(chan struct{}, 1), ended: make(chan struct{})}
	g.life, g.retire = context.WithCancel(context.Background())
	return g
}

func (g *gateway) retired() bool { return g.life.Err() != nil }

// run starts the process, calls onReady once it can work, and returns why it ended.
func (g *gateway) run(opts Options, deadline time.Duration, onReady func()) error {
	command, err := process.LookPath(opts.Command, ".", opts.Env)
	if err != nil {
		return fmt.Errorf("%w; install it with `pip install hermes-agent`, or set hermes.command", err)
	}
	home, err := generateHome(opts)
	if err != nil {
		return fmt.Errorf("reading Hermes' settings: %w", err)
	}
	var stderr process.Tail
	_, args := cutProfile(opts.Args)
	child, stdin, stdout, err := process.StartPiped(process.Spec{Command: command, Args: args, Dir: home.workDir(), Env: home.env, Stderr: &stderr})
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stdout.Close()
	defer stdin.Close()
	// Hermes has committed all that it stores, and its own shutdown serves only bots and jobs.
	defer child.Stop(0)
	announced := make(chan announcement, 1)
	helpers.Go(func() { watchOutput(stdout, announced) })

	late, chatter := time.After(deadline), "" // what a good start printed explains no later crash
	for {
		select {
		case g.plugin = <-announced:
			if g.plugin.Error != "" {
				return errors.New(g.plugin.Error)
			}
			g.pid, late, chatter = child.Pid(), nil, stderr.String()
			g.listModels(&helpers)
			onReady()
		case <-late:
			return quoting(stderr.String(), "`%s` was not ready after %v", opts.Command, deadline)
		case <-child.Done():
			return quoting(strings.TrimPrefix(stderr.String(), chatter), "`%s` exited with code %d", opts.Command, child.ExitCode())
		case <-g.hung:
			return fmt.Errorf("`%s` did not answer for %v, so it is restarted", opts.Command, greetingTimeout)
		case <-g.life.Done():
			return errors.New("the daemon has stopped it")
		}
	}
}

func quoting(stderr, format string, args ...any) error {
	if last := strings.TrimSpace(stderr); last != "" {
		return fmt.Errorf(format+"; its last lines:\n%s", append(args, last)...)
	}
	return fmt.Errorf(format, args...)
}

// watchOutput finds the announcement. Nothing of stdout is kept: it holds secrets and prompts.
func watchOutput(stdout io.Reader, announced chan<- announcement) {
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var plugin announcement
		if text, ok := strings.CutPrefix(lines.Text(), "acpd-started "); ok && protocol.Unmarshal([]byte(text), &plugin) == nil {
			announced <- plugin
			break
		}
	}
	_, _ = io.Copy(io.Discard, stdout)
}

// listModels asks the provider for its models. Without an answer the picker has only the default.
func (g *gateway) listModels(helpers *sync.WaitGroup) {
	done := make(chan struct{})
	helpers.Go(func() {
		defer close(done)
		link, err := g.dial(g.life, "/models", object{})
		if err != nil {
			return
		}
		defer link.close()
		if end, err := link.result(g.life); err == nil {
			g.listed.Store(&end.Models)
		}
	})
	select {
	case <-done:
	case <-time.After(modelsWait):
	}
}

// models lists the default model and then the provider's others.
func (g *gateway) models() []string {
	models := []string{g.plugin.Model}
	if listed := g.listed.Load(); listed != nil {
		for _, model := range *listed {
			if !slices.Contains(models, model) {
				models = append(models, model)
			}
		}
	}
	return models
}

func (g *gateway) traits() agent.ModelTraits {
	return agent.ModelTraits{Name: g.plugin.Provider + ":" + g.plugin.Model, Fill: agent.FillChat, ContextTokens: g.plugin.ContextTokens}
}

// await waits until the gateway is ready, or has failed to start.
func (g *gateway) await(ctx context.Context) error {
	select {
	case <-g.ready:
		return nil
	case <-g.ended:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// explain names the cause of a broken link: a cancel, the gateway's end, or else the error itself.
func (g *gateway) explain(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-g.ended:
		return g.err
	case <-time.After(exitWait):
		return unreachable(err)
	}
}
