package harness

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"testing"
)

// StartBalancer serves a URL that passes each request to the first daemon that is ready.
func StartBalancer(t testing.TB, daemons ...*Daemon) string {
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		for _, d := range daemons {
			r.Out.URL.Host = d.Addr
			if resp, err := http.Get(d.URL + "/health"); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
				return
			}
		}
	}})
	t.Cleanup(server.Close)
	return server.URL
}
