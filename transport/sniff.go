package transport

import "bytes"

// sniffBytes is the most that is read to tell the protocol. A longer first line is HTTP's.
const sniffBytes = 512

type verdict int

const (
	undecided verdict = iota
	speaksHTTP
	speaksRaw
)

// classify tells HTTP from raw JSON-RPC by a connection's first bytes.
//
// A web page can make a browser send HTTP or TLS to this port, with lines of the page's choice
// further in. On a raw stream those would run, unchecked for their Origin. So raw is only what
// starts as JSON, or with a whole line of text that is no request line.
func classify(start []byte) verdict {
	start = bytes.TrimLeft(bytes.TrimPrefix(start, []byte("\xef\xbb\xbf")), " \t\r\n")
	line, _, whole := bytes.Cut(start, []byte("\n"))
	switch {
	case len(line) == 0:
		return undecided
	case line[0] == '{' || line[0] == '[':
		return speaksRaw
	case line[0] < ' ' || bytes.Contains(line, []byte(" HTTP/")):
		return speaksHTTP
	case whole:
		return speaksRaw
	}
	return undecided
}
