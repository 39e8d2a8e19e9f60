//go:build ignore

// The hook where a gRPC status is made. By the time that it is sent, its handler has returned.

package status

import (
	_ "unsafe"

	"google.golang.org/grpc/codes"
)

//go:linkname spanfuzzErrorStatus runtime.spanfuzzErrorStatus
func spanfuzzErrorStatus(status int, written bool)

// spanfuzzMade leaves out Unknown, which FromError and Code make of any error that they are asked about.
func spanfuzzMade(code codes.Code) {
	switch code {
	case codes.Internal, codes.DataLoss:
		spanfuzzErrorStatus(500, false)
	case codes.Unavailable:
		spanfuzzErrorStatus(503, false)
	case codes.DeadlineExceeded:
		spanfuzzErrorStatus(504, false)
	}
}
