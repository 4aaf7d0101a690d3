// Command hermes-acpd is the daemon that all of a person's editor windows share, and its command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"hermes-acpd/daemon"
)

func main() {
	runtime.MemProfileRate = 0 // nothing reads the samples, whose table takes a MiB
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, "hermes-acpd:", err)
		}
		os.Exit(1)
	}
}

// errReported gives exit code 1 to a command that has already said why.
var errReported = errors.New("failed")

func rootCommand() *cobra.Command {
	app := &app{}
	serve := serveCommand(app)
	root := &cobra.Command{
		Use:           "hermes-acpd",
		Short:         "One daemon between all your editor windows and your coding agent",
		Long:          "One daemon between all your editor windows and your coding agent.\nWith no command, it serves.",
		Version:       daemon.Version,
		RunE:          serve.RunE,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("hermes-acpd {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	})
	root.Flags().AddFlagSet(serve.Flags())
	flags := root.PersistentFlags()
	flags.StringVar(&app.flags.Config, "config", "", "the settings file (default: config.yaml in the user's configuration folder)")
	flags.StringVar(&app.flags.EnvFile, "env-file", "", "a file of environment variables (default: .env beside the settings file)")
	flags.StringVar(&app.flags.StateDir, "state-dir", "", "where sessions and logs are kept")
	root.AddCommand(serve, acpCommand(app), askCommand(app), analyzeCommand(app), doctorCommand(app), statusCommand(app), logsCommand(app),
		stopCommand(app), openCommand(app), sessionsCommand(app), approvalsCommand(app), tokenCommand(app), versionCommand(app))
	root.AddCommand(lspCommand(app), setupCommand(app))
	return root
}
