package builtin_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"

	"hermes-acpd/agent"
	"hermes-acpd/agent/agenttest"
	"hermes-acpd/agent/builtin"
	"hermes-acpd/protocol"
)

// fake is a model, and the session that a test holds with it.
type fake struct {
	agenttest.Host
	t            *testing.T
	window       int
	conversation agent.Conversation
	answer       func(req agent.Request) ([]agent.Delta, error)

	mu       sync.Mutex
	requests []agent.Request
	specs    []string
}

func open(t *testing.T, subagents ...builtin.Subagent) *fake {
	f := &fake{t: t}
	f.OnUse = func(ctx context.Context, call agent.ToolCall) (agent.ToolResult, error) {
		if call.Own != nil {
			return call.Own.Run(ctx, call.Input)
		}
		return agent.ToolResult{Text: "did " + string(call.Input)}, nil
	}
	runtime := builtin.New(builtin.Options{Model: "main", Choices: []string{"other", "main"}, Subagents: subagents,
		Models: func(spec string, _ []string) (agent.Model, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.specs = append(f.specs, spec)
			return f, nil
		}})
	var err error
	if f.conversation, err = runtime.Open(t.Context(), agent.Spec{}, &f.Host); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fake) Ready(context.Context) (agent.ModelTraits, error) {
	return agent.ModelTraits{ContextTokens: f.window}, nil
}

func (f *fake) Generate(_ context.Context, req agent.Request) iter.Seq2[agent.Delta, error] {
	return func(yield func(agent.Delta, error) bool) {
		f.mu.Lock()
		f.requests = append(f.requests, req)
		f.mu.Unlock()
		deltas, err := f.answer(req)
		for _, delta := range deltas {
			if !yield(delta, nil) {
				return
			}
		}
		if err != nil {
			yield(agent.Delta{}, err)
		}
	}
}

// play gives one answer for each model call, and then says "done".
func (f *fake) play(answers ...[]agent.Delta) {
	f.answer = func(agent.Request) ([]agent.Delta, error) {
		if len(answers) == 0 {
			return say("done"), nil
		}
		next := answers[0]
		answers = answers[1:]
		return next, nil
	}
}

func (f *fake) try(ctx context.Context, text string) agenttest.Turn {
	prompt := agenttest.Say(text)
	prompt.Instructions, prompt.Tools = "Use tabs.", []agent.ToolSpec{{Name: "read", Effect: agent.Reads}, {Name: "write"}}
	return f.Run(ctx, f.conversation, prompt)
}

func (f *fake) turn(text string, want protocol.StopReason) agenttest.Turn {
	f.t.Helper()
	turn := f.try(f.t.Context(), text)
	if turn.Err != nil || turn.Stop != want {
		f.t.Fatalf("the turn gave %+v, want %s", turn, want)
	}
	return turn
}

// expectSent checks the model's last request. Each line must start the message in its place.
func (f *fake) expectSent(lines ...string) {
	f.t.Helper()
	got := render(f.requests[len(f.requests)-1].Messages)
	ok := len(got) == len(lines)
	for i := 0; ok && i < len(lines); i++ {
		ok = strings.HasPrefix(got[i], lines[i])
	}
	if !ok {
		f.t.Errorf("the model was sent\n%.2000s\nwant\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

func render(messages []agent.Message) (lines []string) {
	for _, m := range messages {
		line := fmt.Appendf(nil, "%s: %s", m.Role, m.Text())
		for _, call := range m.ToolCalls {
			line = fmt.Appendf(line, "<%s>", call.Name)
		}
		lines = append(lines, string(line))
	}
	return lines
}

func say(text string) []agent.Delta {
	return []agent.Delta{{Text: text}, {Stop: protocol.EndTurn, Usage: agent.Usage{Output: 1}}}
}

// use makes calls, each written as a name, a space and its input. Their ids count from 0 in every answer.
func use(calls ...string) (deltas []agent.Delta) {
	for i, call := range calls {
		name, input, _ := strings.Cut(call, " ")
		deltas = append(deltas, agent.Delta{ToolCall: &agent.ToolCall{ID: fmt.Sprint(i), Name: name, Input: protocol.Raw(input)}})
	}
	return append(deltas, agent.Delta{Stop: protocol.EndTurn, Usage: agent.Usage{Output: 1}})
}

func TestThoughtsReasoningAndUsage(t *testing.T) {
	f := open(t)
	f.window = 1000
	f.play([]agent.Delta{{Thought: "hmm"}, {Text: "hi"}, {Reasoning: protocol.Raw(`"sealed"`), Usage: agent.Usage{Input: 30, Output: 2}, Stop: protocol.EndTurn}})
	if turn := f.turn("one", protocol.EndTurn); turn.Text != "hi" || f.Text(protocol.ThoughtChunk) != "hmm" || turn.Usage.Input != 30 {
		t.Errorf("got %+v", turn)
	}
	if usage := f.Updates(protocol.UsageChanged); len(usage) != 1 || usage[0].Get("used").Int() != 32 || usage[0].Get("size").Int() != 1000 {
		t.Errorf("the usage updates are %s", usage)
	}
	f.turn("two", protocol.EndTurn)
	first, second := f.requests[0], f.requests[1]
	if string(second.Messages[1].Reasoning) != `"sealed"` {
		t.Errorf("the reasoning did not return: %+v", second.Messages)
	}
	if first.System != second.System || fmt.Sprint(first.Tools) != fmt.Sprint(second.Tools) || !strings.Contains(first.System, "Use tabs.") {
		t.Errorf("the prefix changed from %+v to %+v", first, second)
	}
}

func TestReadsRunAtOnceAndWritesAlone(t *testing.T) {
	f := open(t)
	f.play(use(`read {"n":1}`, `read {"n":2}`, `write {"n":3}`, `read {"n":4}`))
	meet := make(chan bool)
	var order []string // unguarded after the meeting: only one call may run then
	f.OnUse = func(_ context.Context, call agent.ToolCall) (agent.ToolResult, error) {
		switch call.ID {
		case "0":
			<-meet
		case "1":
			meet <- true
		default:
			order = append(order, call.Name)
		}
		return agent.ToolResult{Text: string(call.Input)}, nil
	}
	f.turn("go", protocol.EndTurn)
	f.expectSent("user", "assistant", `tool: {"n":1}`, `tool: {"n":2}`, `tool: {"n":3}`, `tool: {"n":4}`)
	if fmt.Sprint(order) != "[write read]" {
		t.Errorf("the later calls ran as %v", order)
	}
}

func TestCallIDsAreUniqueInASession(t *testing.T) {
	f := open(t)
	f.play(use(`read {}`), use(`read {}`), say("ok"), use(`read {}`))
	f.turn("one", protocol.EndTurn)
	f.turn("two", protocol.EndTurn)
	ids := map[string]bool{}
	for _, call := range f.Calls() {
		ids[call.ID] = true
	}
	if len(ids) != 3 {
		t.Errorf("three calls had the ids %v", ids)
	}
}

func TestDoubtfulCallsAreNeverRun(t *testing.T) {
	f := open(t)
	f.play(use(`write "{\"broken"`), append(use(`write {}`), agent.Delta{Stop: protocol.MaxTokens}))
	f.turn("one", protocol.MaxTokens)
	f.answer = func(agent.Request) ([]agent.Delta, error) {
		return append(say("half")[:1], use(`write {}`)[0]), errors.New("cut short")
	}
	if turn := f.try(t.Context(), "two"); turn.Err == nil {
		t.Errorf("a cut stream gave %+v", turn)
	}
	f.play()
	f.turn("three", protocol.EndTurn)
	f.expectSent("user: one", "assistant: <write>", "tool: Not run: the arguments", "assistant: <write>", "tool: Not run: the answer ended early",
		"assistant: (This turn ended", "user: two", "assistant: half", "user: three")
	if calls := f.Calls(); len(calls) > 0 {
		t.Errorf("it ran %+v", calls)
	}
}

func TestAfterACancelEveryCallHasATruthfulResult(t *testing.T) {
	f := open(t)
	f.play(use(`write {}`, `write {}`, `write {}`))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.OnUse = func(ctx context.Context, call agent.ToolCall) (agent.ToolResult, error) {
		if call.ID == "0" {
			return agent.ToolResult{Text: "written"}, nil
		}
		cancel()
		return agent.ToolResult{}, ctx.Err()
	}
	if turn := f.try(ctx, "one"); !errors.Is(turn.Err, context.Canceled) {
		t.Errorf("got %+v", turn)
	}
	f.turn("two", protocol.EndTurn)
	f.expectSent("user: one", "assistant", "tool: written", "tool: The turn was stopped before this call finished", "tool: Not run", "assistant", "user: two")
}

func TestAToolThatPanicsFailsOnlyItsTurn(t *testing.T) {
	f := open(t)
	f.play(use(`read {}`))
	f.OnUse = func(context.Context, agent.ToolCall) (agent.ToolResult, error) { panic("oops") }
	if turn := f.try(t.Context(), "one"); turn.Err == nil || !strings.Contains(turn.Err.Error(), "oops") {
		t.Errorf("got %+v", turn)
	}
	f.turn("two", protocol.EndTurn)
}

func TestARequestThatTheModelRejectsDoesNotSpoilTheSession(t *testing.T) {
	f := open(t)
	f.answer = func(req agent.Request) ([]agent.Delta, error) {
		for _, m := range req.Messages {
			if m.Content[0].Type == "image" {
				return nil, errors.New("no pictures")
			} else if m.Text() == "forbidden" {
				return []agent.Delta{{Stop: protocol.Refusal}}, nil
			}
		}
		return say("fine"), nil
	}
	if turn := f.Run(t.Context(), f.conversation, agent.Prompt{Blocks: []protocol.Block{{Type: "image", Data: "AAAA"}}}); turn.Err == nil {
		t.Errorf("got %+v", turn)
	}
	f.turn("forbidden", protocol.Refusal)
	f.turn("next", protocol.EndTurn)
	f.expectSent("user: [image]", "assistant", "user: next")
}

func TestRunawayLoopsAreStopped(t *testing.T) {
	for name, tc := range map[string]struct{ cycle, calls int }{"one call": {1, 9}, "a cycle": {3, 11}, "ever new calls": {1000, 300}} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			f.answer = func(agent.Request) ([]agent.Delta, error) {
				return use(fmt.Sprintf(`read {"n":%d}`, len(f.requests)%tc.cycle)), nil
			}
			f.turn("go", protocol.MaxTurnRequests)
			if len(f.Calls()) != tc.calls || len(f.Updates(protocol.Noticed)) != 1 {
				t.Errorf("it made %d calls, with the notices %s", len(f.Calls()), f.Updates(protocol.Noticed))
			}
		})
	}
}

func TestTodosBecomeAPlan(t *testing.T) {
	f := open(t)
	f.play(use(`write_todos {"todos":[{"content":"a","status":"soon"}]}`), use(`write_todos {"todos":[{"content":"a","status":"in_progress"},{"content":"b"}]}`))
	f.turn("go", protocol.EndTurn)
	f.expectSent("user", "assistant", "tool: Todo 1 needs", "assistant", "tool: The plan is updated")
	if plans := f.Updates(protocol.PlanChanged); len(plans) != 1 || plans[0].Get("entries.#.status").Raw != `["in_progress","pending"]` {
		t.Errorf("the plans are %s", plans)
	}
}

func TestSubagents(t *testing.T) {
	f := open(t, builtin.Subagent{Name: "critic", Description: "Finds faults", Model: "strict", SystemPrompt: "Be harsh."})
	f.play(use(`task {"description":"review","agent":"critic"}`), use(`read {}`), say("two faults"), use(`task {"description":"x","agent":"nobody"}`))
	if turn := f.turn("go", protocol.EndTurn); turn.Text != "done" || turn.Usage.Output != 5 {
		t.Errorf("got %+v", turn)
	}
	f.expectSent("user: go", "assistant: <task>", "tool: two faults", "assistant: <task>", `tool: There is no agent "nobody"`)
	sub := f.requests[2]
	if got := fmt.Sprint(render(sub.Messages), len(sub.Tools), f.specs); got != "[user: review assistant: <read> tool: did {}] 2 [main strict]" ||
		!strings.Contains(sub.System, "Be harsh.") || !strings.Contains(fmt.Sprint(f.requests[0].Tools), "critic: Finds faults") {
		t.Errorf("the sub-agent got %s, under %q", got, sub.System)
	}
}

func TestThePickerChoosesTheModel(t *testing.T) {
	f := open(t)
	f.play()
	if picker := f.Offered().Options[0]; picker.Current != "main" || len(picker.Options) != 2 {
		t.Errorf("the picker is %+v", picker)
	}
	prompt := agenttest.Say("hi")
	prompt.Settings = map[string]string{protocol.OptionModel: "other"}
	if f.Run(t.Context(), f.conversation, prompt); fmt.Sprint(f.specs) != "[other]" {
		t.Errorf("it used %v", f.specs)
	}
}

func TestHealthNamesTheFix(t *testing.T) {
	missing := errors.New("set a key")
	runtime := builtin.New(builtin.Options{Models: func(string, []string) (agent.Model, error) { return nil, missing }})
	if health := runtime.Health(t.Context()); health.State != agent.Down || !errors.Is(health.Err, missing) {
		t.Errorf("got %+v", health)
	}
}

func TestReasoningSurvivesANewCallID(t *testing.T) {
	f := open(t)
	reasoned := func(reasoning string) []agent.Delta {
		return append(use(`read {}`), agent.Delta{Reasoning: protocol.Raw(reasoning)})
	}
	f.play(use(`read {}`), reasoned(`{"thought":"hmm"}`), reasoned(`{"id":"0"}`))
	f.turn("go", protocol.EndTurn)
	if sent := f.requests[3].Messages; string(sent[3].Reasoning) != `{"thought":"hmm"}` || sent[5].Reasoning != nil {
		t.Errorf("the reasoning came back as %s and %s", sent[3].Reasoning, sent[5].Reasoning)
	}
}
