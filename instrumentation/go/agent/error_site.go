// Where a span first set a 5xx status.

package agent

import "runtime"

const maxSiteFrames = 64

// An errorSite holds program counters, which become text only if the request does fail.
type errorSite struct {
	status, edgesBefore int
	counters            []uintptr
	// written is false for a gRPC status that has only been made, and may never be returned.
	written bool
}

// errorStatus is the hook in every WriteHeader method, and in the constructor of a gRPC status.
func errorStatus(status int, written bool) { currentSpan().noteErrorStatus(status, written) }

// noteErrorStatus keeps the first site, since the later ones are the wrappers that pass its status on.
func (s *span) noteErrorStatus(status int, written bool) {
	if s == nil || s.link == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch site := &s.errorSite; {
	case s.phase != handling || site.written:
	case site.status == status:
		site.written = written
	default:
		counters := make([]uintptr, maxSiteFrames)
		*site = errorSite{status, countHits(s.cell), counters[:runtime.Callers(2, counters)], written}
	}
}

// describe is for a span that answered with this 5xx status, after so many edges.
func (site *errorSite) describe(status, edges int) errorSiteRecord {
	if site.status == 0 {
		return errorSiteRecord{status: status, edgesBefore: edges}
	}
	return errorSiteRecord{site.status, site.edgesBefore, formatStack(framesAt(site.counters))}
}
