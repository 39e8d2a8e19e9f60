// Reads the stack of the running goroutine, and writes it as Go prints it.

package agent

import (
	"runtime"
	"strconv"
	"strings"
)

// callStack returns the innermost frames, from the caller's caller outward.
func callStack() []runtime.Frame {
	var counters [32]uintptr
	return framesAt(counters[:runtime.Callers(3, counters[:])])
}

func framesAt(counters []uintptr) []runtime.Frame {
	frames := runtime.CallersFrames(counters)
	var stack []runtime.Frame
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		stack = append(stack, frame)
	}
	return stack
}

// formatStack leaves out the arguments, and the frames in the files that the agent added.
func formatStack(stack []runtime.Frame) string {
	var text []byte
	for _, frame := range stack {
		if strings.HasPrefix(baseName(frame.File), "spanfuzz_") {
			continue
		}
		entry := frame.Function + "(...)\n\t" + frame.File + ":" + strconv.Itoa(frame.Line) + "\n"
		if len(text)+len(entry) > maxStack {
			break
		}
		text = append(text, entry...)
	}
	return string(text)
}

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }
