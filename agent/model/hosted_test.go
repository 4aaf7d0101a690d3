package model

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
	"hermes-acpd/protocol"
)

// expectKnownToSDK checks a body against the provider's own type for it, which drops what it does not know.
func expectKnownToSDK[Params any](t *testing.T, body gjson.Result) {
	t.Helper()
	var params Params
	if err := json.Unmarshal([]byte(body.Raw), &params); err != nil {
		t.Fatal(err)
	}
	again, err := json.Marshal(params)
	if err != nil {
		t.Fatal(err)
	}
	for name, sent := range body.Map() {
		if kept := gjson.GetBytes(again, name); name != "stream" && !reflect.DeepEqual(sent.Value(), kept.Value()) {
			t.Errorf("%s was sent as\n%s\nbut the SDK reads it as\n%s", name, sent.Raw, kept.Raw)
		}
	}
}

func claudeEvents() []string {
	return []string{
		`{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":100,"cache_creation_input_tokens":20,"output_tokens":1}}}`,
		`{"type":"ping"}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"hmm"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"SIGNED"}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"Looking."}}`,
		`{"type":"a_later_kind"}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"redacted_thinking","data":"SEALED"}}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"toolu_1","name":"ls","input":{}}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"{\"path\":"}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"\"a\"}"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":30}}`,
		`{"type":"message_stop"}`,
	}
}

func TestAnthropic(t *testing.T) {
	m := newMock(t)
	m.Handle("/v1/models/m", replyJSON(http.StatusOK, `{"max_input_tokens":200000,"max_tokens":64000,"capabilities":{
		"structured_outputs":{"supported":true},"thinking":{"types":{"adaptive":{"supported":true},"disabled":{"supported":true}}}}}`))
	m.Handle("/v1/messages", sse(claudeEvents()...))
	model, req := m.model(configs.Provider{API: "anthropic"}, "m"), toolTurn()
	if traits, _ := model.Ready(t.Context()); traits.ContextTokens != 200000 || traits.Fill != agent.FillChat {
		t.Errorf("the traits are %+v", traits)
	}

	got := generate(t.Context(), model, req)
	if got.err != nil || got.text != "Looking." || got.thought != "hmm" || got.usage != (agent.Usage{Input: 125, Cached: 100, Output: 30}) ||
		len(got.ToolCalls) != 1 || string(got.ToolCalls[0].Input) != `{"path":"a"}` {
		t.Fatalf("got %+v", got)
	}
	sent := m.last()
	id := sent.body.Get("messages.1.content.0.id").Str
	expect(t, sent.body, "messages.#.role", `["user","assistant","user"]`, "messages.0.content.1.source.data", "AAAA",
		"messages.2.content.0.tool_use_id", id, "messages.2.content.1.is_error", "true", "thinking.type", "adaptive", "max_tokens", "32000",
		"system.0.cache_control.type", "ephemeral", "messages.2.content.1.cache_control.type", "ephemeral")
	if strings.ContainsAny(id, ".:") || sent.header.Get("Anthropic-Version") == "" {
		t.Errorf("it sent the id %q and the headers %v", id, sent.header)
	}

	req.Messages = append(req.Messages, got.Message, agent.Message{Role: agent.ToolRole, CallID: "toolu_1"})
	generate(t.Context(), model, req)
	expect(t, m.last().body, "messages.3.content.#.type", `["thinking","text","redacted_thinking","tool_use"]`,
		"messages.3.content.0.signature", "SIGNED", "messages.3.content.2.data", "SEALED", "messages.2.content.1.cache_control", "")
	expectKnownToSDK[anthropic.MessageNewParams](t, m.last().body)

	req = hello()
	req.MaxTokens, req.Greedy, req.Stop = 50, true, []string{"\n\n", "END"}
	req.Schema = protocol.Raw(`{"type":"object","properties":{"n":{"type":"integer","minimum":1}}}`)
	generate(t.Context(), model, req)
	expect(t, m.last().body, "thinking.type", "disabled", "temperature", "", "max_tokens", "50", "stop_sequences", `["END"]`,
		"output_config.format.schema.additionalProperties", "false", "output_config.format.schema.properties.n.minimum", "")
	expectKnownToSDK[anthropic.MessageNewParams](t, m.last().body)
}

func TestAnthropicStreamsThatBreakOff(t *testing.T) {
	m := newMock(t)
	m.Handle("/v1/messages", inOrder(
		sse(claudeEvents()[:12]...),
		sse(append(claudeEvents()[:7], `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`)...)))
	model := m.model(configs.Provider{API: "anthropic"}, "m")
	expectError(t, generate(t.Context(), model, hello()).err, protocol.KindModel, "cut short")
	expectError(t, generate(t.Context(), model, hello()).err, protocol.KindBusy, "Overloaded")
}

func textEvent(text string) string {
	return `{"type":"response.output_text.delta","delta":` + string(protocol.MustMarshal(text)) + `}`
}

const completed = `{"type":"response.completed","response":{"error":null,"incomplete_details":null,` +
	`"usage":{"input_tokens":9,"output_tokens":3,"input_tokens_details":{"cached_tokens":4}}}}`

func TestOpenAIResponses(t *testing.T) {
	m := newMock(t)
	m.Handle("/v1/responses", sse(
		`{"type":"response.created","response":{"error":null}}`,
		`{"type":"response.reasoning_summary_text.delta","delta":"hmm"}`,
		`{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"SEALED"}}`,
		textEvent("Looking."),
		`{"type":"response.output_item.done","item":{"type":"function_call","id":"fc_1","call_id":"c1","name":"ls","arguments":"{\"path\":\"a\"}"}}`,
		completed))
	model, req := m.model(configs.Provider{API: "openai"}, "gpt-6"), toolTurn()
	req.Greedy, req.Schema = true, protocol.Raw(`{"type":"object"}`)
	got := generate(t.Context(), model, req)
	if got.err != nil || got.text != "Looking." || got.thought != "hmm" || got.usage != (agent.Usage{Input: 9, Cached: 4, Output: 3}) ||
		len(got.ToolCalls) != 1 || got.ToolCalls[0].ID != "c1" {
		t.Fatalf("got %+v", got)
	}
	req.Messages = append(req.Messages, got.Message, agent.Message{Role: agent.ToolRole, CallID: "c1"})
	generate(t.Context(), model, req)
	expect(t, m.last().body, "store", "false", "temperature", "", "input.5.encrypted_content", "SEALED", "input.7.call_id", "c1",
		"input.0.content.1.type", "input_image", "text.format.type", "json_schema")
	expectKnownToSDK[responses.ResponseNewParams](t, m.last().body)
}

func TestOpenAIResponsesEndings(t *testing.T) {
	for name, tc := range map[string]struct {
		events     []string
		text, says string
		stop       protocol.StopReason
	}{
		"a stop sequence in two pieces": {events: []string{textEvent("a E"), textEvent("b EN"), textEvent("D c")}, text: "a Eb ", stop: protocol.EndTurn},
		"the start of one":              {events: []string{textEvent("a EN"), completed}, text: "a EN", stop: protocol.EndTurn},
		"the limit":                     {events: []string{`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"}}}`}, stop: protocol.MaxTokens},
		"a refusal":                     {events: []string{`{"type":"response.refusal.delta","delta":"No."}`, completed}, text: "No.", stop: protocol.Refusal},
		"a failure":                     {events: []string{`{"type":"response.failed","response":{"error":{"code":"server_error","message":"it broke"}}}`}, says: "it broke"},
		"an error event":                {events: []string{`{"type":"error","code":"x","message":"it broke"}`}, says: "it broke"},
		"a cut":                         {events: []string{textEvent("a")}, text: "a", says: "cut short"},
	} {
		t.Run(name, func(t *testing.T) {
			m, req := newMock(t), hello()
			m.Handle("/v1/responses", sse(tc.events...))
			req.Stop = []string{"END"}
			got := generate(t.Context(), m.model(configs.Provider{}, "gpt-6"), req)
			if got.text != tc.text || got.stop != tc.stop {
				t.Errorf("got %+v", got)
			}
			if tc.says != "" {
				expectError(t, got.err, protocol.KindModel, tc.says)
			}
		})
	}
}

func TestReasoningThatIsRefusedDoesNotEndTheConversation(t *testing.T) {
	unbound := replyJSON(400, "{\"error\":{\"message\":\"messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "+
		"Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to drop_block.\"}}")
	answer := sse(claudeEvents()...)
	const behavior = "thinking.block_binding.prefix_mismatch_behavior"
	converse := func(t *testing.T, turns int, replies ...http.HandlerFunc) []received {
		m := newMock(t)
		m.Handle("/v1/messages", inOrder(replies...))
		model, req := m.model(configs.Provider{API: "anthropic"}, "m"), hello()
		for range turns {
			got := generate(t.Context(), model, req)
			if got.err != nil || got.text != "Looking." {
				t.Fatalf("got %+v", got)
			}
			req.System, req.Messages = req.System+"Another mode.", append(req.Messages, got.Message, agent.Message{Role: agent.ToolRole, CallID: "toolu_1"})
		}
		return m.calls("/v1/messages")
	}
	t.Run("the server drops it, from then on", func(t *testing.T) {
		for _, sent := range converse(t, 3, answer, unbound, answer)[2:4] {
			expect(t, sent.body, behavior, "drop_block", "messages.1.content.0.signature", "SIGNED")
			if beta := sent.header.Get("Anthropic-Beta"); beta != "thinking-binding-controls-2026-08-01" {
				t.Errorf("the beta header is %q", beta)
			}
		}
	})
	t.Run("a gateway cannot, and gets none", func(t *testing.T) {
		expect(t, converse(t, 2, answer, unbound, unbound, answer)[3].body, behavior, "", "messages.1.content.#.type", `["text","tool_use"]`)
	})
}

func TestAProbeThatFailedIsMadeAgainLater(t *testing.T) {
	m := newMock(t)
	m.Handle("/v1/models/m", inOrder(replyJSON(529, `{}`), replyJSON(http.StatusOK, `{"max_input_tokens":200000}`)))
	model := m.model(configs.Provider{API: "anthropic"}, "m")
	for _, want := range []int{0, 200000, 200000} {
		for range 2 {
			if traits, err := model.Ready(t.Context()); err != nil || traits.ContextTokens != want {
				t.Fatalf("got %+v, %v, want a context of %d", traits, err, want)
			}
		}
		if can := model.(*remote).known.Load(); !can.expires.IsZero() {
			can.expires = can.expires.Add(-guessFor)
		}
	}
	if n := len(m.calls("")); n != 2 {
		t.Errorf("it made %d requests", n)
	}
}

func TestAnOverloadBeforeAnyTextIsTriedAgain(t *testing.T) {
	t.Parallel()
	m := newMock(t)
	m.Handle("/v1/messages", inOrder(sse(claudeEvents()[0], `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`), sse(claudeEvents()...)))
	if got := generate(t.Context(), m.model(configs.Provider{API: "anthropic"}, "m"), hello()); got.err != nil || got.text != "Looking." {
		t.Errorf("got %+v", got)
	}
}
