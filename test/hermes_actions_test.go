package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

func (r *hermesRig) servesActions(t *testing.T) {
	d := hermesFor(t, r.daemon)
	for way, try := range map[string]func(string, any) gjson.Result{"curl": d.Curl, "ws": d.WebSocket().Try, "tcp": d.TCP().Try} {
		hermesHolds(t, "initialize by "+way, try("initialize", harness.Object{}).Get("result.capabilities.actions").Raw, protocol.MethodCompletion)
		r.servesActionsBy(t, way, try)
	}
}

func (r *hermesRig) servesActionsBy(t *testing.T, way string, try func(string, any) gjson.Result) {
	for method, c := range map[string]struct{ answer, path, want string }{
		protocol.MethodCompletion: {"a + b", "completions.0.text", "a + b"},
		protocol.MethodAnalysis:   {`{"issues":[{"line":2,"quote":"a - b","severity":"error","message":"It subtracts"}]}`, "issues.0.message", "It subtracts"},
		protocol.MethodRefactor:   {`{"suggestions":[{"title":"Add","edits":[{"old_text":"a - b","new_text":"a + b"}]}]}`, "suggestions.0.diff", "+    return a + b"},
		protocol.MethodAPIDoc:     {"# Adds two numbers", "documentation", "Adds two numbers"},
	} {
		name := "add_" + way + "_" + filepath.Base(method)
		head := "def " + name + "(a, b):\n    return "
		r.model.On(name, script.Steps(script.Say(c.answer)))
		params := harness.Object{"file_path": "add.py", "workspace_root": harness.Workspace(t, "add.py", head+"a - b\n")}
		if method == protocol.MethodCompletion {
			params["prefix"], params["suffix"] = head, "\n"
		}
		hermesHolds(t, method, harness.Result(t, try(method, params)).Get(c.path).Str, c.want)
		if sent := hermesSent(t, r.model, name); sent.Get("tools").Exists() || strings.Contains(sent.Body, "lighthouse keeper") {
			t.Errorf("%s ran an agent: %s", method, sent.Body)
		}
	}
	r.model.On("a-chat", script.Steps(script.Say("Hello.")))
	chat := harness.Result(t, try("chat/query", harness.Object{"query": "a-chat", "workspace_root": harness.Workspace(t)}))
	if chat.Get("answer").Str != "Hello." {
		t.Errorf("chat/query gave %s", chat.Raw)
	}
}
