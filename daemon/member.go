package daemon

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-acpd/configs"
	"hermes-acpd/internal/journal"
	"hermes-acpd/internal/process"
	"hermes-acpd/internal/workspace"
	"hermes-acpd/protocol"
	"hermes-acpd/transport"
)

// The folders of a member, in team.dir.
const (
	homeFolder   = "home"
	tempFolder   = "tmp"
	chatFolder   = "no-workspace"
	hermesFolder = "hermes" // only their Hermes reaches it: it would follow a link that a command had put there
)

// member is a team's user who has called. This file says how their parts differ from the owner's.
type member struct {
	journal.Token
	*parts
	dir     string
	sandbox process.Sandbox
	audit   audit
	caller  transport.User
	revoke  context.CancelCauseFunc
}

func (t *team) newMember(token journal.Token, everyone []journal.Token) (m *member, err error) {
	for _, root := range token.Roots {
		if err := t.checkReserved(root); err != nil { // the settings may have changed
			return nil, protocol.KindAuth.Errorf("this token can no longer be used, so ask the daemon's owner for a new one: %v", err)
		}
	}
	m = &member{Token: token, dir: workspace.Real(filepath.Join(t.dir, "users", token.User)), audit: t.audit}
	m.sandbox = process.Sandbox{Sealed: true, Readable: t.readable(), Private: t.private(), Writable: slices.Clone(token.Roots)}
	for _, name := range []string{homeFolder, tempFolder, chatFolder} {
		if err := os.MkdirAll(m.folder(name), 0o700); err != nil {
			return nil, protocol.KindStorage.Errorf("cannot make your folders on the server: %w; its owner can name another team.dir", err)
		}
		m.sandbox.Writable = append(m.sandbox.Writable, m.folder(name))
	}
	for _, other := range everyone {
		for _, root := range other.Roots { // one that was given before team.readable came to cover it
			if slices.ContainsFunc(t.d.config.Team.Readable, func(folder string) bool { return overlap(workspace.Real(folder), root) }) {
				m.sandbox.Private = append(m.sandbox.Private, root)
			}
		}
	}

	config, models := m.config(t.d), *t.d.models
	models.plainEnv, models.emptyRoot, models.offered = m.env(config.Env), m.folder(chatFolder), configuredModels(config)
	// What a program defines in Go runs in the daemon, and was not written to keep users apart.
	options := Options{Middleware: t.d.options.Middleware}
	if m.parts, err = t.d.assemble(config, options, &models, m); err != nil {
		return nil, err
	}
	m.caller = transport.User{Service: m.table.Service, Connections: config.Team.Connections}
	m.caller.Valid, m.revoke = context.WithCancelCause(context.Background())
	return m, nil
}

func (m *member) folder(name string) string { return filepath.Join(m.dir, name) }

func (m *member) workspaces() []string { return append(slices.Clone(m.Roots), m.folder(chatFolder)) }

// config is the daemon's, less the files that all users would share.
func (m *member) config(d *Daemon) *configs.Config {
	config := *d.config
	config.StateDir = filepath.Join(config.StateDir, "users", m.User) // for Hermes' database, which cannot lie on a shared volume
	config.DefaultAgent, config.Workspace = d.agents.fallback.Name, ""
	if config.Hermes != nil {
		hermes := *config.Hermes
		hermes.Profile, config.Hermes = unshared(hermes.Profile), &hermes
	}
	config.Agents = slices.Clone(config.Agents)
	for i, a := range config.Agents {
		config.Agents[i].Profile = unshared(a.Profile)
		config.Agents[i].Files = slices.DeleteFunc(slices.Clone(a.Files), func(mount configs.Mount) bool { return mount.Backend != "memory" })
	}
	return &config
}

// unshared keeps the workspace's memory and skills, and the owner's skills, which are read-only.
func unshared(p configs.Profile) configs.Profile {
	p.Memory = slices.DeleteFunc(slices.Clone(p.Memory), leavesWorkspace)
	p.Skills = slices.DeleteFunc(slices.Clone(p.Skills), func(path string) bool { return !filepath.IsAbs(path) && leavesWorkspace(path) })
	return p
}

func leavesWorkspace(path string) bool {
	return !filepath.IsLocal(path) || strings.HasPrefix(path, "~")
}

// env is the whole environment of the member's commands.
func (m *member) env(daemons []string) []string {
	path := slices.DeleteFunc(filepath.SplitList(process.Getenv(daemons, "PATH")), func(folder string) bool {
		return !slices.ContainsFunc(m.sandbox.Readable, func(readable string) bool { return holds(readable, folder) })
	})
	if len(path) == 0 {
		path = []string{"/usr/local/bin", "/usr/bin", "/bin"}
	}
	home := m.folder(homeFolder)
	env := []string{"PATH=" + strings.Join(append(path, home+"/.local/bin"), ":"), "HOME=" + home, "TMPDIR=" + m.folder(tempFolder), "USER=" + m.User}
	for _, variable := range daemons {
		if name, _, _ := strings.Cut(variable, "="); name == "LANG" || name == "TZ" || strings.HasPrefix(name, "LC_") {
			env = append(env, variable)
		}
	}
	return env
}

// configuredModels lists the specs that the owner has chosen, and the default.
func configuredModels(config *configs.Config) []string {
	specs := []string{config.Model, ""}
	for _, a := range config.Agents {
		if a.Command == "" {
			specs = append(specs, a.Model, a.SessionDefaults.Model)
		}
	}
	for _, action := range config.Actions {
		specs = append(specs, action.Model)
	}
	slices.Sort(specs)
	return slices.Compact(specs)
}

// checkFlags refuses an agent that would read beyond the workspace.
func checkFlags(flags protocol.AgentFlags) error {
	for _, path := range slices.Concat(flags.Skills, flags.Memory) {
		if leavesWorkspace(path) {
			return protocol.KindInvalidParams.Errorf("--skills, --memory: a team's server reads them only from the workspace: give %.200q as a path relative to it", path)
		}
	}
	return nil
}
