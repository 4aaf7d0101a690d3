package tools

import (
	"errors"

	"hermes-acpd/internal/process"
)

// Guest confines the tools of someone who is not the machine's owner, such as a team's user.
// No MCP server is started or called for them.
type Guest struct {
	Sandbox process.Sandbox // of every command, whatever Options.Sandbox says
	// Record hears of each command before it starts, and stops it with an error.
	Record func(session, root, command string) error
}

const noServersForGuests = "MCP servers are not used for a team's users, since they would run on the server, outside the sandbox."

// mayRun fails where a guest's command could not be confined.
func (g *Guest) mayRun() error {
	if g != nil && !process.CanSeal() {
		return errors.New("this server runs no commands for a team's users: keeping them apart needs Linux 6.12 or later with Landlock")
	}
	return nil
}
