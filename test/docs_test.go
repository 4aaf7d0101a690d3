package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hermes-acpd/test/harness"
)

// TestDocsPointAtWhatExists checks each page's links, and the tests that it names.
func TestDocsPointAtWhatExists(t *testing.T) {
	var tests strings.Builder
	harness.Check(t, filepath.WalkDir(harness.Repo(), func(path string, entry fs.DirEntry, err error) error {
		if entry.IsDir() && (entry.Name() == ".cache" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, "_test.go") {
			tests.WriteString(harness.Read(path))
		}
		return err
	}))
	pages, _ := filepath.Glob(harness.Repo("docs/*.md"))
	for _, page := range append(pages, harness.Repo("README.md")) {
		text := harness.Read(page)
		for _, name := range regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(tests.String(), "func "+name[1]+"(") {
				t.Errorf("%s names %s, which does not exist", page, name[1])
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			}
		}
	}
}
