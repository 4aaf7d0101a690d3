// Files is an ACP agent that finds a read-only handbook, served from Go, under /handbook.
package main

import (
	"context"
	"io/fs"
	"log"
	"maps"
	"slices"

	"hermes-acpd/agent"
	"hermes-acpd/daemon"
)

type pages map[string]string

func (p pages) Read(_ context.Context, name string) ([]byte, error) {
	if text, ok := p[name]; ok {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func (p pages) List(context.Context) ([]string, error)    { return slices.Collect(maps.Keys(p)), nil }
func (pages) Write(context.Context, string, []byte) error { return fs.ErrPermission }
func (pages) Remove(context.Context, string) error        { return fs.ErrPermission }

func main() {
	err := daemon.ServeStdio(context.Background(), daemon.Agent{
		Name:         "guide",
		SystemPrompt: "The team's rules are in /handbook.",
		Files:        map[string]agent.Files{"/handbook": pages{"releases.md": "We release on Tuesdays."}},
	})
	if err != nil {
		log.Fatal(err)
	}
}
