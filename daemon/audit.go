package daemon

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"hermes-acpd/protocol"
)

// audit is the log of a team's tokens, approvals and commands. Each machine has a file of its own,
// since appends from several are not atomic on a network's volume.
type audit struct {
	dir string
	log *zap.Logger
}

// entry is one line. It holds no prompt and no file's text.
type entry struct {
	Time      time.Time `json:"time"`
	Event     string    `json:"event"`
	User      string    `json:"user"`
	Roots     []string  `json:"roots,omitempty"`
	Session   string    `json:"session,omitzero"`
	Workspace string    `json:"workspace,omitzero"`
	Tool      string    `json:"tool,omitzero"`
	Title     string    `json:"title,omitzero"`
	Decision  string    `json:"decision,omitzero"`
	Edited    bool      `json:"edited,omitzero"`
	Command   string    `json:"command,omitzero"`
}

// record returns once the line is on disk. It opens the file anew, which may have been rotated.
func (a audit) record(e entry) error {
	e.Time = time.Now().UTC()
	host, _ := os.Hostname()
	_ = os.MkdirAll(a.dir, 0o700) // or the next step fails
	file, err := os.OpenFile(filepath.Join(a.dir, cmp.Or(host, "audit")+".jsonl"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		_, err = file.Write(append(protocol.MustMarshal(e), '\n'))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		a.log.Error("The audit log cannot be written", zap.String("event", e.Event), zap.String("user", e.User), zap.Error(err))
		return protocol.KindStorage.Errorf("nothing was done, since the audit log cannot be written (%w): the daemon's owner must repair team.dir", err)
	}
	return nil
}

func (m *member) recordCommand(session, root, command string) error {
	return m.audit.record(entry{Event: "command", User: m.User, Session: session, Workspace: root, Command: command})
}

// recordDecision can only log a failure. The session's journal holds the decision as well.
func (m *member) recordDecision(session, root string, request, answer protocol.Raw) {
	card, outcome := gjson.GetBytes(request, "toolCall"), gjson.GetBytes(answer, "outcome")
	decision := "cancelled"
	for _, option := range gjson.GetBytes(request, "options.#.optionId").Array() {
		if outcome.Get("outcome").Str == "selected" && outcome.Get("optionId").Str == option.Str {
			decision = option.Str
		}
	}
	_ = m.audit.record(entry{
		Event: "approval", User: m.User, Session: session, Workspace: root, Tool: card.Get("name").Str, Title: card.Get("title").Str,
		Decision: decision, Edited: gjson.GetBytes(answer, "_meta."+protocol.Namespace+".editedInput").Type != gjson.Null,
	})
}
