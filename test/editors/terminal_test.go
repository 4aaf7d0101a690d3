//go:build editors

package editors

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

const terminalSource = "def ratio(a):\n    note = '😀中'; return a / 0\n\n\ndef add(a, b):\n    pass\n"

// terminal is an editor in tmux, with calc.py open.
type terminal struct {
	*harness.Home
	model *script.Model
	root  string
}

func newTerminal(t *testing.T, source string, automatic bool) *terminal {
	t.Parallel()
	model := script.Start(t)
	model.On("Complete ", func(request script.Request) script.Reply {
		if strings.Contains(request.Prompt(), "a + b") {
			return script.Say("")
		}
		return script.Say("urn a + b")
	})
	model.On("Review ", script.Steps(script.Say(`{"issues": [{"line": 2, "quote": "a / 0", "severity": "error", "message": "Division by zero.", "suggestion": ""}]}`)))
	model.On("Refactor ", script.Steps(script.Say(`{"suggestions": [{"title": "Halve", "description": "", "edits": [{"old_text": "a / 0", "new_text": "a / 2"}]}]}`)))
	home := harness.NewHome(t).UseBuiltin(model)
	if automatic {
		home.Config("actions:\n  code/completion: {model: scripted:mock}")
	}
	return &terminal{home, model, harness.Workspace(t, ".git/HEAD", "", "calc.py", source)}
}

func (term *terminal) tmux(args ...string) string {
	term.T.Helper()
	program := harness.Installed(term.T, ".cache/editors/terminal/bin/tmux")
	cmd := exec.Command(program, append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(term.Dir, "tmux")}, args...)...)
	cmd.Env, cmd.Dir = term.Env, term.root
	out := harness.Finish(term.T, cmd)
	if out.Code != 0 {
		term.T.Fatalf("tmux %s: %s", args, out.Stderr)
	}
	return out.Stdout
}

func (term *terminal) launch(command ...string) {
	term.tmux(append([]string{"new-session", "-d", "-x", "140", "-y", "30"}, command...)...)
	term.T.Cleanup(func() {
		if term.T.Failed() {
			term.T.Log(term.screen())
		}
		term.tmux("kill-server")
	})
	term.await("def ratio")
}

func (term *terminal) screen() string { return term.tmux("capture-pane", "-p") }

// press sends keys by tmux's names for them, and any other text as it is.
func (term *terminal) press(keys ...string) { term.tmux(append([]string{"send-keys"}, keys...)...) }

func (term *terminal) await(text string) {
	term.T.Helper()
	harness.Eventually(term.T, "the screen shows "+text, func() bool { return strings.Contains(term.screen(), text) })
}

func (term *terminal) awaitGone(text string) {
	term.T.Helper()
	harness.Eventually(term.T, "the screen no longer shows "+text, func() bool { return !strings.Contains(term.screen(), text) })
}

func (term *terminal) awaitFile(want string) {
	term.T.Helper()
	defer func() {
		if term.T.Failed() {
			term.T.Logf("the file has %q", harness.Read(term.root, "calc.py"))
		}
	}()
	harness.Eventually(term.T, "the file is saved", func() bool { return harness.Read(term.root, "calc.py") == want })
}

func startNeovim(t *testing.T, source string, automatic bool) *terminal {
	term := newTerminal(t, source, automatic)
	harness.Write(t, filepath.Join(term.Dir, ".config/nvim/plugin/hermes-acpd.lua"), printedSettings(term.Home, "neovim"))
	term.launch(harness.Installed(t, ".cache/editors/terminal/bin/nvim"), "calc.py")
	return term
}

func TestNeovimCompletesInline(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	term := startNeovim(t, crlf(terminalSource), true)
	term.model.On("Complete ", func(request script.Request) script.Reply {
		if prompt := request.Prompt(); !strings.Contains(prompt, "if a") || strings.Contains(prompt, "a + b") {
			return script.Say("")
		}
		return script.Say(" > 0:\n        return a + b")
	})
	term.press("G", "o", "    (")
	term.await("E:1") // a syntax error, so the server is there
	term.press("BSpace", "if a")
	term.await("return a + b")
	term.press("C-l")
	term.awaitGone("E:1")
	term.press("Escape")
	term.awaitGone("INSERT")
	term.press(":w", "Enter")
	term.awaitFile(crlf(terminalSource + "    if a > 0:\n        return a + b\n"))
}

func TestNeovimAsks(t *testing.T) {
	term := startNeovim(t, terminalSource, false)
	term.press("G", "C", "    (")
	term.await("E:1")
	term.press("BSpace", "ret")
	term.awaitGone("E:1")
	if calls := len(term.model.Requests("")); calls > 0 {
		t.Errorf("typing made %d model calls", calls)
	}
	term.press("C-l")
	term.await("return a + b")
	term.press(" + 1", "Escape")
	term.awaitGone("INSERT")

	term.press(":HermesReview", "Enter")
	term.await("E:1")
	term.press("2G", "$", "C-w", "d")
	term.await("Division by zero.")
	term.press("gra")
	term.await("1: Hermes: Fix")
	term.press("1", "Enter")
	term.await("a / 2")
	term.awaitGone("E:1")

	term.model.On("name it better", script.Steps(script.Say(`{"suggestions": [{"title": "", "description": "", "edits": [{"old_text": "note", "new_text": "label"}]}]}`)))
	term.press(":2HermesRefactor name it better", "Enter")
	term.await("label = ")
	term.press(":w", "Enter")
	term.awaitFile(strings.NewReplacer("/ 0", "/ 2", "note", "label", "pass", "return a + b + 1").Replace(terminalSource))
}

func TestHelix(t *testing.T) {
	term := newTerminal(t, strings.Replace(terminalSource, "pass", "(", 1), true)
	harness.Write(t, filepath.Join(term.Dir, ".config/helix/languages.toml"), printedSettings(term.Home, "helix"))
	term.launch(harness.Installed(t, ".cache/editors/terminal/bin/hx"), "calc.py")
	term.await("● 1") // in the status line
	term.press("6G", "A", "BSpace", "ret")
	term.await("return a + b")
	term.press("Tab", "Enter", "Escape")
	term.await("NOR")
	term.awaitGone("● 1")

	// The model is slower than Helix should wait, so the edit comes by the command.
	answer := `{"suggestions": [{"title": "", "description": "", "edits": [{"old_text": "a / 0", "new_text": "a / 2"}]}]}`
	term.model.On("Refactor ", script.Steps(script.Reply{Chunks: []string{answer}, Pace: 2500 * time.Millisecond}))
	term.press("2G", "Space", "a")
	term.await("Hermes: Refactor")
	term.press("Enter")
	term.await("a / 2")
	term.press(":w", "Enter")
	term.awaitFile(strings.NewReplacer("/ 0", "/ 2", "pass", "return a + b").Replace(terminalSource))
}

func TestEmacs(t *testing.T) {
	term := newTerminal(t, strings.Replace(terminalSource, "pass", "(", 1), true)
	harness.Write(t, filepath.Join(term.Dir, ".emacs.d/init.el"), printedSettings(term.Home, "emacs"))
	term.launch(harness.Installed(t, ".cache/editors/emacs/bin/emacs"), "-nw", "--no-splash", "calc.py")
	term.press("M-x", "hermes-acpd-eglot", "Enter")
	term.await("Flymake[1 ")
	term.press("M->", "C-b", "BSpace", "ret", "C-M-i")
	term.await("return a + b")
	term.await("Flymake[0 ")
	term.press("M-<", "M-x", "eglot-code-action-rewrite", "Enter")
	term.await("Hermes: ")
	term.press("Hermes: Refactor", "Enter")
	term.await("a / 2")
	term.press("C-x", "C-s")
	term.awaitFile(strings.NewReplacer("/ 0", "/ 2", "pass", "return a + b").Replace(terminalSource))
}
