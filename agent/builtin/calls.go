package builtin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

const (
	maxParallel = 8
	// A step that takes this long is waiting for something, not spinning.
	patientStep = 5 * time.Second

	notStarted  = "Not run: the turn was stopped first."
	interrupted = "The turn was stopped before this call finished. It may have had some or all of its effect."
)

// offer adds tools of the loop's own, unless the session has others of those names.
func (l *loop) offer(tools ...agent.Tool) {
	l.own = map[string]*agent.Tool{}
	for _, tool := range tools {
		if !slices.ContainsFunc(l.tools, func(spec agent.ToolSpec) bool { return spec.Name == tool.Name }) {
			l.tools, l.own[tool.Name] = append(l.tools, tool.ToolSpec), &tool
		}
	}
}

// act runs an answer's calls in order, adjacent reads at once, and records a result for every one.
func (l *loop) act(ctx context.Context, calls []agent.ToolCall) (results []agent.ToolResult, took time.Duration, err error) {
	began := time.Now()
	results = make([]agent.ToolResult, len(calls))
	for start, end := 0, 0; start < len(calls); start = end {
		for end = start + 1; end < len(calls) && l.reads(calls[start]) && l.reads(calls[end]); {
			end++
		}
		var batch errgroup.Group
		batch.SetLimit(maxParallel)
		for i := start; i < end; i++ {
			batch.Go(func() (err error) {
				results[i], err = l.use(ctx, calls[i])
				return err
			})
		}
		err := batch.Wait()
		for i := start; i < end; i++ {
			l.addResult(calls[i], results[i])
		}
		if err != nil {
			l.skip(calls[end:], notStarted)
			return nil, 0, err
		}
	}
	return results, time.Since(began), ctx.Err()
}

func (l *loop) reads(call agent.ToolCall) bool {
	return slices.ContainsFunc(l.tools, func(spec agent.ToolSpec) bool { return spec.Name == call.Name && spec.Effect == agent.Reads })
}

// use returns a truthful result even with an error.
func (l *loop) use(ctx context.Context, call agent.ToolCall) (result agent.ToolResult, err error) {
	if ctx.Err() != nil {
		return failure(notStarted), ctx.Err()
	}
	if call.Input.Kind() != '{' {
		return failure("Not run: the arguments were not a valid JSON object. Make the call again."), nil
	}
	defer func() { // nothing above this goroutine could recover
		if cause := recover(); cause != nil {
			result, err = failure(interrupted), protocol.KindInternal.Errorf("the tool %s crashed: %v", call.Name, cause)
		}
	}()
	call.Own = l.own[call.Name]
	if result, err = l.host.Use(ctx, call); err != nil {
		return failure(paragraphs(result.Text, interrupted)), err
	}
	return result, nil
}

func (l *loop) skip(calls []agent.ToolCall, why string) {
	for _, call := range calls {
		l.addResult(call, failure(why))
	}
}

func (l *loop) addResult(call agent.ToolCall, result agent.ToolResult) {
	m := agent.Say(agent.ToolRole, l.fit(result.Text))
	m.CallID, m.Failed = call.ID, result.Failed
	l.add(m)
}

func failure(text string) agent.ToolResult { return agent.ToolResult{Text: text, Failed: true} }

// rut notices a model that goes round in circles.
type rut struct {
	seen   map[[sha256.Size]byte]bool
	inARow int
}

// repeats takes a step, and returns how many in a row have had the calls and results of earlier ones.
func (r *rut) repeats(calls []agent.ToolCall, results []agent.ToolResult, took time.Duration) int {
	hash := sha256.New()
	for i, call := range calls {
		_, _ = fmt.Fprintf(hash, "%s\x00%s\x00%s\x00", call.Name, []byte(call.Input), results[i].Text)
	}
	step := [sha256.Size]byte(hash.Sum(nil))
	if r.seen == nil {
		r.seen = map[[sha256.Size]byte]bool{}
	}
	if r.inARow++; !r.seen[step] || took >= patientStep {
		r.inARow = 0
	}
	r.seen[step] = true
	return r.inARow
}
