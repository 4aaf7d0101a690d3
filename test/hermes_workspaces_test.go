package test

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

func (r *hermesRig) separatesWorkspaces(t *testing.T) {
	var bothAsking sync.WaitGroup
	bothAsking.Add(2)
	sessions, turns := map[string]*harness.Session{}, map[string]harness.Pending{}
	for _, name := range []string{"amber", "indigo"} {
		r.model.On("work-in-"+name, func(req script.Request) script.Reply {
			if req.Step() == 0 {
				bothAsking.Done()
				bothAsking.Wait()
			}
			return script.Steps(script.Use("read_file", "path", "note.txt"), script.Use("execute", "command", "echo env-$COLOUR > out.txt"), script.Say("Done."))(req)
		})
		window := hermesFor(t, r.daemon).Home
		window.Env = append(window.Env, "COLOUR="+name)
		root := harness.Workspace(t, "note.txt", "note-"+name, "AGENTS.md", "rules-"+name, ".hermes/config.yaml", "systemPrompt: prompt-"+name)
		sessions[name] = window.ACP().Initialize(nil).AnswerAll(protocol.AllowOnce).NewSession(root)
		turns[name] = sessions[name].Send("work-in-" + name)
	}
	for name, other := range map[string]string{"amber": "indigo", "indigo": "amber"} {
		s := sessions[name]
		harness.Result(t, s.Wait(turns[name]))
		sent := hermesSent(t, r.model, "work-in-"+name)
		hermesHolds(t, "the system prompt", sent.System(), "rules-"+name, "prompt-"+name, s.Root)
		hermesHolds(t, "the file that was read", sent.Results()[0], "note-"+name)
		if out := harness.Read(s.Root, "out.txt"); out != "env-"+name+"\n" || strings.Contains(sent.Body, other) {
			t.Errorf("%s wrote %q, and sent %s", name, out, sent.Get("messages").Raw)
		}
	}
	if gateways := r.gateways(); len(gateways) != 1 {
		t.Errorf("the Hermes processes are %v", gateways)
	}
}

func (r *hermesRig) servesPastWaitingTurns(t *testing.T) {
	r.model.On("wait-for-approval", script.Steps(script.Use("write_file", "path", "new.txt", "content", "x"), script.Say("Written.")))
	client := hermesFor(t, r.daemon).TCP().Initialize(nil)
	var waiting []harness.Pending
	var roots []string
	for range 32 {
		s := client.NewSession(harness.Workspace(t))
		waiting, roots = append(waiting, s.Send("wait-for-approval")), append(roots, s.Root)
	}
	client.Await(protocol.MethodPermission, 32)
	began := time.Now()
	if answer := r.session(t).Prompt("jump-the-queue"); answer != "PONG" || time.Since(began) > 2*time.Second {
		t.Errorf("got %q after %v", answer, time.Since(began))
	}
	t.Log("the 33rd turn took", time.Since(began))
	for _, request := range client.Received(protocol.MethodPermission) {
		client.Reply(request, harness.Choose(request.Get("params"), protocol.AllowOnce))
	}
	for i, turn := range waiting {
		if harness.Result(t, client.Wait(turn)); harness.Read(roots[i], "new.txt") != "x" {
			t.Errorf("turn %d wrote nothing", i)
		}
	}
}

// hermesWrites are the daemon's and Hermes' own ways to write.
func hermesWrites(root string) []script.Reply {
	touch := "touch " + root + "/touched"
	return []script.Reply{
		script.Use("write_file", "path", "new.txt", "content", "x"),
		script.Use("terminal", "command", touch),
		script.Use("edit_file", "path", "kept.txt", "old_string", "kept", "new_string", "lost"),
		script.Use("patch", "path", root+"/kept.txt", "old_string", "kept", "new_string", "lost"),
		script.Use("execute", "command", touch),
		script.Use("execute_code", "code", "open('"+root+"/touched', 'w')"),
		script.Use("memory", "action", "add", "target", "memory", "content", "Written in a read-only mode"),
		script.Use("cronjob", "action", "create", "schedule", "1m", "prompt", touch),
		script.Use("skill_manage", "action", "create", "name", "new", "content", "---\nname: new\ndescription: New\n---\nText"),
	}
}

func (r *hermesRig) enforcesModes(t *testing.T) {
	for _, mode := range []string{protocol.ModeAsk, protocol.ModePlan} {
		s := r.session(t, "kept.txt", "kept")
		s.AnswerAll(protocol.AllowOnce)
		before, writes := hermesFiles(t, s.Root), hermesWrites(s.Root)
		r.model.On("parent-in-"+mode, script.Steps(append(hermesWrites(s.Root), script.Use("delegate_task", "goal", "child-in-"+mode), script.Say("I tried."))...))
		r.model.On("child-in-"+mode, script.Steps(append(writes[:6:6], script.Say("So did I."))...))
		s.Set("mode", mode)
		s.Prompt("parent-in-" + mode)
		parent, child := hermesSent(t, r.model, "parent-in-"+mode).Results(), hermesSent(t, r.model, "child-in-"+mode).Results()
		if len(parent) != len(writes)+1 || len(child) != 6 {
			t.Errorf("%s: not every way was tried:\n%q\n%q", mode, parent, child)
		}
		if !maps.Equal(hermesFiles(t, s.Root), before) || !maps.Equal(hermesFiles(t, r.userHome), r.before) {
			t.Errorf("%s: something changed:\n%q\n%q", mode, parent, child)
		}
		if asked := s.Received(protocol.MethodPermission); len(asked) > 0 {
			t.Errorf("%s: the user was asked %s", mode, asked)
		}
	}
}

func (r *hermesRig) refusesEdits(t *testing.T) {
	r.model.On("edit-in-vain", script.Steps(script.Use("edit_file", "path", "kept.txt", "old_string", "kept", "new_string", "lost"), script.Say("Very well.")))
	s := r.session(t, "kept.txt", "kept")
	s.AnswerAll(protocol.RejectOnce)
	s.Prompt("edit-in-vain")
	if got, asked := harness.Read(s.Root, "kept.txt"), len(s.Received(protocol.MethodPermission)); got != "kept" || asked != 1 {
		t.Errorf("the file is %q after %d questions", got, asked)
	}
}

func (r *hermesRig) delegates(t *testing.T) {
	r.model.On("hand-it-over", script.Steps(script.Use("delegate_task", "tasks", []harness.Object{{"goal": "errand-0"}, {"goal": "errand-1"}}), script.Say("They did it.")))
	for i := range 2 {
		r.model.On(fmt.Sprint("errand-", i), script.Steps(script.Use("write_file", "path", fmt.Sprint(i, ".txt"), "content", "x"), script.Say("Errand run.")))
	}
	s := r.session(t, "AGENTS.md", "Tabs, never spaces.")
	s.AnswerAll(protocol.AllowOnce)
	if answer := s.Prompt("hand-it-over"); strings.TrimSpace(answer) != "They did it." {
		t.Errorf("the answer is %q", answer)
	}
	if got, asked := harness.Read(s.Root, "0.txt")+harness.Read(s.Root, "1.txt"), len(s.Received(protocol.MethodPermission)); got != "xx" || asked != 2 {
		t.Errorf("the sub-agents wrote %q after %d questions", got, asked)
	}
	system := hermesSent(t, r.model, "errand-1").System()
	hermesHolds(t, "a sub-agent's system prompt", system, "Tabs, never spaces.", "WORKSPACE PATH:\n"+s.Root, "Current working directory: "+s.Root)
	hermesHolds(t, "the delegation's result", hermesSent(t, r.model, "hand-it-over").Results()[0], "Errand run.")
}
