package protocol

import (
	"context"
	"errors"
	"fmt"
)

// Kind says what went wrong. Callers find it in an error's `data.kind`.
type Kind string

// The kinds of error.
const (
	KindParse          Kind = "parse"
	KindInvalidRequest Kind = "invalid_request"
	KindTooLarge       Kind = "too_large"
	KindUnknownMethod  Kind = "unknown_method"
	KindInvalidParams  Kind = "invalid_params"
	KindNotFound       Kind = "not_found"
	KindAuth           Kind = "auth"
	KindCancelled      Kind = "cancelled"
	KindBusy           Kind = "busy"
	KindStopping       Kind = "stopping" // nothing was done, and the next daemon can take the call
	KindTimeout        Kind = "timeout"
	KindUnavailable    Kind = "unavailable" // an agent or model is missing or cannot be reached
	KindModel          Kind = "model"       // it was reached, and failed
	KindInterrupted    Kind = "interrupted"
	KindStorage        Kind = "storage"
	KindInternal       Kind = "internal"
)

// Code is the JSON-RPC code of errors of this kind.
func (k Kind) Code() int {
	switch k {
	case KindParse:
		return -32700
	case KindInvalidRequest, KindTooLarge:
		return -32600
	case KindUnknownMethod:
		return -32601
	case KindInvalidParams:
		return -32602
	case KindNotFound:
		return -32002
	case KindAuth:
		return -32000
	case KindCancelled:
		return -32800
	default:
		return CodeInternal
	}
}

// CodeInternal marks a failure behind the daemon.
const CodeInternal = -32603

// Errorf makes an error of this kind. Its text should name the cause and the way out.
func (k Kind) Errorf(format string, args ...any) error {
	return &kindError{k, fmt.Errorf(format, args...)}
}

type kindError struct {
	kind Kind
	error
}

func (e *kindError) Unwrap() error { return e.error }

// KindOf finds the kind of any error.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*kindError](err); ok {
		return e.kind
	}
	if e, ok := errors.AsType[*Error](err); ok {
		var data ErrorData
		if Unmarshal(e.Data, &data) == nil && data.Kind != "" {
			return data.Kind
		}
	}
	switch {
	case errors.Is(err, context.Canceled):
		return KindCancelled
	case errors.Is(err, context.DeadlineExceeded):
		return KindTimeout
	}
	return KindInternal
}

// Error is a JSON-RPC error object, sent or received.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    Raw    `json:"data,omitzero"`
}

func (e *Error) Error() string { return e.Message }

// ErrorData is the `data` of the daemon's own errors.
type ErrorData struct {
	Kind         Kind `json:"kind"`
	RetryAfterMS int  `json:"retry_after_ms,omitzero"`
}

// WireError turns any error into what the caller is sent. An *Error itself passes unchanged.
func WireError(err error) *Error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // a wrapped one has gained context that must be kept
		return e
	}
	data := ErrorData{Kind: KindOf(err)}
	wire := &Error{Code: data.Kind.Code(), Message: err.Error()}
	if data.Kind == KindBusy || data.Kind == KindStopping {
		data.RetryAfterMS = 1000
	}
	if wire.Code == CodeInternal {
		wire.Message = "Internal error: " + wire.Message
	}
	wire.Data = MustMarshal(data)
	return wire
}
