//go:build !cgo

package syntax

import "context"

func parseTree(context.Context, string, string) (Outline, error) { return Outline{}, ErrNoParser }
