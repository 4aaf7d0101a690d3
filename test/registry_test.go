package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/test/harness"
)

func TestRegistryEntryNamesThisVersion(t *testing.T) {
	version := strings.Fields(harness.NewHome(t).Run("--version").Stdout)[1]
	entry := gjson.Parse(harness.Read(harness.Repo("deploy/registry/hermes-acpd/agent.json")))
	archives := entry.Get("distribution.binary.@values.#.archive").Array()
	if entry.Get("version").Str != version || len(archives) == 0 {
		t.Errorf("the binary is %s, and the entry is %s", version, entry.Raw)
	}
	for _, archive := range archives {
		if !strings.Contains(archive.Str, fmt.Sprintf("/v%s/hermes-acpd_%[1]s_", version)) {
			t.Errorf("%s is not of version %s", archive.Str, version)
		}
	}
}
