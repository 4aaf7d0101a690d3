package tools

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"

	"hermes-acpd/agent"
	"hermes-acpd/configs"
	"hermes-acpd/internal/workspace"
	"hermes-acpd/protocol"
)

const maxMemoryBytes = 64 << 20

// Mounts makes the configured file back ends, for the workspace at the canonical root.
func Mounts(mounts []configs.Mount, root string) (map[string]agent.Files, error) {
	all := map[string]agent.Files{}
	for _, mount := range mounts {
		prefix := path.Clean(mount.Prefix)
		switch {
		case !path.IsAbs(prefix) || prefix == "/":
			return nil, protocol.KindInvalidParams.Errorf("files: the prefix %q must be an absolute path such as /notes", mount.Prefix)
		case mount.Backend == "memory":
			all[prefix] = &memory{files: map[string][]byte{}}
		case mount.Backend == "disk" && mount.RootDir != "":
			ws := workspace.Folder{Root: root}
			dir := ws.Abs(workspace.ExpandHome(mount.RootDir))
			if _, inside := workspace.Below(root, dir); inside { // then a link there is the project's, not the user's
				if _, err := ws.Resolve(dir); err != nil {
					return nil, fmt.Errorf("files: the rootDir of %s: %w", prefix, err)
				}
			}
			all[prefix] = disk{workspace.Folder{Root: workspace.Real(dir), FileBytes: configs.Default().Limits.FileBytes}}
		default:
			return nil, protocol.KindInvalidParams.Errorf("files: %s needs the backend memory, or disk with a rootDir", prefix)
		}
	}
	return all, nil
}

// disk stores files in a folder.
type disk struct{ workspace.Folder }

func (d disk) Read(_ context.Context, name string) ([]byte, error) { return d.ReadFile(name) }
func (d disk) Remove(_ context.Context, name string) error         { return d.Folder.Remove(name) }

func (d disk) Write(_ context.Context, name string, data []byte) error {
	if err := os.MkdirAll(d.Root, 0o777); err != nil {
		return err
	}
	return d.WriteFile(name, data)
}

func (d disk) List(ctx context.Context) (names []string, err error) {
	err = d.Walk(ctx, ".", func(name string) error {
		names = append(names, name)
		return nil
	})
	return names, err
}

// memory stores files until it is dropped.
type memory struct {
	mu    sync.Mutex
	files map[string][]byte
	bytes int
}

func (m *memory) Read(_ context.Context, name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, ok := m.files[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return slices.Clone(data), nil
}

func (m *memory) Write(_ context.Context, name string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	total := m.bytes - len(m.files[name]) + len(data)
	if total > maxMemoryBytes {
		return protocol.KindTooLarge.Errorf("files in memory may hold %d MB in all: write this one to the workspace", maxMemoryBytes>>20)
	}
	m.files[name], m.bytes = slices.Clone(data), total
	return nil
}

func (m *memory) Remove(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes -= len(m.files[name])
	delete(m.files, name)
	return nil
}

func (m *memory) List(context.Context) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.files)), nil
}
