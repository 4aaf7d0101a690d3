package test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

func TestReplicasKnowWhenHermesHasMissedATurn(t *testing.T) {
	t.Parallel()
	r := newReplicaSet(t)
	slow := harness.NewHome(t).UseHermes(r.model)
	launcher, gate := filepath.Join(slow.Dir, "bin/hermes"), filepath.Join(slow.Dir, "gate")
	harness.Check(t, os.Rename(launcher, launcher+".real"))
	harness.Check(t, os.WriteFile(launcher, fmt.Appendf(nil, "#!/bin/sh\nuntil [ -e %s ]; do sleep 0.1; done\nexec \"$0.real\" \"$@\"\n", gate), 0o755))
	a, b := r.serve(slow), r.serve(harness.NewHome(t).UseHermes(r.model))

	onA := a.TCP().Initialize(nil).NewSession(harness.Workspace(t))
	onB := b.TCP().Load(onA)
	onB.Prompt("while Hermes started")
	harness.Write(t, gate, "")
	onA.Set(protocol.OptionModel, "mock") // waits until the conversation is open
	onA.Prompt("once it is up")
	wantText(t, "the history of a Hermes that started late", r.model.Requests("once it is up")[0].Body, "while Hermes started")

	for _, cue := range []string{"during the freeze", "awake"} { // or else the retold "stall" would be their cue
		r.model.On(cue, script.Steps(script.Say("PONG")))
	}
	onB.Prompt("back again")
	turn := onA.Send("stall")
	onB.AwaitText("so far")
	harness.Check(t, syscall.Kill(a.PID, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(a.PID, syscall.SIGCONT) }()
	onB.Prompt("during the freeze")
	harness.Check(t, syscall.Kill(a.PID, syscall.SIGCONT))
	wantSame(t, "the woken turn", onA.Wait(turn).Get("error.data.kind").Str, "interrupted")
	a.AwaitHealthy()
	onA.Prompt("awake")
	wantText(t, "the history of a Hermes that was frozen", r.model.Requests("awake")[0].Body, "during the freeze")
}
