// Package console serves the daemon's web page. Its source is editors/console and editors/shared,
// which `make console` compiles into the files that are embedded here.
package console

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"sync"
)

var (
	//go:embed page.js
	script string
	//go:embed page.css
	style string
)

const page = `<!doctype html>
<!-- This port speaks JSON-RPC 2.0: by POST to /, by WebSocket or ACP's Streamable HTTP on /acp, and by raw TCP. -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hermes-acpd</title>
<link rel="icon" href="data:,">
<style>%s</style>
<body>
<noscript>The console needs JavaScript.</noscript>
<script type="module">%s</script>
</html>
`

// policy allows the page's own script and style, calls to the daemon, and nothing else. No string
// can become HTML, and no other page can frame this one.
const policy = "default-src 'none'; script-src '%s'; style-src '%s'; img-src data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the console as one document.
func Handler() http.Handler {
	build := sync.OnceValues(func() (string, string) {
		return fmt.Sprintf(page, style, script), fmt.Sprintf(policy, digest(script), digest(style))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		document, policy := build()
		header := w.Header()
		header.Set("Content-Type", "text/html; charset=utf-8")
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-DNS-Prefetch-Control", "off") // a model's link could carry text in its host name
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache")
		_, _ = io.WriteString(w, document)
	})
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
