package lsp

import "hermes-acpd/protocol"

// The parts of LSP 3.18 that the server reads. Their positions are in the negotiated encoding.

const (
	codeNotInitialized = -32002

	syncIncremental = 2
	inlineInvoked   = 1
	itemText        = 1
	insertAsIs      = 1

	messageError   = 1
	messageWarning = 2
	messageInfo    = 3
)

type object = map[string]any

// identifier names a document or a workspace folder.
type identifier struct {
	URI string `json:"uri"`
}

type initializeParams struct {
	RootURI          string             `json:"rootUri"`
	WorkspaceFolders []identifier       `json:"workspaceFolders"`
	Capabilities     clientCapabilities `json:"capabilities"`
}

type clientCapabilities struct {
	General struct {
		PositionEncodings []encoding `json:"positionEncodings"`
	} `json:"general"`
	TextDocument struct {
		InlineCompletion *struct{} `json:"inlineCompletion"`
		Diagnostic       *struct{} `json:"diagnostic"`
		CodeAction       struct {
			Literals *struct{} `json:"codeActionLiteralSupport"`
			Resolve  struct {
				Properties []string `json:"properties"`
			} `json:"resolveSupport"`
		} `json:"codeAction"`
	} `json:"textDocument"`
	Workspace struct {
		WorkspaceEdit struct {
			DocumentChanges bool `json:"documentChanges"`
		} `json:"workspaceEdit"`
	} `json:"workspace"`
	Window struct {
		WorkDoneProgress bool `json:"workDoneProgress"`
	} `json:"window"`
}

type foldersParams struct {
	Event struct {
		Added   []identifier `json:"added"`
		Removed []identifier `json:"removed"`
	} `json:"event"`
}

// syncParams serves didOpen, didChange and didClose.
type syncParams struct {
	TextDocument struct {
		URI        string `json:"uri"`
		LanguageID string `json:"languageId"`
		Version    int    `json:"version"`
		Text       string `json:"text"`
	} `json:"textDocument"`
	ContentChanges []struct {
		Range *protocol.Range `json:"range"` // absent: the whole text
		Text  string          `json:"text"`
	} `json:"contentChanges"`
}

// placeParams serves every request about a document, or a place in one.
type placeParams struct {
	TextDocument identifier        `json:"textDocument"`
	Position     protocol.Position `json:"position"`
	Range        protocol.Range    `json:"range"`
	Context      struct {
		TriggerKind int          `json:"triggerKind"`
		Only        []string     `json:"only"`
		Diagnostics []diagnostic `json:"diagnostics"`
	} `json:"context"`
}

type diagnostic struct {
	Range    protocol.Range `json:"range"`
	Severity int            `json:"severity,omitzero"`
	Source   string         `json:"source"`
	Code     any            `json:"code,omitzero"`
	Message  any            `json:"message"` // another server's may be markup
}

type textEdit struct {
	Range   protocol.Range `json:"range"`
	NewText string         `json:"newText"`
}

type codeAction struct {
	Title       string       `json:"title"`
	Kind        string       `json:"kind"`
	Diagnostics []diagnostic `json:"diagnostics,omitempty"`
	Edit        object       `json:"edit,omitzero"`
	Command     *command     `json:"command,omitzero"`
}

type command struct {
	Title     string   `json:"title"`
	Command   string   `json:"command"`
	Arguments []target `json:"arguments"`
}

// target is the argument of every command.
type target struct {
	URI         string         `json:"uri"`
	Range       protocol.Range `json:"range"`
	Instruction string         `json:"instruction,omitzero"`
	Ticket      string         `json:"ticket,omitzero"` // ties a listed action's command to its resolving
}
