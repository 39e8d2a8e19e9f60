//go:build ignore

// Joins each logging package, under that package's name, to hand its records to the agent.

package library

import _ "unsafe"

// The protocol's log levels.
const (
	spanfuzzPlain = 1
	spanfuzzError = 2
	spanfuzzFatal = 3
)

//go:linkname spanfuzzRecording runtime.spanfuzzRecording
func spanfuzzRecording() bool

//go:linkname spanfuzzLog runtime.spanfuzzLog
func spanfuzzLog(level uint8, message string)

func spanfuzzLeveled(isError, isFatal bool, message string) {
	if isFatal {
		spanfuzzLog(spanfuzzFatal, message)
	} else if isError {
		spanfuzzLog(spanfuzzError, message)
	}
}

// spanfuzzAppended formats the message once, as the logger would: formatting may have side effects.
func spanfuzzAppended(header []byte, appendMessage func([]byte) []byte) []byte {
	line := appendMessage(header)
	if spanfuzzRecording() {
		spanfuzzLog(spanfuzzPlain, string(line[len(header):]))
	}
	return line
}

// spanfuzzMessageOr stands in the fields for a record that has no message.
func spanfuzzMessageOr(message string, fields []byte) string {
	if message == "" {
		return string(fields)
	}
	return message
}
