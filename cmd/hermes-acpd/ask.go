package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"golang.org/x/term"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/internal/workspace"
	"hermes-acpd/protocol"
)

type askFlags struct{ agent, mode, session string }

func askCommand(app *app) *cobra.Command {
	var flags askFlags
	cmd := &cobra.Command{
		Use:   "ask TEXT",
		Short: "Run one turn in the current folder's workspace",
		Long:  "Run one turn in the current folder's workspace. Approvals are asked on a terminal, and refused otherwise.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			out := &terminal{}
			conn, err := app.connect(cmd.Context(), out.dispatch)
			if err != nil {
				return err
			}
			defer conn.Close()
			id, err := openSession(cmd.Context(), conn, flags)
			if err != nil {
				return err
			}
			// A closed terminal or pipe cancels the turn too, which nobody would be left to see.
			interrupted, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			err = prompt(interrupted, conn, id, flags.mode, strings.Join(args, " "))
			if protocol.KindOf(err) != protocol.KindNotFound {
				out.aside("Go on with: hermes-acpd ask --session " + id + " TEXT")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&flags.agent, "agent", "", "the agent to ask")
	cmd.Flags().StringVar(&flags.mode, "mode", "", "for this turn: agent, accept-edits, plan or ask")
	cmd.Flags().StringVar(&flags.session, "session", "", "go on with this session")
	return cmd
}

// openSession does not join a session that exists, so that the turns of its editors stay theirs.
func openSession(ctx context.Context, conn *rpc.Conn, flags askFlags) (id string, err error) {
	if flags.session != "" {
		if flags.agent != "" {
			err = conn.Call(ctx, "session/set_config_option", map[string]string{"sessionId": flags.session, "configId": protocol.OptionAgent, "value": flags.agent}, nil)
		}
		return flags.session, err
	}
	var (
		req    protocol.OpenRequest
		opened protocol.OpenResult
	)
	req.Meta.Own.Agent = flags.agent
	if req.Cwd, err = currentWorkspace(); err == nil {
		err = conn.Call(ctx, "session/new", req, &opened)
	}
	return opened.SessionID, err
}

// currentWorkspace is the repository around the current folder, or else that folder.
func currentWorkspace() (string, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return "", err
	}
	if ws, _ := workspace.NewRegistry(workspace.Options{}).Around(cwd); ws != nil {
		return ws.Root, nil
	}
	return cwd, nil
}

// prompt runs a turn. An interrupt cancels it, since merely leaving would let it go on.
func prompt(interrupted context.Context, conn *rpc.Conn, id, mode, text string) error {
	ctx, giveUp := context.WithCancel(context.WithoutCancel(interrupted))
	defer giveUp()
	defer context.AfterFunc(interrupted, func() {
		time.AfterFunc(2*time.Second, giveUp)
		_ = conn.Notify(ctx, "session/cancel", protocol.SessionRef{SessionID: id})
	})()
	var result protocol.PromptResult
	req := protocol.PromptRequest{SessionID: id, Prompt: []protocol.Block{protocol.Text(text)}}
	req.Meta.Own.Mode = mode
	err := conn.Call(ctx, "session/prompt", req, &result)
	if err == nil && result.StopReason != protocol.EndTurn {
		return fmt.Errorf("the turn ended early: %s", result.StopReason)
	}
	return err
}

// terminal shows a turn: the answer on stdout, all else on stderr.
type terminal struct {
	mu      sync.Mutex
	midLine bool

	asking sync.Mutex
	typed  chan string
}

func (t *terminal) dispatch(call *rpc.Call) rpc.Work {
	switch call.Method {
	case "session/update":
		t.show(gjson.GetBytes(call.Params, "update"))
	case protocol.MethodPermission:
		return func(ctx context.Context) (any, error) {
			var req protocol.PermissionRequest
			if err := protocol.Unmarshal(call.Params, &req); err != nil {
				return nil, err
			}
			return protocol.PermissionResult{Outcome: t.decide(ctx, req)}, nil
		}
	}
	return nil
}

func (t *terminal) show(update gjson.Result) {
	switch update.Get("sessionUpdate").Str {
	case protocol.AgentChunk:
		text := update.Get("content.text").Str
		if isTerminal(os.Stdout) {
			text = printable(text)
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if fmt.Print(text); text != "" {
			t.midLine = !strings.HasSuffix(text, "\n")
		}
	case protocol.ToolStarted, protocol.Noticed:
		t.aside("• " + update.Get("title").Str)
	}
}

func (t *terminal) aside(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.midLine {
		fmt.Println()
		t.midLine = false
	}
	fmt.Fprintln(os.Stderr, printable(text))
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (t *terminal) decide(ctx context.Context, req protocol.PermissionRequest) protocol.PermissionOutcome {
	outcome := protocol.PermissionOutcome{Outcome: "cancelled"}
	var menu []string
	for i, option := range req.Options {
		menu = append(menu, fmt.Sprintf("[%d] %s", i+1, option.Name))
		if option.Kind == protocol.RejectOnce {
			outcome = protocol.PermissionOutcome{Outcome: "selected", OptionID: option.ID}
		}
	}
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		t.aside("  Refused: there is no terminal to ask on.")
		return outcome
	}

	t.asking.Lock()
	defer t.asking.Unlock()
	t.aside(details(req.ToolCall) + strings.Join(menu, "  ") + "\nType a number; anything else refuses:")
	select {
	case line := <-t.lines():
		if n, _ := strconv.Atoi(strings.TrimSpace(line)); n >= 1 && n <= len(req.Options) {
			return protocol.PermissionOutcome{Outcome: "selected", OptionID: req.Options[n-1].ID}
		}
	case <-ctx.Done():
		t.aside("  Withdrawn.")
	}
	return outcome
}

// lines reads stdin for the rest of the process' life, since a read of a terminal cannot be withdrawn.
func (t *terminal) lines() <-chan string {
	if t.typed == nil {
		t.typed = make(chan string)
		go func() {
			defer close(t.typed)
			for scanner := bufio.NewScanner(os.Stdin); scanner.Scan(); {
				t.typed <- scanner.Text()
			}
		}()
	}
	return t.typed
}

// details is all that an approval is about, since a title may be cut short.
func details(card protocol.ToolCard) string {
	text, diffs := "\n"+card.Title+"\n", 0
	for _, content := range card.Content {
		if content.NewText != nil {
			diffs++
			text += udiff.Unified(content.Path, content.Path, *cmp.Or(content.OldText, new("")), *content.NewText)
		} else if content.Content != nil {
			text += content.Content.String() + "\n"
		}
	}
	if diffs == 0 && card.RawInput != nil {
		text += string(card.RawInput) + "\n"
	}
	return text
}
