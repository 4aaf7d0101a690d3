package test

import (
	"bufio"
	"fmt"
	"io"
	"net/textproto"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hermes-acpd/test/harness"
)

// lspEditor drives `hermes-acpd lsp` as an editor does, and counts positions by itself.
type lspEditor struct {
	*harness.Client
	cmd      *exec.Cmd
	stdin    io.Closer
	offers   gjson.Result
	encoding string
}

type lspFramer struct{ io.Writer }

func (f lspFramer) Write(message []byte) (int, error) {
	_, err := fmt.Fprintf(f.Writer, "Content-Length: %d\r\n\r\n%s", len(message), message)
	return len(message), err
}

func lspLaunch(t *testing.T, home *harness.Home) *lspEditor {
	cmd := home.Command("lsp")
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	lines, sink := io.Pipe()
	go func() {
		defer sink.Close()
		for in := bufio.NewReader(stdout); ; {
			header, _ := textproto.NewReader(in).ReadMIMEHeader()
			length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
			if err != nil {
				return
			}
			_, _ = io.CopyN(sink, in, length)
			_, _ = sink.Write([]byte("\n"))
		}
	}()
	e := &lspEditor{cmd: cmd, stdin: stdin, Client: harness.Lines(t, lines, lspFramer{stdin}, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})}
	e.Handle("window/workDoneProgress/create", func(gjson.Result) any { return nil })
	e.Handle("workspace/applyEdit", func(gjson.Result) any { return harness.Object{"applied": true} })
	return e
}

// lspStart launches and initializes a server. Capabilities are JSON.
func lspStart(t *testing.T, home *harness.Home, capabilities string, folders ...string) *lspEditor {
	e := lspLaunch(t, home)
	e.offers = e.Call("initialize", harness.Object{
		"processId": nil, "rootUri": nil, "workspaceFolders": lspFolders(folders...), "capabilities": gjson.Parse(capabilities).Value(),
	}).Get("capabilities")
	e.encoding = e.offers.Get("positionEncoding").Str
	e.Notify("initialized", harness.Object{})
	return e
}

func lspURI(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

func lspFolders(paths ...string) (folders []harness.Object) {
	for _, path := range paths {
		folders = append(folders, harness.Object{"uri": lspURI(path), "name": "folder"})
	}
	return folders
}

func (e *lspEditor) exitCode() int {
	_ = e.cmd.Wait()
	return e.cmd.ProcessState.ExitCode()
}

// shown waits for the nth message to the user.
func (e *lspEditor) shown(nth int) string {
	return e.Await("window/showMessage", nth).Get("params.message").Str
}

// lspBuffer is an open document.
type lspBuffer struct {
	*lspEditor
	uri, text string
	version   int
}

func (e *lspEditor) open(path, text string) *lspBuffer {
	b := &lspBuffer{e, lspURI(path), text, 1}
	e.Notify("textDocument/didOpen", harness.Object{"textDocument": harness.Object{"uri": b.uri, "languageId": "", "version": 1, "text": text}})
	return b
}

func (b *lspBuffer) position(offset int) harness.Object {
	lines := regexp.MustCompile("\r\n|\r|\n").Split(b.text[:offset], -1)
	last := lines[len(lines)-1]
	units := map[string]int{"utf-8": len(last), "utf-16": len(utf16.Encode([]rune(last))), "utf-32": utf8.RuneCountInString(last)}
	return harness.Object{"line": len(lines) - 1, "character": units[b.encoding]}
}

// offset fails the test for a position that is not exactly between two characters.
func (b *lspBuffer) offset(position gjson.Result) int {
	b.T.Helper()
	for offset := range b.text + " " {
		if p := b.position(offset); p["line"] == int(position.Get("line").Int()) && p["character"] == int(position.Get("character").Int()) {
			return offset
		}
	}
	b.T.Fatalf("%s is no position in %q", position.Raw, b.text)
	return 0
}

func (b *lspBuffer) find(part string) (start, end int) {
	b.T.Helper()
	if start = strings.Index(b.text, part); start < 0 {
		b.T.Fatalf("%q is not in %q", part, b.text)
	}
	return start, start + len(part)
}

func (b *lspBuffer) rangeOf(start, end int) harness.Object {
	return harness.Object{"start": b.position(start), "end": b.position(end)}
}

func (b *lspBuffer) slice(r gjson.Result) string {
	return b.text[b.offset(r.Get("start")):b.offset(r.Get("end"))]
}

// replace sends one change for each pair of an old and a new text.
func (b *lspBuffer) replace(pairs ...string) {
	var changes []harness.Object
	for pair := range slices.Chunk(pairs, 2) {
		start, end := b.find(pair[0])
		changes = append(changes, harness.Object{"range": b.rangeOf(start, end), "text": pair[1]})
		b.text = b.text[:start] + pair[1] + b.text[end:]
	}
	b.version++
	b.Notify("textDocument/didChange", harness.Object{"textDocument": harness.Object{"uri": b.uri, "version": b.version}, "contentChanges": changes})
}

// edited returns the text as it would be after edits that are in order.
func (b *lspBuffer) edited(edits ...gjson.Result) string {
	text := b.text
	for _, edit := range slices.Backward(edits) {
		text = text[:b.offset(edit.Get("range.start"))] + edit.Get("newText").Str + edit.Get("insertText").Str + text[b.offset(edit.Get("range.end")):]
	}
	return text
}

// after makes the params of a request whose cursor is behind a part of the text.
func (b *lspBuffer) after(part string, context harness.Object) harness.Object {
	_, end := b.find(part)
	return harness.Object{"textDocument": harness.Object{"uri": b.uri}, "position": b.position(end), "range": b.rangeOf(end, end), "context": context}
}

// action lists the code actions behind a part of the text, and picks one.
func (b *lspBuffer) action(title, part string, diagnostics ...any) any {
	b.T.Helper()
	actions := b.Call("textDocument/codeAction", b.after(part, harness.Object{"diagnostics": diagnostics}))
	picked := actions.Get(`#(title%"Hermes: ` + title + `*")`)
	if !picked.Exists() {
		b.T.Fatalf("%s is not among %s", title, actions.Raw)
	}
	return picked.Value()
}

// pushed waits until this version has so many diagnostics, and returns them.
func (b *lspBuffer) pushed(count int) (found []gjson.Result) {
	b.T.Helper()
	harness.Eventually(b.T, fmt.Sprintf("version %d has %d diagnostics", b.version, count), func() bool {
		for _, push := range slices.Backward(b.Received("textDocument/publishDiagnostics")) {
			if push.Get("params.uri").Str == b.uri {
				found = push.Get("params.diagnostics").Array()
				return int(push.Get("params.version").Int()) == b.version && len(found) == count
			}
		}
		return false
	})
	return found
}
