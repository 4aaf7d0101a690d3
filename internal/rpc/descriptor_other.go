//go:build !linux

package rpc

import "io"

func nonBlocking(io.Writer) func([]byte) int { return nil }

func hasHungUp(io.Writer) bool { return false }
