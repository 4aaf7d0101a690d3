package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

const subagentRole = "Another agent has given you one task. Only your last message reaches it, so put all that it needs there."

func (t *turn) todosTool() agent.Tool {
	return agent.Tool{Run: t.writeTodos, ToolSpec: agent.ToolSpec{
		Name: "write_todos", Effect: agent.Reads,
		Description: "Show the user your plan for work of several steps. Send the whole list whenever a status changes.",
		Schema: protocol.Raw(`{"type":"object","properties":{"todos":{"type":"array","items":{"type":"object","properties":{"content":{"type":"string"},` +
			`"status":{"type":"string","enum":["pending","in_progress","completed"]}},"required":["content","status"]}}},"required":["todos"]}`),
	}}
}

func (t *turn) writeTodos(_ context.Context, input protocol.Raw) (agent.ToolResult, error) {
	var args struct {
		Todos []protocol.PlanEntry `json:"todos"`
	}
	if protocol.Unmarshal(input, &args) != nil || args.Todos == nil {
		return failure("todos must be a list of objects with content and status."), nil
	}
	for i := range args.Todos {
		todo := &args.Todos[i]
		todo.Status, todo.Priority = cmp.Or(todo.Status, protocol.Pending), "medium"
		if todo.Content == "" || !slices.Contains([]string{protocol.Pending, protocol.InProgress, protocol.Completed}, todo.Status) {
			return failure(fmt.Sprintf("Todo %d needs a content, and pending, in_progress or completed as its status.", i+1)), nil
		}
	}
	t.host.Emit(protocol.Plan(args.Todos))
	return agent.ToolResult{Text: "The plan is updated."}, nil
}

// taskTool only reads, as far as the policy goes: each call of a sub-agent passes the gate itself.
func (t *turn) taskTool() agent.Tool {
	var description strings.Builder
	description.WriteString("Hand a large, self-contained task to a sub-agent with your tools, and get its report. " +
		"It sees only the description. Several tasks in one step run at once.")
	properties := `"description":{"type":"string"}`
	if len(t.opts.Subagents) > 0 {
		properties += `,"agent":{"type":"string"}`
		description.WriteString(" agent may name a specialist:")
	}
	for _, sub := range t.opts.Subagents {
		description.WriteString("\n- " + sub.Name + ": " + sub.Description)
	}
	return agent.Tool{Run: t.task, ToolSpec: agent.ToolSpec{
		Name: "task", Effect: agent.Reads, Description: description.String(),
		Schema: protocol.Raw(`{"type":"object","properties":{` + properties + `},"required":["description"]}`),
	}}
}

func (t *turn) task(ctx context.Context, input protocol.Raw) (agent.ToolResult, error) {
	var args struct {
		Description string `json:"description"`
		Agent       string `json:"agent"`
	}
	if protocol.Unmarshal(input, &args) != nil || strings.TrimSpace(args.Description) == "" {
		return failure("description must say what the task is."), nil
	}
	var sub Subagent
	if args.Agent != "" {
		at := slices.IndexFunc(t.opts.Subagents, func(sub Subagent) bool { return sub.Name == args.Agent })
		if at < 0 {
			return failure(fmt.Sprintf("There is no agent %q. Name one that the tool lists, or none.", args.Agent)), nil
		}
		sub = t.opts.Subagents[at]
	}
	result, err := t.delegate(ctx, sub, args.Description)
	if err != nil && ctx.Err() == nil {
		return failure("The sub-agent failed: " + err.Error()), nil
	}
	return result, err
}

// delegate runs a sub-agent. It has no task tool, so sub-agents do not nest.
func (t *turn) delegate(ctx context.Context, sub Subagent, task string) (agent.ToolResult, error) {
	l, err := t.newLoop(ctx, cmp.Or(sub.Model, t.modelSpec()), paragraphs(sub.SystemPrompt, subagentRole), nil, agent.Say(agent.User, task))
	if err != nil {
		return agent.ToolResult{}, err
	}
	stop, err := l.run(ctx)
	if err != nil {
		return agent.ToolResult{}, err
	}
	var report string
	if last := l.messages[len(l.messages)-1]; last.Role == agent.Assistant {
		report = last.Text()
	}
	if stop != protocol.EndTurn {
		return failure(paragraphs(fmt.Sprintf("The sub-agent stopped before it was done (%s).", stop), report)), nil
	}
	return agent.ToolResult{Text: cmp.Or(report, "The sub-agent ended without a report.")}, nil
}
