//go:build cgo

package syntax

import (
	"fmt"
	"strings"

	sitter "github.com/tree-sitter/go-tree-sitter"

	"hermes-acpd/internal/text"
)

// check finds the errors that the grammar marks, and those that it lets pass.
func (w *walker) check(node *sitter.Node, f, parent *frame) {
	switch {
	case w.broken && (node.HasError() || node.IsError()):
		w.checkError(node)
	case parent.role == suite:
		w.checkIndent(node, f.kind, parent)
		f.indent = parent.indent
	case parent.indent >= 0:
		w.checkClause(node, f.kind, parent)
	case parent.role == arguments:
		w.checkArgument(node, f.kind, parent)
	case parent.role == parameters:
		w.checkParameter(node, f.kind, parent)
	case f.role == typeSyntax && !strings.Contains(text.Head(w.content, 2048), "@flow"):
		w.fail(restOfLine(w.content, int(node.StartByte())), "JavaScript has no type syntax")
	}
}

func (w *walker) checkArgument(node *sitter.Node, kind string, list *frame) {
	const keywords, unpacked = 1, 2
	switch {
	case !node.IsNamed() || node.IsExtra():
	case kind == "keyword_argument":
		list.order = max(list.order, keywords)
	case kind == "dictionary_splat":
		list.order = unpacked
	case list.order == unpacked || list.order == keywords && !strings.HasPrefix(w.text(node), "*"):
		w.fail(span(node), "a positional argument follows a keyword argument")
	}
}

func (w *walker) checkParameter(node *sitter.Node, kind string, list *frame) {
	const defaults, keywordOnly = 1, 2
	switch {
	case strings.HasPrefix(w.text(node), "*"):
		list.order = keywordOnly
	case kind == "default_parameter" || kind == "typed_default_parameter":
		list.order = max(list.order, defaults)
	case list.order == defaults && (kind == "identifier" || kind == "typed_parameter"):
		w.fail(span(node), "a parameter without a default follows one with a default")
	}
}

// checkError reports only the innermost error, since recovery can wrap much right code around a fault.
func (w *walker) checkError(node *sitter.Node) {
	switch {
	case node.IsMissing():
		w.fail(span(node), "missing "+node.Kind())
	case node.IsError() && len(w.outline.Errors) < maxErrors && !holdsError(node):
		at := span(node)
		at.End = min(at.End, restOfLine(w.content, at.Start).End)
		w.fail(at, fmt.Sprintf("syntax error at %q", text.Head(w.written[at.Start:max(at.Start, at.End)], 40)))
	}
}

func holdsError(node *sitter.Node) bool {
	cursor := node.Walk()
	defer cursor.Close()
	for more := cursor.GotoFirstChild(); more; more = cursor.GotoNextSibling() {
		if cursor.Node().HasError() {
			return true
		}
	}
	return false
}

// checkIndent finds Python statements that do not line up, which the grammar lets pass.
func (w *walker) checkIndent(node *sitter.Node, kind string, suite *frame) {
	if kind == "comment" || kind == "line_continuation" {
		return
	}
	start := int(node.StartByte())
	above := strings.TrimRight(w.content[:start], " \t")
	if above != "" && !strings.HasSuffix(above, "\n") {
		return
	}
	if indent := start - len(above); suite.indent < 0 {
		suite.indent = indent
	} else if indent != suite.indent {
		w.fail(restOfLine(w.content, start), "the indentation matches no enclosing block")
	}
}

// checkClause finds what else the grammar lets pass: a clause that is not under its statement, and a lone try.
func (w *walker) checkClause(node *sitter.Node, kind string, statement *frame) {
	switch kind {
	case "elif_clause", "else_clause", "except_clause", "finally_clause":
		w.checkIndent(node, kind, statement)
	case "block":
		if statement.kind == "try_statement" && node.NextNamedSibling() == nil {
			w.fail(restOfLine(w.content, int(node.Parent().StartByte())), "expected except or finally after this try")
		}
	}
}

func (w *walker) fail(at Span, message string) {
	e := Error{Span: at, Message: message, Unsure: w.language == "c"}
	if e.Unsure {
		e.Message += " (macros are not expanded)"
	}
	w.outline.addError(e)
}
