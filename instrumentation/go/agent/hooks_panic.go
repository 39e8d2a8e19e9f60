// The hooks for panics. Each runs while the panicking frames are still on the stack: in a deferred
// call, in recover, or as the process dies.

package agent

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
)

// NotePanic records the panic that ends a handler, and tells whether the handler failed to return.
func (s *span) NotePanic() bool {
	value, unwinding := panicking()
	s.addPanic(value, false)
	return unwinding
}

// recovered sorts faults from the panics that code uses to leave a recursion. The standard library's
// are dropped. So is an error or a struct that a package throws to itself, unless the request fails.
func recovered(value any) {
	catcher, thrower := panicParties(callStack())
	if catcher != "net/http" && isStandard(catcher) {
		return
	}
	_, isFault := value.(runtime.Error)
	_, isText := value.(string)
	currentSpan().addPanic(value, catcher == thrower && !isFault && !isText)
}

func panicParties(stack []runtime.Frame) (catcher, thrower string) {
	thrown := false
	for _, frame := range stack {
		switch owner := packageOf(frame.Function); {
		case owner == "runtime":
			thrown = thrown || frame.Function == "runtime.gopanic"
		case thrown:
			return catcher, owner
		case catcher == "":
			catcher = owner
		}
	}
	return catcher, ""
}

// isStandard knows the roots of the standard packages that recover. The lack of a dot would not do:
// a module may be named `shop`.
func isStandard(owner string) bool {
	root, _, _ := strings.Cut(owner, "/")
	return slices.Contains([]string{
		"bytes", "compress", "encoding", "fmt", "go", "html", "image", "internal", "iter", "log", "math",
		"reflect", "regexp", "sync", "text",
	}, root)
}

// dying runs before os.Exit, and before a panic kills the process.
func dying(panicked any) {
	if running == nil {
		return
	}
	if s := currentSpan(); s != nil {
		s.addPanic(panicked, false)
		s.end()
	}
	running.flush()
}

func (s *span) addPanic(value any, handled bool) {
	if s == nil || s.link == nil || value == nil || value == http.ErrAbortHandler {
		return
	}
	record := panicRecord{clip(fmt.Sprint(value), maxMessage), panicStack(), handled}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A panic that is recovered and thrown again is still one panic.
	panics := s.effects.panics
	if i := slices.IndexFunc(panics, func(p panicRecord) bool { return p.message == record.message }); i >= 0 {
		panics[i].handled = panics[i].handled && handled
		return
	}
	if !handled {
		panics = slices.DeleteFunc(panics, func(p panicRecord) bool { return p.handled && len(panics) == maxPanics })
	}
	if len(panics) < maxPanics {
		s.effects.panics = append(panics, record)
	}
}

// panicStack starts at the panic, leaving out the goroutine's number and the deferred calls.
func panicStack() string {
	buffer := make([]byte, 2*maxStack)
	stack := string(buffer[:runtime.Stack(buffer, false)])
	return clip(stack[strings.Index(stack, "\npanic(")+1:], maxStack)
}
