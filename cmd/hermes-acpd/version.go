package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"hermes-acpd/daemon"
)

func versionCommand(app *app) *cobra.Command {
	return app.reporting(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return app.report(
				map[string]string{"version": daemon.Version, "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH},
				[]string{"hermes-acpd " + daemon.Version})
		},
	})
}
