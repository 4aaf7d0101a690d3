// Package actions serves the calls that need a model but no agent: completion, analysis,
// refactoring and custom actions. It finds their workspace, text and model.
package actions

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"go.uber.org/zap"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
	"hermes-acpd/internal/analysis"
	"hermes-acpd/internal/completion"
	"hermes-acpd/internal/workspace"
)

// Options configure a Service.
type Options struct {
	Workspaces *workspace.Registry
	Workspace  string // for calls that name none; may be empty
	Config     map[string]configs.Action
	// Model finds a model without starting it; spec "" is the default agent's. It gets the call's
	// ctx. The same spec and window must give the same comparable value, which keys the caches.
	Model     func(ctx context.Context, spec string) (agent.Model, error)
	Lanes     *Lanes                       // shared by all who use the same models
	FileBytes int                          // the largest text that is analysed or refactored
	OnCache   func(cache string, hit bool) // the caches are completion, syntax and analysis
	Log       *zap.Logger
}

// Service runs actions. Its methods may be called concurrently.
type Service struct {
	options    Options
	completion *completion.Engine
	analyzer   *analysis.Analyzer
	custom     map[string]*custom
}

// New fails on a configured action whose template or schema is bad.
func New(options Options) (*Service, error) {
	options.FileBytes = cmp.Or(options.FileBytes, configs.Default().Limits.FileBytes)
	options.Lanes = cmp.Or(options.Lanes, &Lanes{})
	options.Log = cmp.Or(options.Log, zap.NewNop())
	if options.OnCache == nil {
		options.OnCache = func(string, bool) {}
	}
	s := &Service{options: options, completion: completion.New(), analyzer: analysis.New(options.OnCache), custom: map[string]*custom{}}
	for name, action := range options.Config {
		if action.Prompt == "" && action.URL == "" {
			continue // it routes a built-in action
		}
		var err error
		if s.custom[name], err = compile(name, action); err != nil {
			return nil, fmt.Errorf("actions.%s: %w", name, err)
		}
	}
	return s, nil
}

// Close stops the model calls that no request waits for.
func (s *Service) Close() { s.completion.Close() }

// Workspace returns the one at root, else the repository around an absolute filePath, else the
// default. It is nil if there is none.
func (s *Service) Workspace(root, filePath string) (*workspace.Workspace, error) {
	if root != "" {
		ws, err := s.options.Workspaces.Open(root)
		if err != nil {
			return nil, fmt.Errorf("workspace_root: %w", err)
		}
		return ws, nil
	}
	if filepath.IsAbs(filePath) {
		if ws, err := s.options.Workspaces.Around(filePath); ws != nil || err != nil {
			return ws, err
		}
	}
	if s.options.Workspace == "" {
		return nil, nil
	}
	return s.options.Workspaces.Open(s.options.Workspace)
}
