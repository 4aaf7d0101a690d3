package tools

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// The states that end a line's scan, and the one that starts it.
const (
	unknown = iota
	possible
	lineStart

	maxStates = 2048
	endOfLine = utf8.RuneSelf // the input after the last byte
)

// automaton rules out lines at one table look-up a byte, where package regexp needs many times
// that. It is a deterministic automaton for ASCII, built as the text calls for it. Whatever it
// cannot decide, it leaves to regexp. It is not safe for concurrent use.
type automaton struct {
	program *syntax.Prog
	next    [][endOfLine + 1]uint16 // by state and input
	states  []state
	known   map[string]uint16
}

type state struct {
	threads []uint32 // the instructions that wait for the next input
	last    rune     // stands for the input before: none, a word's or another
}

func newAutomaton(program *syntax.Prog) *automaton {
	a := &automaton{program: program, known: map[string]uint16{}}
	a.next, a.states = make([][endOfLine + 1]uint16, lineStart), make([]state, lineStart)
	a.intern(state{last: -1})
	return a
}

func (a *automaton) mayMatch(line []byte) bool {
	at := uint16(lineStart)
	for _, b := range line {
		if b >= utf8.RuneSelf {
			return true
		}
		if to := a.next[at][b]; to > possible {
			at = to
		} else if at = a.step(at, int(b)); at == possible {
			return true
		}
	}
	return a.step(at, endOfLine) == possible
}

func (a *automaton) step(from uint16, input int) uint16 {
	if a.next[from][input] == unknown {
		r := rune(input)
		if input == endOfLine {
			r = -1
		}
		to := a.follow(a.states[from], r)
		a.next[from][input] = to
	}
	return a.next[from][input]
}

// follow runs a state's threads, and a new one, up to and over the input r.
func (a *automaton) follow(from state, r rune) uint16 {
	to := state{last: ' '}
	if syntax.IsWordChar(r) {
		to.last = 'a'
	}
	seen := make([]bool, len(a.program.Inst))
	for todo := append(slices.Clone(from.threads), uint32(a.program.Start)); len(todo) > 0; todo = todo[1:] {
		if seen[todo[0]] {
			continue
		}
		seen[todo[0]] = true
		switch inst := &a.program.Inst[todo[0]]; inst.Op {
		case syntax.InstMatch:
			return possible
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^syntax.EmptyOpContext(from.last, r) == 0 {
				todo = append(todo, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if inst.MatchRune(r) {
				to.threads = append(to.threads, inst.Out)
			}
		}
	}
	slices.Sort(to.threads)
	return a.intern(to)
}

func (a *automaton) intern(s state) uint16 {
	key := fmt.Sprint(s)
	if id, ok := a.known[key]; ok {
		return id
	}
	if len(a.states) == maxStates {
		return possible
	}
	a.known[key] = uint16(len(a.states))
	a.states, a.next = append(a.states, s), append(a.next, [endOfLine + 1]uint16{})
	return a.known[key]
}
