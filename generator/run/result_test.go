package run

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALaterPassHidesNoEarlierChange(t *testing.T) {
	for name, tt := range map[string]struct {
		passes []Action
		want   Action
	}{
		"it is reached after all":        {[]Action{Skipped, Unchanged}, Unchanged},
		"it is changed, and then right":  {[]Action{Configured, Unchanged}, Configured},
		"it is new, and then changed":    {[]Action{Created, Configured}, Created},
		"it is changed, and then pruned": {[]Action{Configured, Deleted}, Deleted},
	} {
		result := NewResult("default", "flux-system", false)
		for _, action := range tt.passes {
			result.Record(Change{Kind: "Deployment", Name: "a", Action: action})
		}
		assert.Equal(t, []Change{{Kind: "Deployment", Name: "a", Action: tt.want}}, result.Changes, name)
	}
}

func TestAnObjectHasOneMoveFromWhereTheRunFoundIt(t *testing.T) {
	result := NewResult("default", "flux-system", false)
	result.AddMoves([]Move{{Name: "onward", From: "", To: "a"}, {Name: "back", From: "a", To: "b"}})
	result.AddMoves([]Move{{Name: "onward", From: "a", To: "b"}, {Name: "back", From: "b", To: "a"}})
	assert.Equal(t, []Move{{Name: "onward", From: "", To: "b"}}, result.Moves)
}

func TestOnlyAFaultFailsARun(t *testing.T) {
	result := NewResult("default", "flux-system", false)
	result.Warn("slow")
	result.Note("slow")
	assert.NoError(t, result.Err())
	assert.Equal(t, []string{"slow"}, result.Warnings)

	result.Fault("down")
	result.Fault("down")
	assert.EqualError(t, result.Err(), "down")
}

func TestALoadListsItsHeaviestTenantsByWeight(t *testing.T) {
	tally := NewTally([]string{"a", "idle"})
	tally.Add("a", "many", "helm")
	tally.Add("a", "many", "kustomize")
	tally.Add("a", "slow", "helm")
	loads := tally.Loads(func(tenant string, objects map[string]int) map[string]int {
		if tenant == "slow" {
			return map[string]int{"helm": 50}
		}
		return objects
	})
	assert.Equal(t, []Load{
		{Key: "a", Objects: 3, Tenants: 2, Weights: map[string]int{"helm": 51, "kustomize": 1}, Heaviest: []TenantLoad{{"slow", 1}, {"many", 2}}},
		{Key: "idle", Weights: map[string]int{}},
	}, loads)
}
