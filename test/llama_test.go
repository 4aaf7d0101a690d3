package test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// checkout is a copy of the scripts beside the built binary, with a home and a model hub of its own.
type checkout struct {
	*harness.Home
	root string
}

func newCheckout(t *testing.T, hub http.Handler) *checkout {
	c := &checkout{harness.NewHome(t), filepath.Join(t.TempDir(), "it's a checkout")}
	harness.Check(t, os.CopyFS(filepath.Join(c.root, "scripts"), os.DirFS(harness.Repo("scripts"))))
	c.link(harness.Binary(), "bin/hermes-acpd")
	server := httptest.NewServer(hub)
	t.Cleanup(server.Close)
	c.Env = append(c.Env, "HF_ENDPOINT="+server.URL)
	return c
}

func (c *checkout) link(target, name string) {
	path := filepath.Join(c.root, name)
	harness.Check(c.T, os.MkdirAll(filepath.Dir(path), 0o755))
	harness.Check(c.T, os.Symlink(target, path))
}

func (c *checkout) script(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.root, "scripts", name), args...)
	cmd.Env, cmd.Dir = c.Env, c.root
	return cmd
}

// completeAdd is the README's call.
func completeAdd(t *testing.T, daemon *harness.Daemon) string {
	t.Helper()
	return harness.Result(t, daemon.Curl("code/completion", harness.Object{
		"file_path": "add.py", "prefix": "def add(a, b):", "suffix": "", "cursor_position": harness.Object{"line": 0, "character": 14},
	})).Get("completions.0.text").Str
}

func TestRunWithNothingSetUpUsesARealModel(t *testing.T) {
	c := newCheckout(t, http.NotFoundHandler())
	c.link(harness.Installed(t, ".cache/models/smollm2-135m.gguf"), ".cache/models/smollm2-135m.gguf")
	if path, err := exec.LookPath("llama-server"); err == nil {
		c.Env = append(c.Env, "PATH=/usr/bin:/bin:"+filepath.Dir(path))
	} else {
		c.link(harness.Installed(t, ".cache/llama"), ".cache/llama")
	}
	harness.Write(t, filepath.Join(c.root, ".env"), "ANTHROPIC_API_KEY=\n# OPENAI_API_KEY=sk-example\n")
	daemon := c.Start(c.script("run"))
	if text := completeAdd(t, daemon); !strings.Contains(text, "return a + b") {
		t.Errorf("the completion is %q", text)
	}
	if !strings.Contains(daemon.Log(), "Using SmolLM2") {
		t.Errorf("it does not say which model it uses:\n%s", daemon.Log())
	}
	daemon.AwaitHealthy()
	daemon.Kill()
	harness.Eventually(t, "llama-server ends with the daemon", func() bool { return len(c.Processes()) == 0 })
}

func TestRunUsesWhatTheUserHas(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(c *checkout, model *script.Model){
		"Hermes": func(c *checkout, model *script.Model) { c.UseHermes(model) },
		".env": func(c *checkout, model *script.Model) {
			harness.Write(c.T, filepath.Join(c.root, ".env"), "export OPENAI_API_KEY='a-key'\r\nOPENAI_BASE_URL="+model.URL)
		},
		"config.json": func(c *checkout, model *script.Model) {
			harness.Write(c.T, filepath.Join(c.root, "config.json"),
				fmt.Sprintf(`{"providers": {"p": {"api": "openai", "baseUrl": %q}}, "agents": [{"name": "own", "model": "p:mock"}]}`, model.URL))
		},
	} {
		t.Run(name, func(t *testing.T) {
			model, c := script.Start(t), newCheckout(t, http.NotFoundHandler())
			model.On("def add", script.Steps(script.Say("\n    return b + a")))
			setUp(c, model)
			harness.Write(t, filepath.Join(c.root, "scripts/install-llama"), "#!/bin/sh\necho it tried to install llama.cpp >&2; exit 1\n")
			daemon := c.Start(c.script("run"))
			if text := completeAdd(t, daemon); !strings.Contains(text, "return b + a") {
				t.Errorf("the completion is %q", text)
			}
			if _, health := daemon.Get("/health"); strings.Contains(health, `"hermes"`) != (name == "Hermes") {
				t.Errorf("the agents are %s", health)
			}
		})
	}
}

func TestFetchModelResumesAndChecksItsDownload(t *testing.T) {
	t.Parallel()
	weights := bytes.Repeat([]byte("GGUF and weights"), 1000)
	var requests atomic.Int32
	var resumed atomic.Bool
	c := newCheckout(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		resumed.Store(r.Header.Get("Range") != "")
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(weights)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
	}))
	file := filepath.Join(c.root, ".cache/models/qwen2.5-coder-1.5b.gguf")
	fetch := func() harness.Output { return harness.Finish(t, c.script("fetch-model", "qwen2.5-coder-1.5b")) }

	harness.Write(t, file+".part", "the start of another file")
	if out := fetch(); out.Code == 0 || !strings.Contains(out.Stderr, "damaged") || harness.Read(file) != "" || harness.Read(file+".part") != "" {
		t.Errorf("a damaged download gave %+v", out)
	}
	harness.Write(t, file+".part", string(weights[:100]))
	if out := fetch(); out.Stdout != file+"\n" || harness.Read(file) != string(weights) || !resumed.Load() {
		t.Errorf("an interrupted download gave %+v", out)
	}
	if before := requests.Load(); fetch().Stdout != file+"\n" || requests.Load() != before {
		t.Error("a model that is there was asked for again")
	}
}
