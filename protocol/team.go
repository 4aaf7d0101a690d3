package protocol

// The methods by which the owner manages a team's tokens.
const (
	MethodCreateToken = "_hermes-acpd/tokens/create"
	MethodTokens      = "_hermes-acpd/tokens/list"
	MethodRevokeToken = "_hermes-acpd/tokens/revoke"
)

// UserToken is the params and the result of MethodCreateToken, and the params of MethodRevokeToken.
type UserToken struct {
	User      string   `json:"user"`
	Roots     []string `json:"roots,omitempty"` // the folders on the server in which the user may work
	Token     string   `json:"token,omitzero"`  // told once, when it is created
	CreatedAt string   `json:"createdAt,omitzero"`
}

// TokenList is the result of MethodTokens.
type TokenList struct {
	Tokens []UserToken `json:"tokens"`
}
