package actions

import (
	"bytes"
	"errors"

	"github.com/google/jsonschema-go/jsonschema"

	"hermes-acpd/internal/text"
	"hermes-acpd/protocol"
)

const faultBytes = 150

// resolveSchema returns nil for no schema. It fetches nothing that a schema refers to.
func resolveSchema(source map[string]any) (*jsonschema.Resolved, error) {
	if source == nil {
		return nil, nil
	}
	data, err := protocol.Marshal(source)
	if err != nil {
		return nil, err
	}
	var schema jsonschema.Schema
	if err := protocol.Unmarshal(data, &schema); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
}

// refers reports whether a schema has a reference, which could make validation loop for ever.
func refers(source map[string]any) bool {
	data, _ := protocol.Marshal(source)
	data = bytes.ToLower(data) // the schema's decoder ignores case
	return bytes.Contains(data, []byte(`"$ref":`)) || bytes.Contains(data, []byte(`"$dynamicref":`))
}

func validate(schema *jsonschema.Resolved, data protocol.Raw) error {
	var value any
	if err := protocol.Unmarshal(data, &value); err != nil || schema == nil {
		return err
	}
	err := schema.Validate(value)
	if err == nil || len(err.Error()) <= 2*faultBytes {
		return err
	}
	// It quotes the value, which may be a whole file, between where the fault is and what it is.
	return errors.New(text.Head(err.Error(), faultBytes) + " … " + text.Tail(err.Error(), faultBytes))
}
