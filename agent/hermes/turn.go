package hermes

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// settleTime is how long a cancelled turn stays connected, so that Hermes stores what its open
// tool calls really did.
const settleTime = 3 * time.Second

// turn relays one turn between the plugin and the session.
type turn struct {
	*view
	link    *link
	id      string   // makes the ids of its tool cards unique, which a model's own ids are not
	known   []string // the daemon's tools; any other is Hermes' own
	guest   bool
	calls   sync.WaitGroup
	running sync.Map // a call's id to its chan toolResult, while Hermes runs one of its own tools
}

// Run returns as soon as ctx ends. Hermes holds the next turn back until this one has settled.
func (c *conversation) Run(ctx context.Context, prompt agent.Prompt) (agent.Outcome, error) {
	if err := c.runtime.serves(ctx, prompt.Env); err != nil {
		return agent.Outcome{}, err
	}
	known := toolNames(c.runtime.tools, prompt.Tools)
	request := object{
		"session": c.session, "root": c.root, "model": prompt.Settings[protocol.OptionModel],
		"content": content(prompt.Blocks), "instructions": prompt.Instructions,
		"tools": toolSchemas(prompt.Tools), "known": known, "review": reviewTools(prompt.Settings[protocol.OptionMode]),
	}
	link, err := c.runtime.gateways.begin(ctx, "/turn", request)
	if err != nil {
		return agent.Outcome{}, err
	}
	c.offerModels(link.gateway)
	if link.gateway.stamp != findUser(c.runtime.gateways.opts).stamp() {
		c.host.Emit(protocol.Notice("warning", "Hermes' settings have changed, but it keeps the old ones while a turn runs or waits for approval: `hermes-acpd sessions list` shows which."))
	}
	t := &turn{view: &view{host: c.host}, link: link, id: rand.Text()[:10], known: known, guest: c.runtime.gateways.opts.Guest != ""}
	results := make(chan result, 1)
	c.runtime.relays.Go(func() {
		outcome, err := t.relay(ctx)
		results <- result{outcome, err}
	})
	return t.await(ctx, results)
}

func (t *turn) relay(ctx context.Context) (agent.Outcome, error) {
	defer t.link.close()
	defer t.calls.Wait()
	calling, endCalls := context.WithCancel(ctx)
	defer endCalls()
	defer context.AfterFunc(ctx, t.cancel)()
	for {
		ev, err := t.link.next(ctx)
		switch {
		case err != nil:
			return agent.Outcome{}, err
		case ev.Text != "":
			t.emit(protocol.TextChunk(protocol.AgentChunk, ev.Text))
		case ev.Thought != "":
			t.emit(protocol.TextChunk(protocol.ThoughtChunk, ev.Thought))
		case ev.Call != nil:
			t.calls.Go(func() { t.answer(calling, ev.ID, *ev.Call) })
		case ev.Ran != nil:
			t.finishOwn(ev.ID, *ev.Ran)
		case ev.End != nil:
			if ev.End.Used > 0 && ev.End.Size > 0 {
				t.emit(protocol.NewUpdate(protocol.UsageChanged, object{"used": ev.End.Used, "size": ev.End.Size}))
			}
			return agent.Outcome{Stop: ev.End.Stop, Usage: ev.End.usage()}, ev.End.err()
		}
	}
}

func (t *turn) cancel() {
	_ = t.link.conn.SetDeadline(time.Now().Add(settleTime))
	_ = t.link.send(object{"cancel": true}) // a broken link stops the turn as well
}

func toolNames(lists ...[]agent.ToolSpec) (names []string) {
	for _, tool := range slices.Concat(lists...) {
		names = append(names, tool.Name)
	}
	return names
}

func toolSchemas(tools []agent.ToolSpec) (schemas []object) {
	for _, tool := range tools {
		schema := tool.Schema
		if len(schema) == 0 {
			schema = protocol.Raw(`{"type":"object","properties":{}}`)
		}
		schemas = append(schemas, object{"name": tool.Name, "description": tool.Description, "parameters": schema})
	}
	return schemas
}

// content renders a message in OpenAI's form: a string, or parts if it has an image.
func content(blocks []protocol.Block) any {
	isImage := func(block protocol.Block) bool { return block.Type == "image" && block.Data != "" }
	if !slices.ContainsFunc(blocks, isImage) {
		return protocol.PlainText(blocks)
	}
	parts := make([]object, len(blocks))
	for i, block := range blocks {
		parts[i] = object{"type": "text", "text": block.String()}
		if isImage(block) {
			parts[i] = object{"type": "image_url", "image_url": object{"url": "data:" + block.MimeType + ";base64," + block.Data}}
		}
	}
	return parts
}
