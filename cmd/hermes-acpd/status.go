package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-acpd/internal/client"
	"hermes-acpd/internal/state"
	"hermes-acpd/protocol"
)

func statusCommand(app *app) *cobra.Command {
	return app.reporting(&cobra.Command{
		Use:   "status",
		Short: "Show the state of the daemon; exit 1 if it is not running",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := app.dial(cmd.Context())
			if errors.Is(err, client.ErrNotRunning) && app.json {
				return errors.Join(printJSON(map[string]string{"status": "stopped"}), errReported)
			} else if err != nil {
				return err
			}
			defer conn.Close()
			var s protocol.Status
			if err := conn.Call(cmd.Context(), protocol.MethodStatus, nil, &s); err != nil {
				return err
			}
			s.Connections-- // this command's own
			rows := [][]string{
				{"Daemon", fmt.Sprintf("%s at %s (version %s, pid %d, up %s)", s.Status, s.URL, s.Version, s.PID, time.Duration(s.UptimeSeconds)*time.Second)},
				{"Load", fmt.Sprintf("%d connections, %d open sessions, %d turns", s.Connections, s.Sessions, s.Turns)},
			}
			for _, a := range s.Agents {
				if a.Name == s.DefaultAgent {
					a.Name += " (default)"
				}
				rows = append(rows, []string{"Agent", strings.TrimSuffix(a.Name+" is "+a.State+": "+a.Detail, ": ")})
			}
			for _, root := range s.Workspaces {
				rows = append(rows, []string{"Workspace", root})
			}
			return app.report(s, rows...)
		},
	})
}

func stopCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon; running turns get server.drainTimeout to finish",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			conn, err := app.dial(ctx)
			if errors.Is(err, client.ErrNotRunning) {
				fmt.Fprintln(os.Stderr, "The daemon is not running.")
				return nil
			} else if err != nil {
				return err
			}
			defer conn.Close()
			var status protocol.Status
			if err := errors.Join(conn.Call(ctx, protocol.MethodStatus, nil, &status), conn.Call(ctx, protocol.MethodStop, nil, nil)); err != nil {
				return err
			}
			select {
			case <-conn.Done():
			case <-ctx.Done():
				return ctx.Err()
			}
			if dir, err := app.stateDir(); err == nil {
				awaitRelease(ctx, dir, status.PID)
			}
			fmt.Fprintln(os.Stderr, "Stopped.")
			return nil
		},
	}
}

// awaitRelease waits for the last step of a stop, so that a new daemon can start right after.
func awaitRelease(ctx context.Context, dir *state.Dir, pid int) {
	for deadline := time.Now().Add(5 * time.Second); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if info, err := dir.Info(); err != nil || info.PID != pid {
			return
		}
	}
}
