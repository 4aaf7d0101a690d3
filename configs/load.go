package configs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"hermes-acpd/protocol"
)

// Flags are the settings from the command line. A zero value was not given.
type Flags struct {
	Host      string
	Port      *int
	HermesURL string
	Model     string
	Workspace string
	Config    string
	EnvFile   string
	StateDir  string
	LogLevel  string
}

// Load reads and validates every setting. Flags beat the environment, which beats .env, which
// beats the file.
func Load(flags Flags) (Config, error) {
	cfg, err := load(flags)
	if err != nil {
		return Config{}, protocol.KindInvalidParams.Errorf("%w", err)
	}
	return cfg, nil
}

// Locate finds what a client of the daemon needs: StateDir, ConfigDir, Workspace, Token, Env and
// what describes a remote one. It does not read the config file, so it works when that is broken.
func Locate(flags Flags) (Config, error) {
	src, err := findSources(flags)
	if err != nil {
		return Config{}, protocol.KindInvalidParams.Errorf("%w", err)
	}
	return src.locate()
}

func load(flags Flags) (Config, error) {
	src, err := findSources(flags)
	if err != nil {
		return Config{}, err
	}
	cfg, err := src.locate()
	if err != nil {
		return cfg, err
	}
	if err := src.readFile(&cfg); err != nil {
		return cfg, err
	}
	if err := src.override(&cfg, flags); err != nil {
		return cfg, err
	}
	return cfg, cfg.Validate()
}

// sources are the places that settings come from.
type sources struct {
	configDir string
	envFile   string            // empty if there is none
	env       map[string]string // the process environment over .env
	vars      variables         // flags over the process environment over .env
}

func findSources(flags Flags) (*sources, error) {
	given, err := processVariables()
	if err != nil {
		return nil, err
	}
	given = flags.variables().over(given).from(".")
	src := &sources{configDir: userDir("XDG_CONFIG_HOME", ".config"), vars: given, env: map[string]string{}}
	if src.envFile = cmp.Or(absolute(".", flags.EnvFile), src.findEnvFile()); src.envFile != "" {
		if src.env, err = readDotenv(src.envFile); err != nil {
			return nil, err
		}
		src.vars = given.over(variablesIn(src.env).from(filepath.Dir(src.envFile)))
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			src.env[name] = cmp.Or(value, src.env[name])
		}
	}
	return src, nil
}

// findEnvFile looks beside a named config file, then in the user's folder. It passes over the
// current folder, whose .env may have come with a cloned repository.
func (s *sources) findEnvFile() string {
	dirs := []string{s.configDir}
	if beside := filepath.Dir(s.vars.Config); s.vars.Config != "" && !sameFile(beside, ".") {
		dirs = []string{beside, s.configDir}
	}
	for _, dir := range dirs {
		if found := existing(dir, ".env"); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}

func (s *sources) locate() (Config, error) {
	cfg := Default()
	cfg.ConfigDir, cfg.Workspace, cfg.Token, cfg.RemoteURL = s.configDir, s.vars.Workspace, s.vars.Token, s.vars.RemoteURL
	cfg.RemoteCA, cfg.Folders = s.vars.RemoteCA, s.vars.Folders
	if cfg.StateDir = cmp.Or(s.vars.StateDir, userDir("XDG_STATE_HOME", ".local/state")); cfg.StateDir == "" {
		return cfg, protocol.KindInvalidParams.Errorf("there is no home folder to keep state in: set HOME or ACP_SERVER_STATE_DIR")
	}
	for name, value := range s.env {
		if name != tokenVariable {
			cfg.Env = append(cfg.Env, name+"="+value)
		}
	}
	slices.Sort(cfg.Env)
	if s.envFile != "" {
		cfg.Sources = []string{s.envFile}
	}
	return cfg, nil
}

func (s *sources) readFile(cfg *Config) error {
	path := s.vars.Config
	if path == "" {
		found := existing(s.configDir, "config.yaml", "config.yml", "config.json")
		if len(found) == 0 {
			return nil
		}
		if len(found) > 1 {
			return fmt.Errorf("both %s and %s exist: remove one, or name one with --config", found[0], found[1])
		}
		path = found[0]
	}
	text, err := readText(path)
	if err != nil {
		return err
	}
	parse := parseYAML
	if strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".json") {
		parse = parseJSON
	}
	root, err := parse(text)
	if err == nil {
		err = (&decoder{}).decode(root, reflect.ValueOf(cfg).Elem(), place{env: s.env})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	dir, tls := filepath.Dir(path), &cfg.Server.TLS
	cfg.anchorCommands(dir)
	tls.Cert, tls.Key = absolute(dir, tls.Cert), absolute(dir, tls.Key)
	cfg.Sources = slices.Insert(cfg.Sources, 0, path)
	return nil
}

// anchorCommands makes a command like ./agent start at the config file. It is run in a workspace,
// which must not get to choose the program.
func (c *Config) anchorCommands(dir string) {
	anchor := func(command *string) {
		if *command != "" && filepath.Base(*command) != *command {
			*command = absolute(dir, *command)
		}
	}
	if c.Hermes != nil {
		anchor(&c.Hermes.Command)
	}
	for i, agent := range c.Agents {
		anchor(&c.Agents[i].Command)
		for j := range agent.MCPServers {
			anchor(&agent.MCPServers[j].Command)
		}
	}
}

// override puts the variables and flags over the file's settings.
func (s *sources) override(cfg *Config, flags Flags) error {
	vars := s.vars
	if vars.Port != "" {
		port, err := strconv.Atoi(vars.Port)
		if err != nil {
			return errors.New("ACP_SERVER_PORT must be a number from 0 to 65535")
		}
		cfg.Server.Port = port
	}
	cfg.Server.Host = cmp.Or(vars.Host, cfg.Server.Host)
	cfg.Log.Level = strings.ToLower(cmp.Or(vars.LogLevel, cfg.Log.Level))
	cfg.Database.URL = cmp.Or(vars.DatabaseURL, cfg.Database.URL)
	cfg.Model = expandHome(flags.Model)
	if vars.HermesURL != "" {
		cfg.HermesFromEnv = cfg.Hermes == nil && flags.HermesURL == ""
		cfg.Hermes = cmp.Or(cfg.Hermes, &Hermes{})
		cfg.Hermes.BaseURL, cfg.Hermes.Command, cfg.Hermes.Args = vars.HermesURL, "", nil
	}
	if cfg.Hermes != nil {
		cfg.Hermes.APIKey = cmp.Or(vars.HermesKey, cfg.Hermes.APIKey)
	}
	return nil
}

// userDir is the daemon's folder under an XDG base, whose specification has a relative value ignored.
func userDir(variable, underHome string) string {
	base := os.Getenv(variable)
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil || !filepath.IsAbs(home) {
			return ""
		}
		base = filepath.Join(home, underHome)
	}
	return filepath.Join(base, "hermes-acpd")
}

// absolute resolves a path that may be empty, start with ~ or be relative to dir.
func absolute(dir, path string) string {
	if path = expandHome(path); path == "" || filepath.IsAbs(path) {
		return path
	}
	path, _ = filepath.Abs(filepath.Join(dir, path)) // fails only without a current folder
	return path
}

// existing also lists a file that cannot be examined, so that reading it says why.
func existing(dir string, names ...string) (paths []string) {
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); dir != "" && !errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, path)
		}
	}
	return paths
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
