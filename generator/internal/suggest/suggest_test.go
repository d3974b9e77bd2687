package suggest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/internal/suggest"
)

func TestOnlyACloseWordIsATypo(t *testing.T) {
	candidates := []string{"count", "names", "id"}
	for word, meant := range map[string]string{
		"cuont": "count", "COUNT": "count", "name": "names",
		"replicas": "", "xy": "", "": "",
	} {
		assert.Equal(t, meant, suggest.Typo(word, candidates), word)
	}
}

func TestATieGoesToTheEarlierCandidate(t *testing.T) {
	nearest, edits := suggest.Nearest("shard9", []string{"blue", "shard1", "shard0"})
	assert.Equal(t, "shard1", nearest)
	assert.Equal(t, 1, edits)
}

func TestARemedyProposesAWordOrListsThemAll(t *testing.T) {
	assert.Equal(t, `did you mean "keep"?`, suggest.Remedy("kepp", []string{"keep", "drop"}))
	assert.Equal(t, "use one of keep, drop", suggest.Remedy("remove", []string{"keep", "drop"}))
	assert.Equal(t, "remove it", suggest.Remedy("shard0", nil))
}
