//go:build bench

// Package bench measures the built binary beside its peers. The targets live here.
package bench

import (
	"os"
	"testing"

	"hermes-acpd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
