package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hermes-acpd/protocol"
	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

// teamCertify puts tls.crt and tls.key for 127.0.0.1 into dir, and returns the file of their new authority.
func teamCertify(t *testing.T, dir string) (authority string) {
	const request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
	openssl := exec.Command("sh", "-c", request+" -subj /CN=authority-$$ -keyout ca.key -out ca.crt && "+request+
		` -subj /CN=acpd -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout "$0/tls.key" -out "$0/tls.crt"`, dir)
	openssl.Dir = t.TempDir()
	if out := harness.Finish(t, openssl); out.Code != 0 {
		t.Fatalf("openssl: %+v", out)
	}
	return filepath.Join(openssl.Dir, "ca.crt")
}

func TestTeamEditorOverTLSWithMappedFolders(t *testing.T) {
	t.Parallel()
	model := script.Start(t)
	home := harness.NewHome(t).UseBuiltin(model).Config("server: {tls: {cert: tls.crt, key: tls.key}}")
	wantText(t, "a missing certificate", home.Run("serve").Stderr, "server.tls", filepath.Join(home.ConfigDir, "tls.crt"))
	first := teamCertify(t, home.ConfigDir)
	d := home.Serve()
	ann, here := teamAdd(d, "ann"), t.TempDir()
	laptop := ann.laptop
	laptop.Env = append(laptop.Env, "ACP_SERVER_URL=https://"+d.Addr)
	wantText(t, "an unknown authority", laptop.Run("status").Stderr, "ACP_SERVER_CA")
	laptop.Env = append(laptop.Env, "ACP_SERVER_CA="+first)
	wantText(t, "a folder that is not mapped", laptop.ACP().Try("session/new", harness.Object{"cwd": here}).Raw, ann.root, "ACP_SERVER_FOLDERS")

	laptop.Env = append(laptop.Env, "ACP_SERVER_FOLDERS="+here+"="+ann.root)
	editor := laptop.ACP().Initialize(harness.Object{"fs": harness.Object{"readTextFile": true, "writeTextFile": true}}).AnswerAll(protocol.AllowOnce)
	editor.Handle(protocol.MethodReadFile, func(gjson.Result) any { return harness.Object{"content": "unsaved\n"} })
	editor.Handle(protocol.MethodWriteFile, func(gjson.Result) any { return harness.Object{} })
	s := editor.NewSession(here)
	results := teamUse(model, s, script.Use("edit_file", "path", "main.py", "old_string", "unsaved", "new_string", "edited"), teamRun("pwd"))
	wantSame(t, "the command's folder", results[1], ann.root+"\n")
	wantSame(t, "the editor's write", editor.Await(protocol.MethodWriteFile, 1).Get("params.[path,content]").Raw, fmt.Sprintf(`["%s/main.py","edited\n"]`, here))
	wantSame(t, "the diff's file", editor.Await(protocol.MethodPermission, 1).Get("params.toolCall.content.0.path").Str, here+"/main.py")
	wantSame(t, "the session's folder", editor.Call("session/list", harness.Object{"cwd": here}).Get("sessions.0.cwd").Str, here)
	editor.Call("session/prompt", harness.Object{"sessionId": s.ID, "prompt": []harness.Object{
		{"type": "text", "text": "see this"}, {"type": "resource_link", "name": "main.py", "uri": "file://" + here + "/main.py"},
	}})
	wantText(t, "an attachment", model.Requests("see this")[0].Prompt(), ann.root+"/main.py")
	chunks := numbered(5000)
	model.On("flood", script.Steps(script.Say(chunks...)))
	wantSame(t, "a long answer", s.Prompt("flood"), strings.Join(chunks, ""))

	curl := func(authority string) string {
		return harness.Finish(t, exec.Command("curl", "-s", "--cacert", authority, "https://"+d.Addr, "-H", "Authorization: Bearer "+ann.token,
			"-d", `{"jsonrpc":"2.0","id":1,"method":"ping"}`)).Stdout
	}
	renewal := t.TempDir()
	second := teamCertify(t, renewal)
	harness.Check(t, os.Rename(renewal+"/tls.crt", home.ConfigDir+"/tls.crt"))
	wantText(t, "the old certificate amid a renewal", curl(first), `"result"`)
	harness.Check(t, os.Rename(renewal+"/tls.key", home.ConfigDir+"/tls.key"))
	wantText(t, "the renewed certificate", curl(second), `"result"`)
	wantSame(t, "the old certificate after it", curl(first), "")
	wantSame(t, "the open connection", s.Prompt("hello"), "PONG")
}
