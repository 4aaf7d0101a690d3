//go:build linux

package tools_test

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-acpd/test/harness"
)

// BenchmarkGrep runs grep and the rg on PATH in turns, on 50,000 files of Go's own source.
// The patterns are rare, so that neither stops early.
func BenchmarkGrep(b *testing.B) {
	var sources []string
	goroot := strings.TrimSpace(harness.Finish(b, exec.Command("go", "env", "GOROOT")).Stdout)
	harness.Check(b, filepath.WalkDir(goroot+"/src/", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			text := harness.Read(path)
			sources = append(sources, strings.ToValidUTF8(text[:min(len(text), 16<<10)], ""))
		}
		return err
	}))
	w := newWindow(b, ".git/HEAD", "", ".gitignore", "*.log\n/build/\ndist/\n*.py[cod]\n")
	for i := range 50_000 {
		harness.Write(b, fmt.Sprintf("%s/%d/%d/%d.go", w.root, i/1000, i/20, i), sources[i%len(sources)])
	}
	for name, pattern := range map[string]string{
		"literal": `func NewReplacer`, "any-case": `(?i)newreplacer\(old`, "alternatives": `ErrTooLong =|ErrBadPattern =|ErrRange =`,
		"common-literal": `func \w{95,}\(`, "no-literal": `[A-Z]{9}\s[a-z]{12}\s[a-z]{9}`,
	} {
		b.Run(name, func(b *testing.B) {
			var own, theirs time.Duration
			for b.Loop() {
				began := time.Now()
				found := strings.Count(w.ok("grep", "pattern", pattern), "\n")
				own, began = own+time.Since(began), time.Now()
				equal(b, found, strings.Count(harness.Finish(b, exec.Command("rg", "--line-number", pattern, w.root)).Stdout, "\n"))
				theirs += time.Since(began)
			}
			b.ReportMetric(float64(own.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(own)/float64(theirs), "times-rg")
		})
	}
}
