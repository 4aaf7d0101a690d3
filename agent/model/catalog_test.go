package model

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"hermes-acpd/configs"
	"hermes-acpd/protocol"
)

func TestAKeyGoesOnlyWhereItWasSetFor(t *testing.T) {
	daemon := []string{"OPENAI_API_KEY=daemon-key", "OPENAI_BASE_URL=http://daemon.test/v1", "DEEPSEEK_API_KEY=deepseek-key"}
	providers := map[string]configs.Provider{
		"keyless": {API: "openai", BaseURL: "http://keyless.test/v1"},
		"keyed":   {API: "openai", APIKey: "file-key"},
	}
	for _, tc := range []struct{ name, spec, window, host, key string }{
		{"a window with nothing", "gpt-x", "", "daemon.test", "daemon-key"},
		{"a window with both", "gpt-x", "OPENAI_API_KEY=own OPENAI_BASE_URL=http://window.test/v1", "window.test", "own"},
		{"a window with a key alone", "gpt-x", "OPENAI_API_KEY=own", "api.openai.com", "own"},
		{"a window with a URL alone", "gpt-x", "OPENAI_BASE_URL=http://window.test/v1", "window.test", ""},
		{"a window with the daemon's URL", "gpt-x", "OPENAI_BASE_URL=http://daemon.test/v1", "daemon.test", "daemon-key"},
		{"another provider", "deepseek-x", "OPENAI_API_KEY=own", "api.deepseek.com", "deepseek-key"},
		{"an entry with a URL alone", "keyless:x", "OPENAI_API_KEY=own", "keyless.test", ""},
		{"an entry with a key alone", "keyed:x", "OPENAI_BASE_URL=http://window.test/v1", "api.openai.com", "file-key"},
		{"Anthropic", "claude-x", "ANTHROPIC_API_KEY=own", "api.anthropic.com", "own"},
		{"Anthropic with a URL alone", "claude-x", "ANTHROPIC_BASE_URL=http://window.test", "window.test", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for name := range strings.FieldsSeq("OPENAI_API_KEY OPENAI_ORG_ID OPENAI_ADMIN_KEY ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN") {
				t.Setenv(name, "from-the-process")
			}
			t.Setenv("OPENAI_BASE_URL", "http://process.test")
			t.Setenv("ANTHROPIC_BASE_URL", "http://process.test")
			m := newMock(t)
			generate(t.Context(), get(t, m.catalog(Options{Env: daemon, Providers: providers}), tc.spec, strings.Fields(tc.window)...), hello())
			for _, r := range append(m.calls(""), m.last()) {
				key := strings.TrimPrefix(r.header.Get("Authorization"), "Bearer ") + r.header.Get("X-Api-Key")
				if r.host != tc.host || key != tc.key || strings.Contains(fmt.Sprint(r.header), "from-the-process") {
					t.Errorf("%s got %v, want %s to get the key %q", r.host, r.header, tc.host, tc.key)
				}
			}
		})
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	m := newMock(t)
	m.Handle("/v1/messages", http.RedirectHandler("http://elsewhere.test/taken", http.StatusTemporaryRedirect))
	expectError(t, generate(t.Context(), m.model(configs.Provider{API: "anthropic"}, "m"), hello()).err, protocol.KindModel, "HTTP 307", "base URL")
	if len(m.calls("/taken")) > 0 {
		t.Error("the request went on to another host")
	}
}

func TestGetIsStableAndQuiet(t *testing.T) {
	m := newMock(t)
	c := m.catalog(Options{})
	first := get(t, c, "claude-x", "ANTHROPIC_API_KEY=a")
	if first != get(t, c, "anthropic:claude-x", "ANTHROPIC_API_KEY=a", "OTHER=1") || first == get(t, c, "claude-x", "ANTHROPIC_API_KEY=b") {
		t.Error("models must be the same value exactly when their credentials are")
	}
	if local := get(t, c, "llama:/none.gguf"); local != get(t, c, "llama:/none.gguf", "OTHER=1") {
		t.Error("two windows got different local servers")
	}
	if id := get(t, c, "ollama:qwen:7b").(*remote).id; id != "qwen:7b" {
		t.Errorf("the id is %q", id)
	}
	if len(m.calls("")) > 0 {
		t.Error("Get made a request")
	}
}

func TestGetNamesTheFix(t *testing.T) {
	c := NewCatalog(Options{Providers: map[string]configs.Provider{"odd": {API: "grpc"}, "bare": {BaseURL: "localhost:1/v1"}}})
	for spec, fix := range map[string]string{
		"":          "--model",
		"claude-x":  "set ANTHROPIC_API_KEY",
		"mystery":   "PROVIDER:MODEL",
		"nobody:x":  "anthropic, bare, deepseek",
		"openai:":   "PROVIDER:MODEL",
		"odd:model": "providers.odd.api",
		"bare:x":    "http://",
	} {
		_, err := c.Get(spec, nil)
		expectError(t, err, protocol.KindUnavailable, fix)
	}
}

func TestDefault(t *testing.T) {
	c := NewCatalog(Options{Env: []string{"DEEPSEEK_API_KEY=d"}})
	for window, want := range map[string]string{
		"ANTHROPIC_API_KEY=":                   "deepseek:",
		"OPENAI_API_KEY=o":                     "openai:",
		"OPENAI_API_KEY=o ANTHROPIC_API_KEY=a": "anthropic:",
	} {
		if spec, ok := c.Default(strings.Fields(window)); !ok || !strings.HasPrefix(spec, want) {
			t.Errorf("with %s the default is %q, want %s…", window, spec, want)
		}
	}
	if spec, ok := NewCatalog(Options{}).Default(nil); ok {
		t.Errorf("with no key the default is %q", spec)
	}
}
