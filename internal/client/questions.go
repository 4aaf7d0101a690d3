package client

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/sjson"

	"hermes-acpd/internal/rpc"
	"hermes-acpd/protocol"
)

// questions are the daemon's open requests to the editor. Every link counts its ids from 1, so the
// editor sees them raised above those of earlier links: a late click on an old approval must
// never answer a new one.
type questions struct {
	offset, highest int64
	open            map[int64]string // the method, by the editor's id
}

func parseID(id protocol.Raw) int64 {
	n, _ := strconv.ParseInt(strings.Trim(string(id), `"`), 10, 64)
	return n
}

func formatID(n int64) protocol.Raw { return strconv.AppendInt(nil, n, 10) }

// ask returns the frame for the editor.
func (q *questions) ask(m *rpc.Message, frame []byte) []byte {
	id := parseID(m.ID) + q.offset
	if q.open == nil {
		q.open = map[int64]string{}
	}
	q.open[id], q.highest = m.Method, max(q.highest, id)
	if q.offset == 0 {
		return frame
	}
	return rpc.Request(formatID(id), m.Method, m.Params)
}

// withdraw returns the daemon's $/cancel_request for the editor.
func (q *questions) withdraw(m *rpc.Message) []byte {
	id := parseID(m.CancelledID()) + q.offset
	delete(q.open, id)
	return rpc.Cancellation(formatID(id))
}

func (q *questions) withdrawAll() (frames [][]byte) {
	for _, id := range slices.Sorted(maps.Keys(q.open)) {
		frames = append(frames, rpc.Cancellation(formatID(id)))
	}
	q.open, q.offset = nil, q.highest
	return frames
}

// answer passes on the editor's response, unless the question is no longer open.
func (q *questions) answer(link *rpc.Frames, m *rpc.Message, frame []byte) {
	id := parseID(m.ID)
	if _, ok := q.open[id]; !ok {
		return
	}
	delete(q.open, id)
	if m.Fault != nil {
		frame = rpc.Failure(formatID(id-q.offset), m.Fault)
	} else if q.offset != 0 {
		frame, _ = sjson.SetRawBytes(frame, "id", formatID(id-q.offset))
	}
	link.Put(frame)
}

// decline answers, for an editor that has closed stdin, the extension requests, which any editor
// may refuse. It reports whether others remain.
func (q *questions) decline(link *rpc.Frames) (stuck bool) {
	for id, method := range q.open {
		if strings.HasPrefix(method, "_") {
			delete(q.open, id)
			link.Put(rpc.Failure(formatID(id-q.offset), protocol.KindUnknownMethod.Errorf("the editor has closed its input")))
		}
	}
	return len(q.open) > 0
}
