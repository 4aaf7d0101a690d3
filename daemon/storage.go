package daemon

import (
	"context"
	"os"

	"hermes-acpd/configs"
	"hermes-acpd/internal/journal"
	"hermes-acpd/internal/state"
)

func openJournal(ctx context.Context, config *configs.Config, dir *state.Dir) (*journal.Journal, error) {
	if config.Database.URL != "" {
		return journal.OpenPostgres(ctx, config.Database.URL)
	}
	return journal.OpenSQLite(ctx, dir.Path("journal.db"))
}

// replica names the daemon among those that share a database, by where its agents keep their conversations.
func replica(config *configs.Config) string {
	if config.Database.URL == "" {
		return ""
	}
	host, _ := os.Hostname()
	return host + ":" + config.StateDir
}
