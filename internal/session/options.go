package session

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.uber.org/zap"

	"hermes-acpd/agent"
	"hermes-acpd/internal/journal"
	"hermes-acpd/internal/wait"
	"hermes-acpd/protocol"
)

func enforcedModes() protocol.ConfigOption {
	return protocol.ConfigOption{ID: protocol.OptionMode, Name: "Mode", Category: "mode", Current: protocol.ModeAgent, Options: []protocol.Choice{
		{Value: protocol.ModeAgent, Name: "Agent", Description: "Asks before it edits a file or runs a command"},
		{Value: protocol.ModeAcceptEdits, Name: "Accept edits", Description: "Edits the workspace without asking; commands still ask"},
		{Value: protocol.ModePlan, Name: "Plan", Description: "Reads and plans; changes nothing"},
		{Value: protocol.ModeAsk, Name: "Ask", Description: "Reads and answers; changes nothing"},
	}}
}

// Options returns all of the session's pickers.
func (s *Session) Options() []protocol.ConfigOption {
	h := s.header.Load()
	s.mu.Lock()
	options := slices.Clone(s.offer.Options)
	s.mu.Unlock()
	if a, err := s.agent(); err == nil && a.Runtime.Traits().Gated {
		options = slices.Insert(options, 0, enforcedModes())
	}
	for i, option := range options {
		if picked := h.Settings[option.ID]; picked != "" {
			if options[i].Current = picked; !offered(option, picked) { // it is still the one that is used
				options[i].Options = append(slices.Clip(option.Options), protocol.Choice{Value: picked, Name: picked})
			}
		}
	}

	agents := protocol.ConfigOption{ID: protocol.OptionAgent, Name: "Agent", Current: h.Agent.Name, Options: s.m.Agents.Choices()}
	if !offered(agents, h.Agent.Name) {
		agents.Options = append(agents.Options, protocol.Choice{Value: h.Agent.Name, Name: h.Agent.Name, Description: h.Agent.Description})
	}
	options = append(options, agents)
	for i := range options {
		options[i].Type = "select"
	}
	return options
}

func offered(option protocol.ConfigOption, value string) bool {
	return slices.ContainsFunc(option.Options, func(c protocol.Choice) bool { return c.Value == value })
}

func find(options []protocol.ConfigOption, id string) (protocol.ConfigOption, bool) {
	i := slices.IndexFunc(options, func(o protocol.ConfigOption) bool { return o.ID == id })
	if i < 0 {
		return protocol.ConfigOption{}, false
	}
	return options[i], true
}

// modesOf gives the mode picker in ACP's older form, which some editors know alone.
func modesOf(options []protocol.ConfigOption) *protocol.Modes {
	option, ok := find(options, protocol.OptionMode)
	if !ok {
		return nil
	}
	modes := &protocol.Modes{Current: option.Current}
	for _, choice := range option.Options {
		modes.Available = append(modes.Available, protocol.Mode{ID: choice.Value, Name: choice.Name, Description: choice.Description})
	}
	return modes
}

// Offer implements agent.Host.
func (l *link) Offer(offer agent.Offer) {
	s := l.s
	s.mu.Lock()
	if l.ctx.Err() != nil {
		s.mu.Unlock()
		return
	}
	old, again := s.offer, l.offered
	s.offer, l.offered = offer, true
	s.mu.Unlock()

	// A value that the agent changes by itself, such as leaving its plan mode, replaces the user's pick.
	for _, option := range offer.Options {
		if t := l.turn(); t != nil && t.prompt.Mode != "" && option.ID == protocol.OptionMode {
			continue
		}
		was, _ := find(old.Options, option.ID)
		if picked, ok := s.header.Load().Settings[option.ID]; again && ok && was.Current == picked && option.Current != picked {
			if err := l.edit(func(h *journal.Header) { h.Settings[option.ID] = option.Current }); err != nil {
				s.logger().Warn("The agent's change of a setting could not be stored", zap.Error(err))
			}
		}
	}
	if !reflect.DeepEqual(old.Options, offer.Options) {
		s.refresh(staleOptions)
	}
	if !reflect.DeepEqual(old.Commands, offer.Commands) {
		s.refresh(staleCommands)
	}
}

// Check fails unless the session offers a value. For one that it does not know, it first waits for the agent.
func (s *Session) Check(ctx context.Context, id, value string) error {
	option, _ := find(s.Options(), id)
	if !offered(option, value) && id != protocol.OptionAgent {
		if _, err := s.connect(ctx); err != nil {
			return err
		}
	}
	option, ok := find(s.Options(), id)
	if !ok {
		return protocol.KindInvalidParams.Errorf("%.80s: the agent %s offers no such option", id, s.header.Load().Agent.Name)
	}
	if offered(option, value) {
		return nil
	}
	var values []string
	for _, choice := range option.Options[:min(len(option.Options), 20)] {
		values = append(values, choice.Value)
	}
	return protocol.KindInvalidParams.Errorf("%s: %.80q is not offered: pick one of %s", id, value, strings.Join(values, ", "))
}

// Set changes a picker for every window, also for a turn that runs. It takes its place in order
// at once, so that a prompt behind it gets the new value. The caller must then call apply.
func (s *Session) Set(id, value string) (apply func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ahead, applied := s.applied, make(chan struct{})
	busy, freed := len(s.queue) > 0, s.freed
	s.applied = applied
	return func(ctx context.Context) error {
		defer close(applied)
		<-ahead
		if err := s.Check(ctx, id, value); err != nil {
			return err
		}
		switch {
		case id != protocol.OptionAgent:
			return s.set(ctx, id, value)
		case value == s.header.Load().Agent.Name:
			return nil
		case busy:
			return errTurnRunning
		}
		<-freed
		if err := s.claim(ctx, func() error { return errTurnRunning }); err != nil {
			return err
		}
		defer s.release()
		return s.switchAgent(value)
	}
}

var errTurnRunning = protocol.KindBusy.Errorf("a turn is running: let it end or cancel it, then pick the agent")

func (s *Session) set(ctx context.Context, id, value string) error {
	if setter, ok := s.openConversation().(agent.Setter); ok {
		if err := setter.Set(ctx, id, value); err != nil {
			return err
		}
	}
	return s.edit(func(h *journal.Header) { h.Settings[id] = value })
}

func (s *Session) openConversation() agent.Conversation {
	s.mu.Lock()
	l := s.link
	s.mu.Unlock()
	if l == nil || !wait.Over(l.opened) {
		return nil
	}
	return l.conversation
}

func (s *Session) switchAgent(name string) error {
	a, err := s.m.Agents.Resolve(protocol.AgentFlags{Name: name})
	if err != nil {
		return err
	}
	var change journal.Change
	if s.log.Last() > 0 {
		change = only(journal.Entry{Kind: updateEntry, Data: protocol.Notice("info", "The conversation goes on with "+name+".")})
	}
	err = s.restart(change, func(h *journal.Header) {
		mode := h.Settings[protocol.OptionMode]
		h.Agent, h.Settings = a.Flags, map[string]string{}
		maps.Copy(h.Settings, a.Settings)
		if protocol.ReadOnly(mode) && a.Runtime.Traits().Gated {
			h.Settings[protocol.OptionMode] = mode
		}
	})
	s.warm()
	return err
}
