package journal

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"hermes-acpd/protocol"
)

// Grants are the approvals that a user keeps for good in one workspace.
type Grants struct {
	journal     *Journal
	owner, root string
}

// Grants returns those of a user in a canonical root.
func (j *Journal) Grants(owner, root string) Grants { return Grants{j, owner, root} }

func digest(rule string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(rule))) }

// Has reports whether the rule was granted.
func (g Grants) Has(ctx context.Context, rule string) (bool, error) {
	found, err := query(ctx, g.journal, scalar[int], "SELECT 1 FROM grants WHERE owner = $1 AND root = $2 AND digest = $3", g.owner, g.root, digest(rule))
	return len(found) > 0, err
}

// Add grants the rule.
func (g Grants) Add(ctx context.Context, rule string) error {
	_, err := g.journal.exec(ctx, "INSERT INTO grants VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
		g.owner, g.root, digest(rule), []byte(rule), time.Now().UnixMicro())
	return err
}

// Revoke takes the rule back, and reports whether it had been granted.
func (g Grants) Revoke(ctx context.Context, rule string) (bool, error) {
	return g.journal.exec(ctx, "DELETE FROM grants WHERE owner = $1 AND root = $2 AND digest = $3", g.owner, g.root, digest(rule))
}

// Approvals lists a user's grants in every workspace.
func (j *Journal) Approvals(ctx context.Context, owner string) ([]protocol.Approval, error) {
	return query(ctx, j, func(row scanner, a *protocol.Approval) error {
		var granted int64
		err := row.Scan(&a.Workspace, &a.Rule, &granted)
		a.GrantedAt = time.UnixMicro(granted).UTC().Format(time.RFC3339)
		return err
	}, "SELECT root, rule, granted_at FROM grants WHERE owner = $1 ORDER BY root, granted_at", owner)
}
