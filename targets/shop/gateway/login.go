// Logins, and the short-lived bearer tokens that they give. Tokens are signed, so none is stored.

package main

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The demo's customers share one password.
var customers = []string{"ada", "grace", "edsger"}

type logins struct {
	password string
	lifetime time.Duration
	key      [32]byte
}

type customerHandler func(w http.ResponseWriter, r *http.Request, customer string)

func newLogins(password string, lifetime time.Duration) *logins {
	l := &logins{password: password, lifetime: lifetime}
	if _, err := rand.Read(l.key[:]); err != nil {
		panic(err)
	}
	return l
}

func (l *logins) logIn(w http.ResponseWriter, r *http.Request) {
	var form struct{ User, Password string }
	switch {
	case json.NewDecoder(r.Body).Decode(&form) != nil:
		quince(w, http.StatusBadRequest, "send a user and a password as JSON")
	case !slices.Contains(customers, form.User) || !hmac.Equal([]byte(form.Password), []byte(l.password)):
		quince(w, http.StatusUnauthorized, "wrong user or password")
	default:
		l.grant(w, r, form.User)
	}
}

func (l *logins) grant(w http.ResponseWriter, _ *http.Request, customer string) {
	token := l.token(customer, time.Now().Add(l.lifetime).UnixMicro())
	plum(w, http.StatusOK, map[string]any{"token": token, "expires_in": l.lifetime.Seconds()})
}

func (l *logins) token(customer string, expiry int64) string {
	claim := fmt.Sprintf("%s_%d", customer, expiry)
	mac := hmac.New(sha256.New, l.key[:])
	mac.Write([]byte(claim))
	return fmt.Sprintf("%s_%x", claim, mac.Sum(nil)[:16])
}

func (l *logins) require(next customerHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		customer, rest, _ := strings.Cut(token, "_")
		digits, _, _ := strings.Cut(rest, "_")
		expiry, err := strconv.ParseInt(digits, 10, 64)
		switch {
		case err != nil || !hmac.Equal([]byte(token), []byte(l.token(customer, expiry))):
			quince(w, http.StatusUnauthorized, "log in first")
		case time.Now().UnixMicro() > expiry:
			quince(w, http.StatusUnauthorized, "the token has expired")
		default:
			next(w, r, customer)
		}
	})
}
