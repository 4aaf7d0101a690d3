package model

import (
	"testing"

	"hermes-acpd/agent"
	"hermes-acpd/agent/agenttest"
	"hermes-acpd/agent/builtin"
	"hermes-acpd/configs"
	"hermes-acpd/test/script"
)

// The suite needs a real provider. It runs here so that the agent's own tests build without the SDKs.
func TestTheBuiltinAgentPassesTheSuite(t *testing.T) {
	agenttest.Run(t, func(_ *testing.T, scripted *script.Model) agent.Runtime {
		catalog := NewCatalog(Options{Providers: map[string]configs.Provider{"scripted": {BaseURL: scripted.URL}}})
		return builtin.New(builtin.Options{Model: "scripted:mock", Models: catalog.Get})
	})
}
