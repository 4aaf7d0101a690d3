package main

import (
	"github.com/spf13/cobra"

	"hermes-acpd/configs"
	"hermes-acpd/internal/state"
)

func tokenCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "The token that lets a caller in from elsewhere"}
	cmd.AddCommand(app.reporting(&cobra.Command{
		Use:   "show",
		Short: "Print the owner's token",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			token, err := ownerToken(app.flags)
			if err != nil {
				return err
			}
			return app.report(map[string]string{"token": token}, []string{token})
		},
	}))
	return cmd
}

func ownerToken(flags configs.Flags) (string, error) {
	config, err := configs.Locate(flags)
	if err != nil || config.Token != "" {
		return config.Token, err
	}
	dir, err := state.Open(config.StateDir)
	if err != nil {
		return "", err
	}
	return dir.Token()
}
