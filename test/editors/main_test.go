//go:build editors

// Package editors drives real editors and a real browser against the built binary.
package editors

import (
	"os"
	"testing"

	"hermes-acpd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
