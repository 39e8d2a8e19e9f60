// TLS on the link, with the certificate and key that the environment names.

package agent

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"
)

// tlsDemand answers plain text. It is no preamble, so the dialer keeps its token to itself.
const tlsDemand = "SPANFUZZ TLS only: dial tls://HOST:PORT\n"

// loadIdentity returns nil for a link in plain text, which is when neither file is named.
func loadIdentity(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both SPANFUZZ_TLS_CERT and SPANFUZZ_TLS_KEY")
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use SPANFUZZ_TLS_CERT=%s with SPANFUZZ_TLS_KEY=%s: %w; "+
			"give a certificate and its unencrypted key, in PEM", certFile, keyFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}, nil
}

// secure returns the connection that frames travel on, or false if there is none.
func (h *hub) secure(socket net.Conn, deadline time.Time) (net.Conn, bool) {
	socket.SetDeadline(deadline)
	if h.identity == nil {
		return socket, true
	}
	secured := tls.Server(socket, h.identity)
	err := secured.Handshake()
	if plain := (tls.RecordHeaderError{}); errors.As(err, &plain) && plain.Conn != nil {
		refuse(socket, []byte(tlsDemand))
	}
	return secured, err == nil
}
