package protocol

// The requests that the daemon sends to an editor.
const (
	MethodPermission = "session/request_permission"
	MethodReadFile   = "fs/read_text_file"
	MethodWriteFile  = "fs/write_text_file"
)

// The kinds of PermissionOption.
const (
	AllowOnce    = "allow_once"
	AllowAlways  = "allow_always"
	RejectOnce   = "reject_once"
	RejectAlways = "reject_always"
)

// PermissionRequest is the params of session/request_permission.
type PermissionRequest struct {
	SessionID string             `json:"sessionId"`
	ToolCall  ToolCard           `json:"toolCall"`
	Options   []PermissionOption `json:"options"`
	Meta      Meta[QuestionMeta] `json:"_meta,omitzero"`
}

// QuestionMeta holds the daemon's extras to PermissionRequest.
type QuestionMeta struct {
	Editable bool `json:"editable,omitzero"` // the answer may carry PermissionMeta.EditedInput
}

// PermissionOption is one button of an approval dialog.
type PermissionOption struct {
	ID   string `json:"optionId"`
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// PermissionResult is the user's answer.
type PermissionResult struct {
	Outcome PermissionOutcome    `json:"outcome"`
	Meta    Meta[PermissionMeta] `json:"_meta,omitzero"`
}

// PermissionOutcome is "selected", with an option, or "cancelled".
type PermissionOutcome struct {
	Outcome  string `json:"outcome"`
	OptionID string `json:"optionId,omitzero"`
}

// PermissionMeta holds the daemon's extras to PermissionResult.
type PermissionMeta struct {
	EditedInput Raw `json:"editedInput,omitzero"` // the tool runs with these arguments instead
}

// Approval is something that the user has allowed for good in a workspace.
type Approval struct {
	Workspace string `json:"workspace"`
	Rule      string `json:"rule"`
	GrantedAt string `json:"grantedAt,omitzero"`
}

// ApprovalList is the result of MethodApprovals.
type ApprovalList struct {
	Approvals []Approval `json:"approvals"`
}
