package session

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"hermes-acpd/internal/tools"
	"hermes-acpd/protocol"
)

// wipe empties a terminal's screen and its scrollback.
const wipe = "\x1b[H\x1b[2J\x1b[3J"

// likeZed reports whether the client shows cards as Zed does: titles and text are Markdown, and a
// card of kind execute shows only its title and a terminal.
func (w *Window) likeZed() bool { return w.declares("_meta.terminal_output") }

// screen is the terminal that such a window has on the card of an unfinished command.
type screen struct {
	started bool // the command no longer waits for approval
	text    string
}

// showInZed sends a card, or a change to one.
func (v *view) showInZed(out *frames, kind string, update protocol.Update, seq int64) {
	id, status := update.Get("toolCallId").Str, update.Get("status").Str
	ended := status == protocol.Completed || status == protocol.Failed
	opens := kind == protocol.ToolStarted && update.Get("kind").Str == "execute"
	if opens {
		v.screens[id] = &screen{}
	}
	if update.Get("content.#.terminalId|0").Exists() { // the window runs this one itself
		delete(v.screens, id)
	}
	s := v.screens[id]
	if s == nil {
		out.add(legible(update), seq)
		return
	}
	if ended {
		delete(v.screens, id)
	}
	if opens {
		update = with(update, "_meta.terminal_info", map[string]string{"terminal_id": id, "cwd": v.cwd})
	}
	output := update.Get("content.#.content.text").Array()
	if !ended && update.Get("title").Exists() {
		output = nil // a preview
	}
	update = legible(update)
	if s.started = status != protocol.Pending && (s.started || status != "" || output != nil); s.started {
		update = with(update, "content", []map[string]string{{"type": "terminal", "terminalId": id}})
	}
	if opens && ended { // Zed takes output only from a change
		out.add(update, 0)
		update = protocol.NewUpdate(protocol.ToolChanged, protocol.ToolCard{ID: id, Status: status})
	}
	if len(output) > 0 {
		update = with(update, "_meta.terminal_output", map[string]string{"terminal_id": id, "data": s.advance(output)})
	}
	if ended {
		update = with(update, "_meta.terminal_exit", map[string]any{"terminal_id": id, "exit_code": s.exitCode(status)})
	}
	out.add(update, seq)
}

// advance returns what makes the terminal show a newer snapshot of the output.
func (s *screen) advance(output []gjson.Result) string {
	var texts []string
	for _, text := range output {
		texts = append(texts, text.Str)
	}
	// Colours and cursor moves pass. Other sequences could set the clipboard.
	text := strings.NewReplacer("\x1b[", "\x1b[", "\x1b", "").Replace(strings.Join(texts, "\n"))
	more, continues := strings.CutPrefix(text, s.text)
	if s.text = text; continues {
		return more
	}
	return wipe + text
}

// exitCode is nil for a failure that names none, such as a refusal.
func (s *screen) exitCode(status string) *int {
	var code int
	if status == protocol.Failed {
		if _, err := fmt.Sscanf(s.text[strings.LastIndexByte(s.text, '\n')+1:], "[exit code %d]", &code); err != nil {
			return nil
		}
	}
	return &code
}

// legibleQuestion is legible for a permission request.
func legibleQuestion(params protocol.Raw) protocol.Raw {
	card := gjson.GetBytes(params, "toolCall")
	if !card.IsObject() {
		return params
	}
	params, _ = sjson.SetRawBytes(params, "toolCall", legible(protocol.Update(card.Raw))) // a copy; the path exists
	return params
}

// legible puts a whole command into its title, and keeps the text of the daemon's own cards from
// being read as Markdown. Other agents mean theirs as Markdown.
func legible(card protocol.Update) protocol.Update {
	own := tools.MadeCard(card.Get("toolCallId").Str)
	switch title := card.Get("title").Str; {
	case card.Get("kind").Str == "execute":
		if command := strings.TrimSpace(tools.Visible(card.Get("rawInput.command").Str)); !strings.Contains(title, command) {
			if cut := strings.LastIndex(title, " …"); own && cut >= 0 {
				command += title[cut+len(" …"):] // such as "(in the background)"
			}
			card = with(card, "title", command)
			if own && card.Get("status").Str == protocol.Pending {
				card = with(card, "content", []any{}) // the preview would say it again
			}
		}
	case own && title != "":
		card = with(card, "title", literalLine(title))
	}
	for i, content := range card.Get("content").Array() {
		if text := content.Get("content.text").Str; own && text != "" {
			card = with(card, fmt.Sprint("content.", i, ".content.text"), literal(text))
		}
	}
	return card
}

// with returns a copy of an update that has the value at path.
func with(update protocol.Update, path string, value any) protocol.Update {
	changed, err := sjson.SetRawBytes(update, path, protocol.MustMarshal(value))
	if err != nil { // an agent sent something else than an object there
		return update
	}
	return changed
}
