package report_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/report"
)

func told(t *testing.T, format report.Format, problems ...problem.Problem) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, report.Problems(&out, format, problems))
	return out.String()
}

func TestTextFromTheInputsStaysTextInAnAnnotation(t *testing.T) {
	assert.Equal(t,
		"::error file=a%2Cline=9%3A%3Ab.yaml,line=3::100%25%0D%0A::stop-commands::x; fix it\n::warning file=flux.yaml::odd; look\n",
		told(t, report.GitHub,
			problem.Problem{Position: problem.Position{File: "a,line=9::b.yaml", Line: 3}, Message: "100%\r\n::stop-commands::x", Remedy: "fix it"},
			problem.Problem{Position: problem.Position{File: "flux.yaml"}, Warning: true, Message: "odd", Remedy: "look"}))
}

func TestInputWithWarningsAloneIsValid(t *testing.T) {
	p := problem.Problem{Position: problem.Position{File: "policy.yaml", Line: 3}, Message: "odd", Remedy: "look"}
	const fields = `"file": "policy.yaml", "line": 3, "message": "odd", "remedy": "look"`

	assert.JSONEq(t, `{"valid": true, "problems": []}`, told(t, report.JSON))
	assert.JSONEq(t, `{"valid": false, "problems": [{`+fields+`}]}`, told(t, report.JSON, p))
	p.Warning = true
	assert.JSONEq(t, `{"valid": true, "problems": [{"warning": true, `+fields+`}]}`, told(t, report.JSON, p))
}
