// Tool is an ACP agent with a tool of its own. Give your editor this program as the agent's command.
package main

import (
	"context"
	"log"
	"strings"

	"hermes-acpd/agent"
	"hermes-acpd/daemon"
)

type input struct {
	Text string `json:"text" jsonschema:"the text whose words are counted"`
}

func main() {
	count := daemon.NewTool("count_words", "Count the words of a text", func(_ context.Context, in input) (int, error) {
		return len(strings.Fields(in.Text)), nil
	})
	count.Effect = agent.Reads // it changes nothing, so it need not ask

	err := daemon.ServeStdio(context.Background(), daemon.Agent{
		Name:         "editor",
		SystemPrompt: "You edit prose. Count words with your tool.",
		Tools:        []agent.Tool{count},
	})
	if err != nil {
		log.Fatal(err)
	}
}
