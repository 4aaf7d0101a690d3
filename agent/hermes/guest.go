package hermes

import (
	"errors"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v4"
)

// A guest is someone other than the owner of Hermes' settings, such as a team's user. Their gateway
// has the owner's providers and logins, but nothing that remembers for the owner or acts as them.

// guestTools are the only ones of Hermes' own that a guest's model may call.
func guestTools() []string {
	return []string{"todo", "memory", "skills_list", "skill_view", "skill_manage", "delegate_task"}
}

// restrictToGuest takes out of a derived config.yaml all that others share or that runs outside the sandbox.
func restrictToGuest(config *yaml.Node) error {
	var err error
	for _, forced := range []setting{
		{"mcp_servers", object{}},
		{"plugins", object{"enabled": []string{"acpd"}}},
		{"context", object{}}, // another engine keeps conversations in a store of its own
		{"honcho", object{}},
		{"memory.provider", ""},
		{"memory.write_approval", false}, // nobody would see what waits
		{"skills.write_approval", false},
		{"skills.external_dirs", []string{}},
		{"skills.config", object{}},
		{"platform_toolsets.cli", []string{"memory", "skills", "todo", "delegation"}},
	} {
		err = errors.Join(err, at(config, forced.path).Encode(forced.value))
	}
	return err
}

// shareWithGuest links the guest's own memory and skills.
func (h home) shareWithGuest(folder string) (err error) {
	for _, name := range []string{"memories", "skills"} {
		own := filepath.Join(folder, name)
		err = errors.Join(err, os.MkdirAll(own, 0o700), relink(own, filepath.Join(h.dir, name)))
	}
	return err
}

// SettingsDir is the folder of the owner's Hermes, which holds its keys and memory.
func SettingsDir(env []string) string { return findUser(Options{Env: env}).root }
