package main

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"hermes-acpd/protocol"
)

// editorSettings holds a template for each editor. Each defines "where", which says what to do with it.
//
//go:embed setup
var editorSettings embed.FS

func setupCommand(app *app) *cobra.Command {
	editors := []string{"zed", "jetbrains", "vscode", "neovim", "helix", "emacs"}
	return &cobra.Command{
		Use:       "setup EDITOR",
		Short:     "Print the settings for " + strings.Join(editors, ", "),
		ValidArgs: editors,
		RunE: func(_ *cobra.Command, args []string) error {
			source, err := editorSettings.ReadFile("setup/" + strings.ToLower(strings.Join(args, " ")) + ".tmpl")
			if err != nil {
				return fmt.Errorf("name one editor: %s", strings.Join(editors, ", "))
			}
			launch, err := app.launch()
			if err != nil {
				return err
			}
			settings := template.Must(template.New("").Funcs(template.FuncMap{
				"json": func(s string) string { return string(protocol.MustMarshal(s)) }, // also a TOML string
				"text": quoteText,
			}).Parse(string(source)))
			if err := settings.Execute(os.Stdout, launch); err != nil {
				return err
			}
			return settings.ExecuteTemplate(os.Stderr, "where", launch)
		},
	}
}

// quoteText makes a string literal of Lua or of Emacs Lisp.
func quoteText(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(s) + `"`
}

// launch is how an editor starts this binary, from any folder.
type launch struct {
	Path  string
	Flags []string
}

func (a *app) launch() (l launch, err error) {
	if l.Path, err = ownPath(); err != nil {
		return l, err
	}
	for _, flag := range [][2]string{{"--config", a.flags.Config}, {"--env-file", a.flags.EnvFile}, {"--state-dir", a.flags.StateDir}} {
		if flag[1] != "" {
			path, err := filepath.Abs(flag[1])
			if err != nil {
				return l, err
			}
			l.Flags = append(l.Flags, flag[0], path)
		}
	}
	return l, nil
}

// ownPath prefers the name by which the binary was called: a package manager's link outlasts an
// upgrade, and its target does not.
func ownPath() (string, error) {
	target, err := os.Executable()
	if err != nil {
		return "", err
	}
	called, _ := exec.LookPath(os.Args[0])
	a, _ := os.Stat(called)
	b, _ := os.Stat(target)
	if os.SameFile(a, b) {
		return filepath.Abs(called)
	}
	return target, nil
}
