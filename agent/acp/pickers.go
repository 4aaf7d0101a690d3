package acp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

const setOption = "session/set_config_option"

// picker is a config option, a list of modes or a list of models, under the id that the daemon gives it.
type picker struct {
	protocol.ConfigOption
	method   string // that sets it
	argument string // the member that takes the value
	configID string // the agent's id, for a config option
}

func changesOffer(kind string) bool {
	return kind == protocol.CommandsListed || kind == protocol.ModeChanged || kind == protocol.OptionsChanged
}

// opened takes the pickers from the result that opened the session.
func (l *link) opened(result gjson.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addList(picker{method: "session/set_mode", argument: "modeId"}, protocol.OptionMode, "Mode", result.Get("modes.currentModeId"), result.Get("modes.availableModes"))
	l.addList(picker{method: "session/set_model", argument: "modelId"}, protocol.OptionModel, "Model", result.Get("models.currentModelId"), result.Get("models.availableModels"))
	l.takeOptions(result.Get("configOptions"))
	l.offer()
}

// offered takes an update that changesOffer.
func (l *link) offered(kind string, update protocol.Update) {
	switch kind {
	case protocol.CommandsListed:
		l.commands = nil
		for _, listed := range update.Get("availableCommands").Array() {
			command := protocol.Command{Name: listed.Get("name").Str, Description: listed.Get("description").Str}
			if input := listed.Get("input"); input.IsObject() {
				command.Input = &protocol.CommandInput{Hint: input.Get("hint").Str}
			}
			if command.Name != "" {
				l.commands = append(l.commands, command)
			}
		}
	case protocol.ModeChanged:
		if p := l.picker(protocol.OptionMode); p != nil {
			p.Current = cmp.Or(update.Get("currentModeId").Str, p.Current)
		}
	case protocol.OptionsChanged:
		l.takeOptions(update.Get("configOptions"))
	}
	l.offer()
}

func (l *link) offer() {
	if l.left {
		return
	}
	offer := agent.Offer{Commands: l.commands}
	for _, p := range l.pickers {
		offer.Options = append(offer.Options, p.ConfigOption)
	}
	l.host.Offer(offer)
}

func (l *link) picker(id string) *picker {
	if i := slices.IndexFunc(l.pickers, func(p picker) bool { return p.ID == id }); i >= 0 {
		return &l.pickers[i]
	}
	return nil
}

func (l *link) addList(p picker, id, name string, current, list gjson.Result) {
	p.ConfigOption = protocol.ConfigOption{ID: id, Name: name, Category: id, Type: "select", Current: current.Str, Options: choices(list)}
	if len(p.Options) > 0 && l.picker(id) == nil {
		l.pickers = append(l.pickers, p)
	}
}

// takeOptions replaces the config options. The mode and model pickers stay if the list lacks
// them, since agents answer a change with partial lists.
func (l *link) takeOptions(list gjson.Result) {
	if len(list.Array()) == 0 {
		return
	}
	old := l.pickers
	l.pickers = nil
	for _, option := range list.Array() {
		p := picker{method: setOption, argument: "value", configID: option.Get("id").Str, ConfigOption: protocol.ConfigOption{
			Name: option.Get("name").Str, Description: option.Get("description").Str, Category: option.Get("category").Str,
			Type: "select", Current: option.Get("currentValue").Str, Options: choices(option.Get("options")),
		}}
		if p.ID = p.configID; isMain(p.Category) && l.picker(p.Category) == nil {
			p.ID = p.Category
		}
		if p.ID == protocol.OptionAgent || l.picker(p.ID) != nil {
			p.ID = "own-" + p.ID
		}
		if option.Get("type").Str == "select" && len(p.Options) > 0 {
			l.pickers = append(l.pickers, p)
		}
	}
	l.pickers = append(slices.DeleteFunc(old, func(p picker) bool { return !isMain(p.ID) || l.picker(p.ID) != nil }), l.pickers...)
}

func isMain(id string) bool { return id == protocol.OptionMode || id == protocol.OptionModel }

// choices reads any of ACP's lists, and flattens groups.
func choices(list gjson.Result) (flat []protocol.Choice) {
	for _, item := range list.Array() {
		if item.Get("group").Exists() {
			flat = append(flat, choices(item.Get("options"))...)
		} else if item.IsObject() {
			value := cmp.Or(item.Get("value").Str, item.Get("modelId").Str, item.Get("id").Str)
			flat = append(flat, protocol.Choice{Value: value, Name: cmp.Or(item.Get("name").Str, value), Description: item.Get("description").Str})
		}
	}
	return flat
}

// check refuses what the agent does not offer, since some take any value without a word.
func (l *link) check(option, value string) (*picker, error) {
	p := l.picker(option)
	if p == nil {
		return nil, protocol.KindInvalidParams.Errorf("the agent %s has no %s to pick", l.child.name, option)
	}
	var values []string
	for _, choice := range p.Options {
		values = append(values, choice.Value)
	}
	if !slices.Contains(values, value) {
		return nil, protocol.KindInvalidParams.Errorf("the agent %s has no %s %q: pick one of %q", l.child.name, option, value, values[:min(len(values), 50)])
	}
	return p, nil
}

// note shows a value as picked.
func (l *link) note(option, value string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, err := l.check(option, value)
	if err == nil {
		p.Current, l.applied[option] = value, value
		l.offer()
	}
	return err
}

// set has the agent pick a value.
func (l *link) set(ctx context.Context, option, value string) error {
	select {
	case l.picking <- struct{}{}:
		defer func() { <-l.picking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	l.mu.Lock()
	found, err := l.check(option, value)
	p := *cmp.Or(found, &picker{})
	l.mu.Unlock()
	if err != nil {
		return err
	}
	var result gjson.Result
	if p.Current != value {
		params := object{"sessionId": l.id, p.argument: value}
		if p.method == setOption {
			params["configId"] = p.configID
		}
		if result, err = l.child.call(ctx, p.method, params); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rebuilt = l.rebuilt || option == protocol.OptionModel && p.Current != value && l.child.isHermes()
	if l.applied[option] = value; l.picker(option) != nil {
		l.picker(option).Current = value
	}
	l.takeOptions(result.Get("configOptions"))
	l.offer()
	return nil
}

func (l *link) applyDefaults(ctx context.Context) error {
	defaults := l.child.runtime.opts.Agent.SessionDefaults
	for _, pick := range [][2]string{{protocol.OptionModel, defaults.Model}, {protocol.OptionMode, defaults.Mode}} {
		if pick[1] == "" {
			continue
		}
		if err := l.set(ctx, pick[0], pick[1]); err != nil {
			return fmt.Errorf("sessionDefaults.%s: %w", pick[0], err)
		}
	}
	return nil
}

// apply acts on each of the user's picks once, so that it does not undo a change that the agent
// has made since, such as leaving its plan mode. The model goes first: other pickers depend on it.
func (l *link) apply(ctx context.Context, settings map[string]string) error {
	for _, option := range slices.Insert(slices.Sorted(maps.Keys(settings)), 0, protocol.OptionModel) {
		value, picked := settings[option]
		l.mu.Lock()
		due := picked && l.picker(option) != nil && l.applied[option] != value
		l.mu.Unlock()
		if !due {
			continue
		}
		if err := l.set(ctx, option, value); err != nil {
			return err
		}
	}
	return nil
}
