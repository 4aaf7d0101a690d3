package workspace

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// alwaysIgnored comes before a project's own rules, which can take it back.
const alwaysIgnored = ".git\n.hg/\n.svn/\n.jj/\nnode_modules/\n__pycache__/\n.venv/"

// rule is one line of an ignore file.
type rule struct {
	base    string // the absolute path of its folder, with a last slash
	pattern string
	literal string // text that any match holds, which rules most names out at once

	anchored, foldersOnly, negated bool
}

// rules are the lines that hold in a folder. The last one that matches decides.
type rules []rule

func (r rules) with(folder, lines string) rules {
	r = slices.Clip(r)
	for line := range strings.Lines(lines) {
		if line = strings.TrimRight(line, "\r\n"); !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRight(line, " ")
		}
		if line == "" || line[0] == '#' {
			continue
		}
		next := rule{base: strings.TrimSuffix(filepath.ToSlash(folder), "/") + "/"}
		line, next.negated = strings.CutPrefix(line, "!")
		line, next.foldersOnly = strings.CutSuffix(line, "/")
		next.anchored = strings.Contains(line, "/")
		if strings.HasSuffix(line, "/**") { // git means what is inside, doublestar also the folder
			line += "/*"
		}
		next.pattern = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		if plain := strings.Trim(next.pattern, "*/"); !strings.ContainsAny(plain, `*?[\`) {
			next.literal = plain
		}
		if doublestar.ValidatePattern(next.pattern) {
			r = append(r, next)
		}
	}
	return r
}

// ignore reports whether an absolute path, with slashes, is ignored by its own name.
func (r rules) ignore(file string, isFolder bool) bool {
	base := path.Base(file)
	for _, rule := range slices.Backward(r) {
		subject := base
		if rule.anchored {
			subject = strings.TrimPrefix(file, rule.base)
		}
		if (isFolder || !rule.foldersOnly) && strings.Contains(subject, rule.literal) && doublestar.MatchUnvalidated(rule.pattern, subject) {
			return !rule.negated
		}
	}
	return false
}

// withFiles adds the rules of an open folder's ignore files. It tries only the entries that it has.
func (r rules) withFiles(dir *os.Root, folder string, has func(entry string) bool) rules {
	for _, name := range []string{".git/info/exclude", ".gitignore", ".ignore"} {
		var data bytes.Buffer
		if entry, _, _ := strings.Cut(name, "/"); has(entry) && (Folder{FileBytes: 1 << 20}).read(dir, name, &data) == nil {
			lines, _, _ := Decode(data.Bytes())
			r = r.with(folder, lines)
		}
	}
	return r
}

// rulesAbove gathers the rules that a folder inherits, from the top of its repository down.
// Those that ignore the folder itself are dropped: whoever names it wants to see inside.
func (f Folder) rulesAbove(folder string) rules {
	top := f.Root
	if repository := repositoryOf(f.Root, f.Anchor); repository != "" {
		top = repository
	}
	always := rules{}.with(top, alwaysIgnored)
	inherited := always
	below, _ := Below(top, folder)
	for name := range strings.SplitSeq(below, "/") {
		if name == "." {
			break
		}
		if dir, err := (Folder{Root: top, Anchor: f.Anchor}).open(); err == nil {
			inherited = inherited.withFiles(dir, top, func(string) bool { return true })
			_ = dir.Close()
		}
		if top = filepath.Join(top, name); inherited.ignore(filepath.ToSlash(top), true) {
			inherited = always
		}
	}
	return inherited
}
