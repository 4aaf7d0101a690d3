package protocol

// MethodChat is a turn in one call.
const MethodChat = "chat/query"

// ChatRequest is the params of MethodChat.
type ChatRequest struct {
	WorkspaceRoot string        `json:"workspace_root,omitzero"`
	Query         string        `json:"query"` // @path attaches that file
	Context       []ChatContext `json:"context,omitempty"`
	SessionID     string        `json:"session_id,omitzero"`
	Agent         string        `json:"agent,omitzero"`
	Mode          string        `json:"mode,omitzero"`      // by default ask, where that is offered
	Throwaway     bool          `json:"throwaway,omitzero"` // delete the new session afterwards
}

// ChatContext is code that a query is about: Text, or else that Range of the file.
type ChatContext struct {
	FilePath string  `json:"file_path,omitzero"`
	Range    *Range  `json:"range,omitzero"`
	Text     *string `json:"text,omitzero"`
}

// ChatResult is the result of MethodChat.
type ChatResult struct {
	Answer     string     `json:"answer"`
	SessionID  string     `json:"session_id"`
	StopReason StopReason `json:"stop_reason"`
}
