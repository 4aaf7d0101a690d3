package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff"
	"github.com/tidwall/gjson"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

// transcript writes a session as it is replayed, so that its length costs no memory.
type transcript interface {
	begin(info protocol.SessionInfo) string
	update(update protocol.Update) string
	end() string
}

func printSession(ctx context.Context, app *app, id string, format transcript) error {
	out := bufio.NewWriter(os.Stdout)
	if app.json {
		format = &jsonTranscript{}
	}
	filter := !app.json && isTerminal(os.Stdout)
	write := func(text string) {
		if filter {
			text = printable(text)
		}
		_, _ = out.WriteString(text) // Flush reports it
	}

	var (
		mu    sync.Mutex
		ended bool
	)
	conn, err := app.connect(ctx, func(call *rpc.Call) rpc.Work {
		mu.Lock()
		defer mu.Unlock()
		update := protocol.Update(gjson.GetBytes(call.Params, "update").Raw)
		if kind := update.Kind(); !ended && kind != "" && kind != protocol.CommandsListed && kind != protocol.InfoChanged {
			write(format.update(update))
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer conn.Close()
	var info protocol.SessionInfo
	if err := conn.Call(ctx, protocol.MethodSessionInfo, protocol.SessionRef{SessionID: id}, &info); err != nil {
		return err
	}
	write(format.begin(info))
	load := protocol.OpenRequest{SessionID: id}
	load.Meta.Own.Watch = true
	if err := conn.Call(ctx, "session/load", load, nil); err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	ended = true
	write(format.end())
	return out.Flush()
}

type jsonTranscript struct{ separator string }

func (*jsonTranscript) begin(info protocol.SessionInfo) string {
	return `{"session":` + string(protocol.MustMarshal(info)) + `,"updates":[`
}

func (j *jsonTranscript) update(update protocol.Update) string {
	text := j.separator + "\n" + string(update)
	j.separator = ","
	return text
}

func (*jsonTranscript) end() string { return "\n]}\n" }

type markdown struct {
	brief   bool // leave out thoughts and what tools gave
	speaker string
	inText  string // the kind of chunk that was written last
}

func (*markdown) begin(info protocol.SessionInfo) string {
	return fmt.Sprintf("# %s\n\nSession `%s` with %s in `%s`, %s", cmp.Or(info.Title, "Untitled"), info.SessionID, info.Meta.Own.Agent, info.Cwd, localTime(info.UpdatedAt))
}

func (*markdown) end() string { return "\n" }

func (m *markdown) update(update protocol.Update) string {
	switch kind := update.Kind(); kind {
	case protocol.UserChunk, protocol.AgentChunk, protocol.ThoughtChunk:
		var block protocol.Block
		if protocol.Unmarshal([]byte(update.Get("content").Raw), &block) != nil || m.brief && kind == protocol.ThoughtChunk {
			return ""
		}
		if kind == protocol.ThoughtChunk {
			return m.lead(kind, "> ") + strings.ReplaceAll(block.String(), "\n", "\n> ")
		}
		if block.Text == nil {
			m.inText = ""
		}
		return m.lead(kind, "") + block.String()
	case protocol.Noticed:
		return m.lead("", "") + "**" + update.Get("severity").Str + ":** " + update.Get("title").Str
	case protocol.ToolStarted, protocol.ToolChanged:
		return m.card(kind, update)
	}
	return ""
}

// lead starts a section or a paragraph, unless a chunk continues the last one.
func (m *markdown) lead(kind, prefix string) (text string) {
	speaker := "Agent"
	if kind == protocol.UserChunk {
		speaker = "User"
	}
	if speaker != m.speaker {
		text = "\n\n## " + speaker
	}
	if kind == "" || kind != m.inText {
		text += "\n\n" + prefix
	}
	m.speaker, m.inText = speaker, kind
	return text
}

func (m *markdown) card(kind string, update protocol.Update) (text string) {
	if kind == protocol.ToolStarted {
		text = m.lead("", "") + "**Tool:** " + update.Get("title").Str
	}
	status := update.Get("status").Str
	if status == protocol.Failed {
		text += m.lead("", "") + "*The call failed.*"
	}
	if m.brief || status != protocol.Completed && status != protocol.Failed {
		return text
	}
	for _, content := range update.Get("content").Array() {
		language, body := "", content.Get("content.text").Str
		if path := content.Get("path").Str; content.Get("type").Str == "diff" {
			language, body = "diff", udiff.Unified(path, path, content.Get("oldText").Str, content.Get("newText").Str)
		}
		fence := "```"
		for strings.Contains(body, fence) {
			fence += fence
		}
		if body != "" {
			text += m.lead("", "") + fence + language + "\n" + strings.TrimSuffix(body, "\n") + "\n" + fence
		}
	}
	return text
}
