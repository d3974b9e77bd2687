package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHowFarALimitIsRaised(t *testing.T) {
	for name, tt := range map[string]struct{ limit, raised, ceiling, want int64 }{
		"the first kill doubles it":            {100, 0, 1000, 200},
		"the second takes it to the ceiling":   {200, 200, 1000, 1000},
		"the ceiling is less than double":      {100, 0, 150, 150},
		"the last raise is still pending":      {100, 200, 1000, 200},
		"it is at the ceiling":                 {1000, 1000, 1000, 1000},
		"the policy has since given it more":   {300, 200, 1000, 600},
		"the policy's limit is past a ceiling": {2000, 0, 1000, 0},
		"there is no ceiling":                  {100, 0, 0, 0},
		"it has no limit, so the node is full": {0, 0, 1000, 0},
	} {
		assert.Equal(t, tt.want, nextLimit(tt.limit, tt.raised, tt.ceiling), name)
	}
}
