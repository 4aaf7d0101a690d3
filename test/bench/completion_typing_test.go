//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hermes-acpd/internal/text"
	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
)

const (
	typingStretches = 8
	typingKeys      = 100 // in each stretch
	typingPace      = 100 * time.Millisecond
	typingPause     = time.Second // where the author paused for two seconds or more, and after a stretch
	typingLatency   = 200 * time.Millisecond
)

// keystroke is the file after one edit of the trace.
type keystroke struct {
	prefix, suffix string
	line           string // the cursor's line, as it will be when the author leaves it
	pause          bool
}

func lastLine(prefix string) string { return prefix[text.LineStart(prefix, len(prefix)):] }

func restOfLine(suffix string) string {
	rest, _, _ := strings.Cut(suffix, "\n")
	return rest
}

// missing is what the finished line has between these, if it has them.
func (k keystroke) missing(prefix, suffix string) (string, bool) {
	rest, starts := strings.CutPrefix(k.line, lastLine(prefix))
	rest, ends := strings.CutSuffix(rest, restOfLine(suffix))
	return rest, starts && ends
}

// typingTrace takes evenly spaced stretches of the trace.
func typingTrace(t *testing.T) (keys []keystroke) {
	edits := gjson.Get(completionData(t, "rustcode-trace.json.gz"), "txns").Array()
	var (
		file    []rune
		stretch []keystroke
	)
	for i, edit := range edits {
		cursor := 0
		for _, patch := range edit.Get("patches").Array() {
			at, inserted := int(patch.Get("0").Int()), []rune(patch.Get("2").Str)
			file, cursor = slices.Replace(file, at, at+int(patch.Get("1").Int()), inserted...), at+len(inserted)
		}
		// The keys after a stretch only tell how its last line ends.
		if period := len(edits) / typingStretches; i%period >= period/2 && len(stretch) < 2*typingKeys {
			stretch = append(stretch, keystroke{prefix: string(file[:cursor]), suffix: string(file[cursor:]),
				pause: edits[i+1].Get("time").Time().Sub(edit.Get("time").Time()) >= 2*time.Second})
		} else if i%period == period-1 {
			for j, k := range slices.Backward(stretch) {
				stretch[j].line = lastLine(k.prefix) + restOfLine(k.suffix)
				if j+1 < len(stretch) && strings.Count(k.prefix, "\n") == strings.Count(stretch[j+1].prefix, "\n") {
					stretch[j].line = stretch[j+1].line
				}
			}
			stretch[typingKeys-1].pause = true
			keys, stretch = append(keys, stretch[:typingKeys]...), nil
		}
	}
	return keys
}

// typist sends one key and its request, and returns a wait for the suggestion, if there is an answer.
type typist func(n int, k keystroke) func() (suggestion string, answered bool)

type typingFigures struct {
	wait    time.Duration // the median, over the keys at which the model has something to suggest
	waitAll time.Duration // and over all, also in text that the author will take back
	offered int
	right   int
	calls   int
}

func (f typingFigures) callsForEach() float64 { return float64(f.calls) / float64(f.right) }

// TestCompletionTyping replays real typing. A key's wait lasts until an answer comes for the text
// that is then on screen. A suggestion is right if it comes before the next key and the line ends up so.
func TestCompletionTyping(t *testing.T) {
	keys := typingTrace(t)
	engines := map[string]func(url string) typist{
		"hermes-acpd": func(url string) typist { return daemonTypist(t, url) },
		"tabby-agent": func(url string) typist { return tabbyTypist(t, url, "") },
		"tabby, no debounce": func(url string) typist {
			return tabbyTypist(t, url, "[completion.debounce]\nmode = \"fixed\"\ninterval = 0\n")
		},
	}
	figures := map[string]*typingFigures{}
	var runs []func()
	for name, start := range engines {
		var now, calls atomic.Int64
		typeKey := start(completionServer(t, func(r *http.Request, prefix, suffix string) (answer string) {
			calls.Add(1)
			if missing, ok := keys[now.Load()].missing(prefix, suffix); ok {
				answer = missing
			}
			select {
			case <-time.After(typingLatency):
			case <-r.Context().Done():
			}
			return answer
		}))
		f := &typingFigures{}
		figures[name] = f
		runs = append(runs, func() {
			*f = replayTyping(keys, &now, typeKey)
			f.calls = int(calls.Load())
		})
	}
	var all sync.WaitGroup
	for _, run := range runs {
		all.Go(run)
	}
	all.Wait()

	ours := figures["hermes-acpd"]
	for name, f := range figures {
		t.Logf("%-18s median wait %.1f ms on the %d keys with something to suggest (%.1f ms on all %d); right on %d; %d model calls, %.2f for each",
			name, f.wait.Seconds()*1000, f.offered, f.waitAll.Seconds()*1000, len(keys), f.right, f.calls, f.callsForEach())
		if f != ours && (f.right == 0 || ours.wait > f.wait/10 || ours.waitAll > f.waitAll/10 || ours.right < f.right || ours.callsForEach() > f.callsForEach()/2) {
			t.Errorf("the targets are a tenth of the wait of %s, as many right suggestions, and half the calls for each", name)
		}
	}
}

func replayTyping(keys []keystroke, now *atomic.Int64, typeKey typist) (f typingFigures) {
	var (
		mu      sync.Mutex
		waiting []time.Time // keys since the screen was last up to date
		waits   []time.Duration
		answers sync.WaitGroup
	)
	settle := func() {
		for _, typed := range waiting {
			waits = append(waits, time.Since(typed))
		}
		waiting = nil
	}
	for n, k := range keys {
		typed := time.Now()
		mu.Lock()
		now.Store(int64(n))
		waiting = append(waiting, typed)
		mu.Unlock()
		await := typeKey(n, k)
		answers.Go(func() {
			suggestion, answered := await()
			mu.Lock()
			defer mu.Unlock()
			if answered && now.Load() == int64(n) {
				if settle(); !text.Blank(suggestion) && strings.HasPrefix(k.line, lastLine(k.prefix)+suggestion) {
					f.right++
				}
			}
		})
		if k.pause {
			typed = typed.Add(typingPause - typingPace)
		}
		time.Sleep(time.Until(typed.Add(typingPace)))
	}
	answers.Wait()
	settle()
	var offered []time.Duration
	for n, k := range keys {
		if missing, ok := k.missing(k.prefix, k.suffix); ok && !text.Blank(missing) {
			offered = append(offered, waits[n])
		}
	}
	slices.Sort(offered)
	slices.Sort(waits)
	f.wait, f.waitAll, f.offered = offered[len(offered)/2], waits[len(waits)/2], len(offered)
	return f
}

// daemonTypist sends the whole file with each key, and cancels the previous request, as editors do.
func daemonTypist(t *testing.T, url string) typist {
	client := completionHome(t, url).Config("actions: {code/completion: {model: fim:m}}").Serve().TCP()
	root := t.TempDir()
	return func(n int, k keystroke) func() (string, bool) {
		client.Notify("$/cancelRequest", harness.Object{"id": n})
		call := client.Begin("code/completion", harness.Object{"workspace_root": root, "file_path": "a.rs", "prefix": k.prefix, "suffix": k.suffix, "automatic": true})
		return func() (string, bool) {
			result := (<-call).Get("result")
			return result.Get("completions.0.text").Str, result.Exists()
		}
	}
}

func tabbyTypist(t *testing.T, url, settings string) typist {
	home := t.TempDir()
	harness.Write(t, filepath.Join(home, ".tabby-client/agent/config.toml"),
		fmt.Sprintf("[server]\nendpoint = %q\n[anonymousUsageTracking]\ndisable = true\n%s", url, settings))
	agent := exec.Command("node", harness.Installed(t, ".cache/peers/node_modules/tabby-agent/dist/cli.js"), "--lsp", "--stdio")
	agent.Env = []string{"HOME=" + home}
	client := lspClient(t, agent)
	client.Call("initialize", harness.Object{"processId": nil, "rootUri": nil, "capabilities": harness.Object{}})
	client.Notify("initialized", harness.Object{})
	uri := "file://" + home + "/a.rs"
	client.Notify("textDocument/didOpen", harness.Object{"textDocument": harness.Object{"uri": uri, "languageId": "rust", "version": 0, "text": ""}})
	return func(n int, k keystroke) func() (string, bool) {
		document := harness.Object{"uri": uri, "version": n + 1}
		cursor := protocol.Position{Line: strings.Count(k.prefix, "\n"), Character: text.Units(lastLine(k.prefix))}
		client.Notify("$/cancelRequest", harness.Object{"id": n + 1})
		client.Notify("textDocument/didChange", harness.Object{"textDocument": document, "contentChanges": []harness.Object{{"text": k.prefix + k.suffix}}})
		call := client.Begin("textDocument/completion", harness.Object{"textDocument": document, "position": cursor})
		return func() (string, bool) {
			result := (<-call).Get("result")
			edit := result.Get("items.0.textEdit")
			if !edit.Exists() {
				return "", result.Exists()
			}
			return edit.Get("newText").Str[cursor.Character-int(edit.Get("range.start.character").Int()):], true
		}
	}
}

// lspClient starts a language server, and translates its framing.
func lspClient(t *testing.T, server *exec.Cmd) *harness.Client {
	stdin, err := server.StdinPipe()
	harness.Check(t, err)
	stdout, err := server.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, server.Start())
	lines, received := io.Pipe()
	go func() {
		defer received.Close()
		for frames := textproto.NewReader(bufio.NewReader(stdout)); ; {
			header, err := frames.ReadMIMEHeader()
			if err != nil {
				return
			}
			length, _ := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
			_, _ = io.CopyN(received, frames.R, length)
			_, _ = io.WriteString(received, "\n")
		}
	}()
	return harness.Lines(t, lines, lspWriter{stdin}, func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
}

type lspWriter struct{ io.Writer }

func (w lspWriter) Write(frame []byte) (int, error) {
	_, err := fmt.Fprintf(w.Writer, "Content-Length: %d\r\n\r\n%s", len(frame), frame)
	return len(frame), err
}

// TestCompletionCacheHit times the whole round trip, which bounds the time in the daemon.
func TestCompletionCacheHit(t *testing.T) {
	const rest = " = compute_the_sum(values, offset) + another_long_name * 2"
	var calls atomic.Int64
	url := completionServer(t, func(*http.Request, string, string) string {
		calls.Add(1)
		return rest
	})
	client, root := completionHome(t, url).Serve("--model", "fim:m").TCP(), t.TempDir()
	var code strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&code, "    value%d = compute(%d)\n", i, i)
	}
	var times []time.Duration
	for n := range 2000 {
		typed, began := n%len(rest), time.Now()
		result := client.Call("code/completion", harness.Object{"workspace_root": root, "file_path": "a.py", "prefix": code.String() + "    total" + rest[:typed], "suffix": "\n" + code.String()})
		times = append(times, time.Since(began))
		if got := result.Get("completions.0.text").Str; got != rest[typed:] || calls.Load() != 1 {
			t.Fatalf("%q after %d calls", got, calls.Load())
		}
	}
	slices.Sort(times)
	t.Logf("a cache hit's round trip, sending a file of %d KB: median %v, 99th percentile %v", code.Len()/500, times[len(times)/2], times[len(times)*99/100])
	if times[len(times)/2] >= time.Millisecond {
		t.Error("the target is under 1 ms")
	}
}
