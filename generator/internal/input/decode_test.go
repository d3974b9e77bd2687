package input_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

func decodePod(t *testing.T, text string) (corev1.PodSpec, input.Lines, problem.List) {
	t.Helper()
	node, problems := parse(t, text)
	require.Empty(t, problems)
	var pod corev1.PodSpec
	lines, problems := node.Decode(&pod)
	return pod, lines, problems
}

const podText = `hostNetwork: yes
nodeSelector: {kubernetes.io/os: linux}
volumes:
  - name: keys
    secret: {secretName: keys, defaultMode: 0440}
containers:
  - name: manager
    args:
      - --log-level=info
      - --concurrent=4
    resources:
      limits: {cpu: 0.5, memory: 1e9}
    livenessProbe:
      httpGet: {port: healthz}
    readinessProbe:
      httpGet: {port: 9440}
`

func TestAManifestDecodesAsKubectlReadsIt(t *testing.T) {
	var want corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(podText), &want))
	got, _, problems := decodePod(t, podText)
	assert.Empty(t, problems)
	wantText, err := yaml.Marshal(want)
	require.NoError(t, err)
	gotText, err := yaml.Marshal(got)
	require.NoError(t, err)
	assert.Equal(t, string(wantText), string(gotText))
}

func TestEveryFieldKnowsItsLine(t *testing.T) {
	_, lines, _ := decodePod(t, podText)
	for path, part := range map[string]string{
		"nodeSelector.kubernetes.io/os":            "nodeSelector",
		"containers[0]":                            "name: manager",
		"containers[manager].args[--concurrent]":   "--concurrent",
		"containers[manager].args[1]":              "--concurrent",
		"containers[manager].livenessProbe.absent": "livenessProbe",
		"absent": "hostNetwork",
	} {
		assert.Equal(t, inputtest.LineOf(t, podText, part), lines.At(path).Line, path)
	}
}

func TestANullQuantityIsAbsentAndNotZero(t *testing.T) {
	pod, lines, problems := decodePod(t, "overhead: {cpu: null}")
	assert.Empty(t, problems)
	assert.Empty(t, pod.Overhead)
	assert.Equal(t, []string{"overhead.cpu"}, lines.Blank())
}

func TestAValueOfTheWrongShapeIsRefused(t *testing.T) {
	for text, says := range map[string]string{
		"hostNetwork: maybe":             "write true or false",
		"priority: 2.9":                  "not a whole number",
		"priority: 4294967296":           "in range",
		"priority: 010":                  "may be octal or decimal",
		"hostname: [a]":                  "not a single value",
		"hostname: !important":           "put the value in quotes",
		"containers: {name: a}":          "not a list",
		"nodeSelector: [a]":              "not a map",
		"containers: [~]":                "is empty",
		"overhead: {memory: 1GB}":        "write a quantity",
		"overhead: {cpu: 1e-2000000000}": "out of range",
		"hostnetwork: true":              `did you mean "hostNetwork"?`,
	} {
		_, _, problems := decodePod(t, text)
		assert.Contains(t, inputtest.Only(t, problems.Err()).String(), says, text)
	}
}

func TestARefusedValueTakesItsFieldsWithIt(t *testing.T) {
	_, lines, _ := decodePod(t, "securityContext: 3\nhostname: a\nunknown: 1")
	assert.True(t, lines.Refused("securityContext.runAsUser"))
	assert.False(t, lines.Refused("hostname"))
}
