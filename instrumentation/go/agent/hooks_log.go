// The hook in the loggers. The stack tells who logged, and whether one logger only feeds another.

package agent

import "strings"

const (
	levelFatal = 3
	// So many frames lead past a service's own wrapper around its logger.
	maxLogFrames = 12
)

// logEntries are the functions that package graft hooks. A second one on the stack means that the
// outer logger has seen this statement already, and at its true level.
var logEntries = map[string]bool{
	"log.(*Logger).output":                          true,
	"log/slog.(*Logger).log":                        true,
	"log/slog.(*Logger).logAttrs":                   true,
	"go.uber.org/zap/zapcore.(*CheckedEntry).Write": true,
	"github.com/rs/zerolog.(*Event).msg":            true,
	"github.com/sirupsen/logrus.(*Entry).log":       true,
	"github.com/sirupsen/logrus.Entry.log":          true,
}

var loggerPackages = []string{"log", "go.uber.org/zap", "github.com/rs/zerolog", "github.com/sirupsen/logrus"}

func logged(level uint8, message string) {
	s := currentSpan()
	if s == nil || s.link == nil {
		return
	}
	record := logRecord{level: level, message: clip(strings.TrimSuffix(message, "\n"), maxMessage)}
	entries, stack := 0, callStack()
	for i, frame := range stack {
		switch owner := packageOf(frame.Function); {
		case logEntries[frame.Function]:
			entries++
		case record.file != "":
		case owner == "log" && (strings.Contains(frame.Function, ".Fatal") || strings.Contains(frame.Function, ".Panic")):
			record.level = levelFatal
		case entries > 0 && !isLogger(owner):
			record.file, record.line = keyFile(owner, frame.File), frame.Line
			record.stack = formatStack(stack[i:min(i+maxLogFrames, len(stack))])
		}
	}
	if entries <= 1 {
		s.addLog(record)
	}
}

// addLog lets a graver record take the place of a lesser one, so that chatter cannot hide an error.
func (s *span) addLog(record logRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	logs := s.effects.logs
	if len(logs) < maxLogs {
		s.effects.logs = append(logs, record)
		return
	}
	for i := len(logs) - 1; i >= 0; i-- {
		if logs[i].level < record.level {
			s.effects.logs = append(append(logs[:i], logs[i+1:]...), record)
			return
		}
	}
}

func isLogger(owner string) bool {
	for _, root := range loggerPackages {
		if rest, ok := strings.CutPrefix(owner, root); ok && (rest == "" || rest[0] == '/') {
			return true
		}
	}
	return false
}

// packageOf finds the import path in a name like `example.com/a%2eb.(*T).Method`.
func packageOf(function string) string {
	function, _, _ = strings.Cut(function, "[")
	last := strings.LastIndexByte(function, '/') + 1
	name, _, _ := strings.Cut(function[last:], ".")
	return strings.ReplaceAll(function[:last+len(name)], "%2e", ".")
}

// keyFile names a file as edge keys do, whatever folder it was built in.
func keyFile(owner, path string) string {
	if owner == "main" {
		owner = mainImportPath()
	}
	return owner + "/" + baseName(path)
}
