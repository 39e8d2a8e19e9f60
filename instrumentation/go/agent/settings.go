// The agent's settings, which it takes out of the environment so that no child process inherits them.

package agent

import (
	"os"
	"strings"
)

const settingPrefix = "SPANFUZZ_"

// takeSettings returns the variables by their names without the prefix. An inert agent takes none.
func takeSettings() map[string]string {
	if os.Getenv(settingPrefix+"LISTEN") == "" {
		return nil
	}
	taken := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, settingPrefix) {
			taken[name[len(settingPrefix):]] = value
			os.Unsetenv(name)
		}
	}
	return taken
}
