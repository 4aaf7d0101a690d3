package client

import (
	"bytes"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"hermes-acpd/protocol"
)

// folders maps one machine's folders to another's. Paths have slashes, and the longest comes first.
type folders []folder

type folder struct {
	from, to string
	local    bool // to is on this machine
}

func parseFolders(pairs string) (all folders, err error) {
	for pair := range strings.SplitSeq(pairs, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		here, there, _ := strings.Cut(pair, "=")
		if here, there = strings.TrimSpace(here), strings.TrimSpace(there); !filepath.IsAbs(here) || !path.IsAbs(there) {
			return nil, protocol.KindInvalidParams.Errorf("ACP_SERVER_FOLDERS: %q must be two absolute paths, such as /home/me/src=/srv/work/me", pair)
		}
		all = append(all, folder{from: path.Clean(filepath.ToSlash(here)), to: path.Clean(there)})
	}
	return all.sorted(), nil
}

func (f folders) sorted() folders {
	slices.SortStableFunc(f, func(a, b folder) int { return len(b.from) - len(a.from) })
	return f
}

func (f folders) reversed() (back folders) {
	for _, pair := range f {
		back = append(back, folder{pair.to, pair.from, !pair.local})
	}
	return back.sorted()
}

// translate rewrites the members of a frame that name files. Text that mentions one stays as it is.
func (f folders) translate(frame []byte) []byte {
	var rewritten []byte
	decoder := jsontext.NewDecoder(bytes.NewBuffer(frame), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	done, member := 0, ""
	for {
		in, length := decoder.StackIndex(decoder.StackDepth())
		if decoder.PeekKind() != '"' {
			if _, err := decoder.ReadToken(); err != nil {
				break
			}
			continue
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			break
		}
		if in == '{' && length%2 == 0 {
			member = string(quoted[1 : len(quoted)-1])
		} else if moved, ok := f.member(member, quoted); ok {
			end := int(decoder.InputOffset())
			rewritten, _ = jsontext.AppendQuote(append(rewritten, frame[done:end-len(quoted)]...), moved)
			done = end
		}
	}
	if done == 0 {
		return frame
	}
	return append(rewritten, frame[done:]...)
}

func (f folders) member(name string, quoted []byte) (string, bool) {
	move := f.path
	switch name {
	case "uri":
		move = f.uri
	case "cwd", "path", "workspace", "workspace_root", "file_path", "open_files", "suggested_location", "skills", "memory":
	default:
		return "", false
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return move(string(text))
}

func (f folders) path(name string) (string, bool) {
	for _, pair := range f {
		rest, ok := strings.CutPrefix(filepath.ToSlash(name), pair.from)
		if !ok || rest != "" && rest[0] != '/' {
			continue
		}
		if pair.local {
			return filepath.FromSlash(pair.to + rest), true
		}
		return pair.to + rest, true
	}
	return "", false
}

func (f folders) uri(text string) (string, bool) {
	uri, err := url.Parse(text)
	if err != nil || uri.Scheme != "file" {
		return "", false
	}
	name := uri.Path
	if drive := strings.TrimPrefix(name, "/"); filepath.IsAbs(drive) { // file:///C:/src
		name = drive
	}
	moved, ok := f.path(name)
	uri.Path, uri.RawPath = path.Join("/", filepath.ToSlash(moved)), ""
	return uri.String(), ok
}
