// Action is the whole daemon, on its usual port, with one more method: text/slug.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"hermes-acpd/daemon"
)

type params struct {
	Title string `json:"title"`
}

func slug(_ context.Context, p params) (map[string]string, error) {
	return map[string]string{"slug": strings.Join(strings.Fields(strings.ToLower(p.Title)), "-")}, nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	d, err := daemon.New(ctx, daemon.Options{Actions: []daemon.Action{daemon.NewAction("text/slug", slug)}, Stderr: os.Stderr})
	if err == nil {
		err = errors.Join(d.Run(ctx), d.Close(context.Background()))
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}
