package agent

import (
	"encoding/json"
	"math"
	"math/rand"
	"strings"
	"testing"
	"time"
)

func TestReadsTheGoldenExpect(t *testing.T) {
	body := golden(t, "expect")[5:]
	digest, got, err := parseExpect(body, 7)
	if err != nil || digest != digestOf("a/b", []byte("hello")) || got != (tag{7, 0xfedcba9876543210, 1, 1}) {
		t.Errorf("%x, %v, %v", digest, got, err)
	}
	if _, _, err := parseExpect(body[:len(body)-1], 7); err == nil {
		t.Error("accepted a short frame")
	}
}

func TestExpectationsAreUsedInOrderOnceAndInTime(t *testing.T) {
	var e expectations
	one, other, now := &link{}, &link{}, time.Now()
	e.add(expectation{5, tag{serial: 1}, one, now.Add(-expectTime)})
	e.add(expectation{5, tag{serial: 2}, other, now})
	for serial := uint64(3); serial < 3+2*maxExpected; serial++ {
		e.add(expectation{5, tag{serial: serial}, one, now})
	}
	if len(e.list) != 1+maxExpected {
		t.Fatalf("%d are expected", len(e.list))
	}
	later := now.Add(time.Millisecond)
	if a, b, c := e.take(5, later), e.take(6, later), e.take(5, later); a.serial != 2 || b != (tag{}) || c.serial != 3 {
		t.Errorf("%v, %v, %v", a, b, c)
	}
	if e.forget(one); e.take(5, later) != (tag{}) {
		t.Error("a closed link still tags")
	}
}

func TestValuesStayJSONAndWithinTheLimit(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for round := 0; round < 200; round++ {
		list := []byte("[]")
		for n := random.Intn(40); n > 0; n-- {
			text := make([]byte, random.Intn(1<<random.Intn(13)))
			random.Read(text)
			values := []any{nil, true, -random.Int63(), math.Float64frombits(random.Uint64()), math.NaN(), text, string(text), time.Now(), []int{1}}
			list, _ = appendListed(list, appendJSON(nil, values[random.Intn(len(values))]))
		}
		if !json.Valid(list) || len(list) > maxBody {
			t.Fatalf("%s", list)
		}
	}
	var back string
	if text := "a\"\\\n\x00é" + strings.Repeat("z", 9); json.Unmarshal(appendJSON(nil, text), &back) != nil || back != text {
		t.Errorf("%q", back)
	}
}
