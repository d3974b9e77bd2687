package problem_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

var here = problem.Position{File: "policy.yaml", Line: 12}

func TestProblemsReadAsPlaceCauseAndRemedy(t *testing.T) {
	var list problem.List
	list.Refuse(here, "is wrong", "fix it")
	list.Warn(problem.Position{File: "bundle"}, "is odd", "check it")
	assert.EqualError(t, list.Err(), "policy.yaml:12: is wrong; fix it\nbundle: warning: is odd; check it")
}

func TestWarningsAloneRefuseNothing(t *testing.T) {
	var list problem.List
	assert.NoError(t, list.Err())
	list.Warn(here, "is odd", "check it")
	assert.NoError(t, list.Err())
}

func TestTheSameProblemIsToldOnce(t *testing.T) {
	var list problem.List
	list.Refuse(here, "is wrong", "fix it")
	list.Refuse(here, "is wrong", "fix it")
	assert.Equal(t, problem.New(here, "is wrong", "fix it"), list.Err())
}

func TestAFloodOfProblemsIsCutShortAndSaysSo(t *testing.T) {
	var list problem.List
	for i := range 1000 {
		list.Refuse(here, strconv.Itoa(i), "fix it")
	}
	require.Len(t, list, 101)
	assert.True(t, list.Full())
	assert.Equal(t, "more problems follow the first 100", list[100].Message)
}

func TestAFloodOfWarningsHidesNoRefusal(t *testing.T) {
	var list problem.List
	for i := range 1000 {
		list.Warn(here, strconv.Itoa(i), "check it")
	}
	assert.NoError(t, list.Err())
	assert.False(t, list.Full())
	list.Refuse(here, "is wrong", "fix it")
	assert.ErrorContains(t, list.Err(), "is wrong")
}
