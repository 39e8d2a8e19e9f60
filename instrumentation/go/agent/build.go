// The name of the build, by which a fuzzer notices that the service has changed.

package agent

import (
	"io"
	"os"
	"sync"
)

// nameBuild digests the executable in the background. It is opened now, before a new build can take its place.
func nameBuild(given string) func() string {
	if given != "" {
		return func() string { return clip(given, maxMessage) }
	}
	path, _ := os.Executable()
	file, err := os.Open(path)
	if err != nil {
		return func() string { return "" }
	}
	name := sync.OnceValue(func() string {
		defer file.Close()
		return digestProgram(file)
	})
	go name()
	return name
}

// digestProgram takes eight bytes a step, since a program may have hundreds of megabytes. It is empty on an error.
func digestProgram(program io.Reader) string {
	var sum uint64
	for buffer := make([]byte, 64<<10); ; {
		length, err := io.ReadFull(program, buffer)
		for at := 0; at < length; at += 8 {
			sum = (sum ^ bigEndian(buffer[at:min(at+8, length)])) * 0x9e3779b97f4a7c15
			sum ^= sum >> 32
		}
		if err == io.EOF || err == io.ErrUnexpectedEOF {
			return string(appendHex(nil, sum))
		} else if err != nil {
			return ""
		}
	}
}
