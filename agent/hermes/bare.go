package hermes

import (
	"context"
	"iter"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// Ready waits for the gateway, and describes the user's model.
func (m *Managed) Ready(ctx context.Context) (agent.ModelTraits, error) {
	g, err := m.gateways.acquire(ctx)
	if err != nil {
		return agent.ModelTraits{}, err
	}
	defer m.gateways.release()
	return g.traits(), nil
}

// Generate calls the user's model through Hermes' login, with none of its prompt, tools or fallbacks.
func (m *Managed) Generate(ctx context.Context, req agent.Request) iter.Seq2[agent.Delta, error] {
	return func(yield func(agent.Delta, error) bool) {
		if err := m.generate(ctx, req, func(delta agent.Delta) bool { return yield(delta, nil) }); err != nil {
			yield(agent.Delta{}, err)
		}
	}
}

func (m *Managed) generate(ctx context.Context, req agent.Request, yield func(agent.Delta) bool) error {
	if len(req.Tools) > 0 || req.Gap != nil {
		return protocol.KindInvalidParams.Errorf("Hermes' model takes only messages here; name a provider's model for tools or a raw completion")
	}
	var messages []object
	if req.System != "" {
		messages = append(messages, object{"role": "system", "content": req.System})
	}
	for _, message := range req.Messages {
		messages = append(messages, object{"role": message.Role, "content": content(message.Content)})
	}
	link, err := m.gateways.begin(ctx, "/generate", object{"messages": messages, "maxTokens": req.MaxTokens})
	if err != nil {
		return err
	}
	defer link.close()
	defer link.breakOn(ctx)()
	for {
		ev, err := link.next(ctx)
		if err != nil {
			return err
		}
		if ev.End == nil {
			if !yield(agent.Delta{Text: ev.Text}) {
				return nil
			}
			continue
		}
		if err = ev.End.err(); err == nil {
			yield(agent.Delta{Stop: ev.End.Stop, Usage: ev.End.usage()})
		}
		return err
	}
}
