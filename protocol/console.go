package protocol

// The methods that the console and the chat view need beyond ACP.
const (
	MethodWindows = "_hermes-acpd/windows"
	MethodFiles   = "_hermes-acpd/files"
	MethodCompose = "_hermes-acpd/compose" // takes a ChatRequest, and runs nothing
	MethodActions = "_hermes-acpd/actions"
)

// WindowList is the result of MethodWindows, the oldest first.
type WindowList struct {
	Windows []WindowInfo `json:"windows"`
}

// WindowInfo is an open connection whose client has named itself.
type WindowInfo struct {
	Client     string   `json:"client"`
	Version    string   `json:"version"`
	Since      string   `json:"since"`
	Workspaces []string `json:"workspaces"` // the folders that it has named, in its own spelling
}

// FilesRequest is the params of MethodFiles.
type FilesRequest struct {
	WorkspaceRoot string `json:"workspace_root"`
	Query         string `json:"query"`
}

// FileList holds the paths that match a query best, without ignored and secret files.
type FileList struct {
	Files []string `json:"files"`
}

// Composed is the result of MethodCompose: a query with its context and its @files, for session/prompt.
type Composed struct {
	Prompt []Block `json:"prompt"`
}

// ActionsRequest is the params of MethodActions.
type ActionsRequest struct {
	WorkspaceRoot string `json:"workspace_root,omitzero"` // also list this workspace's own
}

// ActionList holds the custom actions.
type ActionList struct {
	Actions []ActionInfo `json:"actions"`
}
