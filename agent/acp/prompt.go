package acp

import (
	"slices"
	"strings"

	"hermes-acpd/protocol"
)

// reduce turns the blocks that the agent has not declared into text.
func (l *link) reduce(blocks []protocol.Block) []protocol.Block {
	reduced := slices.Clone(blocks)
	for i, block := range blocks {
		capability := block.Type
		if block.Type == "resource" {
			capability = "embeddedContext"
		}
		if block.Type == "text" || block.Type == "resource_link" || l.child.can("promptCapabilities."+capability) {
			continue
		}
		if block.Resource == nil || block.Resource.Text == nil {
			l.warn("An attachment was left out: the agent %s takes no %s.", l.child.name, strings.Replace(block.Type, "resource", "binary file", 1))
		}
		reduced[i] = protocol.Text(block.String())
	}
	// Agents keep the text of a prompt in their history, and some ignore a prompt without any.
	if len(reduced) > 0 && !slices.ContainsFunc(reduced, func(block protocol.Block) bool { return block.Text != nil }) {
		reduced = append(reduced, protocol.Text("See the attachment."))
	}
	return reduced
}

// withInstructions puts them before the user's own words, since few agents take a system prompt.
func withInstructions(blocks []protocol.Block, instructions string) []protocol.Block {
	return slices.Insert(blocks, 0, protocol.Text("<instructions>\n"+instructions+"\n</instructions>\n"))
}

// commandIn returns the name of the slash command that a prompt may be.
func commandIn(blocks []protocol.Block) string {
	if len(blocks) > 0 && blocks[0].Text != nil {
		for word := range strings.FieldsSeq(*blocks[0].Text) {
			if name, ok := strings.CutPrefix(word, "/"); ok && !strings.Contains(name, "/") {
				return name
			}
			break
		}
	}
	return ""
}

// needsModel reports whether a prompt is neither empty nor one of the agent's commands.
func (l *link) needsModel(blocks []protocol.Block) bool {
	name := commandIn(blocks)
	return !slices.ContainsFunc(l.commands, func(command protocol.Command) bool { return strings.EqualFold(command.Name, name) }) &&
		slices.ContainsFunc(blocks, func(block protocol.Block) bool { return block.Text == nil || strings.TrimSpace(*block.Text) != "" })
}
