package daemon

import (
	"context"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"

	"hermes-acpd/agent"
	"hermes-acpd/protocol"
)

// Action is a JSON-RPC method of your own.
type Action struct {
	Name string
	Run  func(ctx context.Context, params protocol.Raw) (any, error)
}

// NewAction makes an action of a function. Its params are checked against a schema derived from In.
func NewAction[In, Out any](name string, run func(context.Context, In) (Out, error)) Action {
	_, parse := schemaOf[In]()
	return Action{name, func(ctx context.Context, params protocol.Raw) (any, error) {
		in, err := parse(params)
		if err != nil {
			return nil, err
		}
		return run(ctx, in)
	}}
}

// NewTool makes a tool of a function. The model is shown a schema derived from In, whose fields
// take descriptions from `jsonschema` tags, and reads a string result as it is and any other as
// JSON. The tool asks first, unless its Effect is changed.
func NewTool[In, Out any](name, description string, run func(context.Context, In) (Out, error)) agent.Tool {
	schema, parse := schemaOf[In]()
	return agent.Tool{
		ToolSpec: agent.ToolSpec{Name: name, Description: description, Schema: schema},
		Run: func(ctx context.Context, input protocol.Raw) (agent.ToolResult, error) {
			in, err := parse(input)
			if err != nil {
				return agent.ToolResult{}, err
			}
			out, err := run(ctx, in)
			if text, ok := any(out).(string); ok || err != nil {
				return agent.ToolResult{Text: text}, err
			}
			data, err := protocol.Marshal(out)
			return agent.ToolResult{Text: string(data)}, err
		},
	}
}

// schemaOf panics for a type that JSON cannot hold, since that is a fault of the program.
func schemaOf[In any]() (protocol.Raw, func(protocol.Raw) (In, error)) {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		panic(fmt.Errorf("daemon: %w", err))
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		panic(fmt.Errorf("daemon: %w", err))
	}
	return protocol.MustMarshal(schema), func(input protocol.Raw) (in In, err error) {
		if input == nil {
			input = protocol.Raw("{}")
		}
		var value any
		if err = protocol.Unmarshal(input, &value); err == nil {
			err = resolved.Validate(value)
		}
		if err == nil {
			err = protocol.Unmarshal(input, &in)
		}
		if err != nil {
			return in, protocol.KindInvalidParams.Errorf("the input does not fit its schema: %w", err)
		}
		return in, nil
	}
}
