// Package test runs the built binary against real Hermes, agents, clients and models.
package test

import (
	"os"
	"testing"

	"hermes-acpd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
