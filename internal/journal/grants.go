package journal

import (
	"context"
	"database/sql"
	"time"

	"hermes-acpd/protocol"
)

// Grants are the approvals that are kept for good in one workspace.
type Grants struct {
	journal *Journal
	root    string
}

// Grants returns those of a canonical root.
func (j *Journal) Grants(root string) Grants { return Grants{j, root} }

// Has reports whether the rule was granted.
func (g Grants) Has(ctx context.Context, rule string) (bool, error) {
	found, err := query(ctx, g.journal, scalar[int], "SELECT 1 FROM grants WHERE root = ? AND rule = ?", g.root, rule)
	return len(found) > 0, err
}

// Add grants the rule.
func (g Grants) Add(ctx context.Context, rule string) error {
	_, err := g.journal.exec(ctx, "INSERT INTO grants VALUES (?, ?, ?) ON CONFLICT DO NOTHING", g.root, rule, time.Now().UnixMicro())
	return err
}

// Revoke takes the rule back, and reports whether it had been granted.
func (g Grants) Revoke(ctx context.Context, rule string) (bool, error) {
	n, err := g.journal.exec(ctx, "DELETE FROM grants WHERE root = ? AND rule = ?", g.root, rule)
	return n > 0, err
}

// Approvals lists the grants of every workspace.
func (j *Journal) Approvals(ctx context.Context) ([]protocol.Approval, error) {
	return query(ctx, j, func(rows *sql.Rows, a *protocol.Approval) error {
		var granted int64
		err := rows.Scan(&a.Workspace, &a.Rule, &granted)
		a.GrantedAt = time.UnixMicro(granted).UTC().Format(time.RFC3339)
		return err
	}, "SELECT root, rule, granted_at FROM grants ORDER BY root, granted_at")
}
