package placement

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhichShardsAreCordoned(t *testing.T) {
	now := time.Now()
	idle := func(key string) candidate { return candidate{key: key, takesWork: true} }
	busy := func(key string, minutes time.Duration) candidate {
		return candidate{key, now.Add(-minutes * time.Minute), true}
	}
	type detours = map[string]string
	for name, tt := range map[string]struct {
		candidates []candidate
		want       detours
	}{
		"none has had to wait":              {[]candidate{idle("a"), idle("b")}, detours{}},
		"one has":                           {[]candidate{busy("a", 1), idle("b")}, detours{"a": "b"}},
		"it has no sibling":                 {[]candidate{busy("a", 1)}, detours{}},
		"its sibling takes no work":         {[]candidate{busy("a", 1), {key: "b"}}, detours{}},
		"both have, and one for longer":     {[]candidate{busy("a", 1), busy("b", 2)}, detours{"b": "a"}},
		"a sibling that waits is not first": {[]candidate{busy("a", 2), busy("b", 1), idle("c")}, detours{"a": "c"}},
		"at most half go at once":           {[]candidate{busy("a", 4), busy("b", 3), busy("c", 2), busy("d", 1)}, detours{"a": "c", "b": "d"}},
	} {
		assert.Equal(t, tt.want, cordon(tt.candidates), name)
	}
}
