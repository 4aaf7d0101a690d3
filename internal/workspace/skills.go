package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	skillFile      = "SKILL.md"
	skillDepth     = 2 // a skills folder may group its skills in categories
	maxSkills      = 200
	maxDescription = 1024
	maxFrontMatter = 16 << 10
)

func (b *briefing) addSkills(sources []Source) {
	var lines []string
	for _, source := range sources {
		if !b.first(source.Path) {
			continue
		}
		found, err := b.skillsIn(source, skillDepth)
		if err != nil && (source.named || !errors.Is(err, fs.ErrNotExist)) {
			b.warn(fmt.Errorf("no skills are read from %w", err))
		}
		lines = append(lines, found...)
	}
	if len(lines) > maxSkills {
		b.warn(fmt.Errorf("only the first %d of %d skills are offered", maxSkills, len(lines)))
		lines = lines[:maxSkills]
	}
	if len(lines) > 0 {
		b.add("Skills. When one fits the task, read its file first and follow it:\n" + strings.Join(lines, "\n"))
	}
}

// skillsIn describes the skill that a folder is, or else those that it holds.
func (b *briefing) skillsIn(folder Source, depth int) (lines []string, err error) {
	entries, err := b.folderOf(folder).entries(b.show(folder.Path))
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), skillFile) {
			return b.skill(Source{Path: filepath.Join(folder.Path, entry.Name()), Outside: folder.Outside}), nil
		}
	}
	for _, entry := range entries {
		if depth > 0 && !entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			found, _ := b.skillsIn(Source{Path: filepath.Join(folder.Path, entry.Name()), Outside: folder.Outside}, depth-1)
			lines = append(lines, found...)
		}
	}
	return lines, err
}

// entries lists a folder whole, since people do keep their own skills out of git.
func (f Folder) entries(folder string) (entries []fs.DirEntry, err error) {
	err = f.within(folder, func(root *os.Root, name string) error {
		dir, err := root.OpenRoot(name + "/.")
		if err != nil {
			return err
		}
		defer dir.Close()
		entries, err = fs.ReadDir(dir.FS(), ".")
		return err
	})
	return entries, err
}

func (b *briefing) skill(file Source) []string {
	if !b.first(file.Path) {
		return nil
	}
	text, err := b.read(file)
	if err != nil {
		b.warn(err)
		return nil
	}
	name, description := frontMatter(text)
	if description == "" {
		b.warn(fmt.Errorf("the skill %s is left out: start it with a `description:` between two lines of ---", b.show(file.Path)))
		return nil
	}
	name = cmp.Or(name, filepath.Base(filepath.Dir(file.Path)))
	return []string{fmt.Sprintf("- %.64s (%s): %.*s", name, b.show(file.Path), maxDescription, description)}
}

func frontMatter(text string) (name, description string) {
	rest, opened := strings.CutPrefix(text, "---")
	header, _, closed := strings.Cut(rest, "\n---")
	if !opened || !closed || len(header) > maxFrontMatter {
		return "", ""
	}
	var fields map[string]any
	if yaml.Unmarshal([]byte(header), &fields) != nil {
		// Not YAML, most often for a colon in the description. Its meaning is plain all the same.
		fields = map[string]any{}
		for line := range strings.Lines(header) {
			key, value, _ := strings.Cut(line, ":")
			fields[key] = value
		}
	}
	field := func(name string) string {
		for key, value := range fields {
			if text, ok := value.(string); ok && strings.EqualFold(key, name) {
				return strings.Join(strings.Fields(text), " ")
			}
		}
		return ""
	}
	return field("name"), field("description")
}
