// Middleware is an ACP agent that adds a rule to every model call and refuses to push.
package main

import (
	"bytes"
	"context"
	"iter"
	"log"

	"hermes-acpd/agent"
	"hermes-acpd/daemon"
)

func main() {
	houseRules := daemon.Middleware{
		Model: func(ctx context.Context, req agent.Request, next daemon.Generate) iter.Seq2[agent.Delta, error] {
			req.System += "\nWrite British English."
			return next(ctx, req)
		},
		Tool: func(ctx context.Context, call agent.ToolCall, next daemon.Use) (agent.ToolResult, error) {
			if call.Name == "execute" && bytes.Contains(call.Input, []byte("git push")) {
				return agent.ToolResult{Text: "Leave pushing to the user.", Failed: true}, nil
			}
			return next(ctx, call)
		},
	}
	options := daemon.Options{Name: "careful", Agents: []daemon.Agent{{Name: "careful"}}, Middleware: []daemon.Middleware{houseRules}}
	if err := options.ServeStdio(context.Background()); err != nil {
		log.Fatal(err)
	}
}
