package policy_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// fault is one wrong line, with parts of the message and of the remedy that it must get.
type fault struct{ line, message, remedy string }

// check expects the text to have this fault and no other.
func (f fault) check(t *testing.T, text string) {
	t.Helper()
	t.Run(f.line, func(t *testing.T) {
		got := refusal(t, text)
		assert.Equal(t, problem.Position{File: file, Line: inputtest.LineOf(t, text, f.line)}, got.Position)
		assert.Contains(t, got.Message, f.message)
		assert.Contains(t, got.Remedy, f.remedy)
	})
}

func TestFaultsInTheHeader(t *testing.T) {
	for right, f := range map[string]fault{
		"apiVersion: shardgen.dev/v1": {"apiVersion: shardgen.dev/v2", `is "shardgen.dev/v2"`, "reads shardgen.dev/v1"},
		"kind: ShardPolicy":           {"kind: shardpolicy", `is "shardpolicy"`, "write ShardPolicy"},
		"metadata: {name: default}":   {"metadata: {}", "metadata.name: is missing", "such as default"},
		"name: default":               {"name: My Policy", "cannot be part of an object's name", "1 to 40 lower-case"},
		"{name: default}":             {"just-a-name", "metadata: is not a map", "name: value"},
	} {
		f.check(t, strings.Replace(withSpec(), right, f.line, 1))
	}
}

func TestFaultsInShards(t *testing.T) {
	for _, f := range []fault{
		{"shards: {}", "neither count nor names", "only count: 0 removes every shard"},
		{"shards: {count: }", "neither count nor names", "cut short"},
		{"shards: {names: []}", "neither count nor names", "count: 0"},
		{"shards: 3", "is not a map", "name: value"},
		{"shards: {count: 1, names: [a]}", "both count and names", "keep one"},
		{"shards: {count: 2.9}", `"2.9" is not a number of shards`, "whole number"},
		{"shards: {count: -1}", `"-1" is not a number of shards`, "from 0 up"},
		{"shards: {count: no}", `"no" is not a number of shards`, "or auto"},
		{"shards: {count: 010}", "octal or decimal", "without the leading zero"},
		{"shards: {count: two, overrides: {shard1: {}}}", "not a number of shards", "whole number"},
		{"shards: {names: blue}", "is not a list", `"- "`},
		{"shards: {names: [Blue]}", `"Blue" cannot be part of an object's name`, "lower-case"},
		{"shards: {names: [" + strings.Repeat("a", 29) + "]}", "cannot be part", "1 to 28"},
		{"shards: {names: [a, a]}", `"a" is listed twice`, "keep one"},
		{"shards: {count: 1, keyLabel: a b}", "is not a label name", "alphanumeric"},
		{"shards: {count: 1, auto: {min: 1}}", "has no effect", "count: auto"},
		{"shards: {count: auto, auto: {min: 0}}", "min is 0", "between 1 and max"},
		{"shards: {count: auto, auto: {min: 3, max: 2}}", "min is 3 and max is 2", "between 1 and max"},
		{"shards: {count: auto, auto: {min: few}}", "not a whole number", "digits"},
		{"shards: {count: auto, auto: {releasesPerShard: 0}}", "is below 1", "such as 100"},
		{"shards: {names: [green], overrides: {gren: {}}}", "is not one of the shards", `did you mean "green"?`},
	} {
		f.check(t, fixture.PolicyText("concurrent: 1", f.line))
	}
}

func TestFaultsInSettingsWhereverTheyStand(t *testing.T) {
	for _, f := range []fault{
		{"concurent: 5", `unknown field "concurent"`, `did you mean "concurrent"?`},
		{"Concurrent: 5", `unknown field "Concurrent"`, `did you mean "concurrent"?`},
		{"env: {allow: [A]}", `unknown field "allow"`, "use one of deny, set"},
		{"env: {deny: ['A,B']}", "is not a name or a glob", "one to an item"},
		{`env: {deny: ["A\t"]}`, "is not a name or a glob", "one to an item"},
		{"env: {deny: ['A[']}", "is not a name or a glob", "wildcards"},
		{"env: {deny: [~]}", "is empty", "fill it in"},
		{"env: {set: {A=B: c}}", "is not a variable name", "must"},
		{"env: {set: {A: null}}", "env.set.A: has no value", `""`},
		{"probes: {startup: {budget: 300}}", `probes.startup.budget: "300" has no unit`, "write 300s or 5m"},
		{"probes: {startup: {budget: '95'}}", `"95" has no unit`, "write 95s"},
		{"probes: {startup: {budget: 1.5}}", `"1.5" has no unit`, "30s"},
		{"probes: {startup: {budget: 5 min, period: 1s}}", "is not a duration", "5m"},
		{"probes: {liveness: {period: 500ms}}", "is out of range", "whole seconds"},
		{"probes: {liveness: {budget: 5s, period: 6s}}", "is longer than the budget", "shorten"},
		{"terminationGracePeriod: 721h", "is out of range", "720h"},
		{"concurrent: 0", "is below 1", "number of workers"},
		{"concurrent: 2.9", "is not a whole number", "digits"},
		{"args: [--log-level debug]", "is not a flag", "--name=value"},
		{"args: [~]", "is empty", "fill it in"},
		{"args: [--watch-label-selector=a]", "is what makes a shard", "spec.shards"},
		{"args: [--concurrent=5]", "has a field of its own", "concurrent: N"},
		{"resources: {limits: {memroy: 1Gi}}", "is not a resource", `did you mean "memory"?`},
		{"resources: {limits: {memory: 1GB}}", `"1GB" is not valid`, "1Gi"},
		{"resources: {limits: {memory: 512m}}", "less than a megabyte", "Mi or Gi"},
		{"resources: {limits: {memory: 1e2000000000}}", "is out of range", "1Gi"},
		{"resources: {requests: {cpu: -1}}", "is negative", "100m"},
		{"scheduling: {nodeSelector: {pool: a b}}", "is not a label value", "alphanumeric"},
		{"scheduling: {spread: [a/b/c]}", "is not a node label", "alphanumeric"},
		{"scheduling: {tolerations: [{key: a, operator: exists}]}", "is not known", `did you mean "Exists"?`},
		{"scheduling: {tolerations: [{key: a, effect: Never}]}", "is not known", "use one of NoSchedule"},
		{"scheduling: {tolerations: [{operator: Exists, value: a}]}", "has a value beside", "remove one"},
		{"scheduling: {tolerations: [{value: a}]}", "has no key", "name the taint"},
		{"scheduling: {tolerations: [{key: pool=flux}]}", "is not the key of a taint", "alphanumeric"},
		{"scheduling: {tolerations: [{key: a, value: 'flux:NoSchedule'}]}", "is not the value of a taint", "alphanumeric"},
		{"scheduling: {tolerations: [{key: a, tolerationSeconds: 5}]}", "without effect: NoExecute", "add that effect"},
		{"podLabels: {a b: c}", "is not a label name", "alphanumeric"},
		{"podAnnotations: {a b: c}", "is not an annotation name", "alphanumeric"},
		{"containers: {mesh: emptyDir}", "is not known", "use one of keep, drop"},
		{"volumes: {data: emptydir}", "is not known", `did you mean "emptyDir"?`},
		{"patch: 'spec: {}'", "is not a map", "nested YAML"},
		{"waivers: [{rule: loopback-peer, reason: ' '}]", "has no reason", "write down why"},
	} {
		f.check(t, withSpec(f.line))
		f.check(t, withSpec("controllers:", "- name: helm-controller", "  "+f.line))
		f.check(t, withSpec("controllers:", "- name: helm-controller", "  overrides:", "    shard1:", "      "+f.line))
		f.check(t, fixture.PolicyText("shards:", "  count: 1", "  overrides:", "    shard0:", "      "+f.line))
	}
}

func TestFaultsInControllers(t *testing.T) {
	for _, f := range []fault{
		{"controllers: []", "is empty", "leave it out"},
		{"controllers: [helm-controller]", "is not a map", "name: value"},
		{"controllers: [{name: notification-controller}]", `"notification-controller" cannot be sharded`, strings.Join(flux.Names(), ", ")},
		{"controllers: [{name: helm-controler}]", "cannot be sharded", `did you mean "helm-controller"?`},
		{"controllers: [{name: helm-controller}, {name: helm-controller}]", "is listed twice", "merge"},
		{"controllers: [{name: helm-controller, overrides: {purple: {}}}]", "is not one of the shards", "use one of shard0, shard1"},
	} {
		f.check(t, withSpec(f.line))
	}
}

func TestFaultsInPlacement(t *testing.T) {
	for _, f := range []fault{
		{"placement: {namespaces: [a], objects: al}", "is not a choice of objects", `"all"`},
		{"placement: {namespaces: [a], evacuateAfter: off}", "is not a duration", "or never"},
		{"controllers: [{name: helm-controller, canaryPatch: {spec: {suspend: false}}}]", "sets spec.suspend", "leave the canary suspended"},
		{"controllers: [{name: helm-controller, canaryPatch: {metadata: {name: other}}}]", `unknown field "metadata.name"`, "metadata.labels"},
		{"placement: {}", "chooses no namespace", "tenant-*"},
		{"placement: {namespaces: tenant-*}", "is not a list", `"- "`},
		{"placement: {namespaces: ['a[']}", "is not a name or a glob", "wildcards"},
		{"placement: {namespaceSelector: 'a in ('}", "is not a label selector", "as for kubectl"},
		{"placement: {namespaceSelector: 'tier>1', objects: all}", "compares numbers", "admission: false"},
		{"placement: {namespaceSelector: !frozen }", "as a tag", "in quotes"},
		{"placement: {namespaces: [a], tenantLabel: a b}", "is not a label name", "alphanumeric"},
		{"placement: {namespaces: [a], intake: a b}", "is not a label value", "alphanumeric"},
		{"placement: {namespaces: [a], intake: shard2}", "is a shard's own key", "choose another"},
		{"placement: {namespaces: [a], pins: {a: purple}}", "is not one of the shards", "use one of shard0, shard1, shard2"},
		{"placement: {namespaces: [a], pins: {a: shard2}}", "may be scaled away", "raise spec.shards.auto.min"},
		{"placement: {namespaces: [a], rebalance: {threshold: -1}}", "is negative", "percentage"},
		{"placement: {namespaces: [a], rebalance: {budget: -1}}", "is negative", "0 turns"},
	} {
		f.check(t, fixture.PolicyText("shards: {count: auto, auto: {min: 2, max: 3}}", f.line))
	}
	f := fault{"placement: {namespaces: [a]}", "helm-controller is not sharded", "add it to spec.controllers"}
	f.check(t, withSpec("controllers: [{name: source-controller}]", f.line))
}

func TestAllProblemsComeAtOnceInTheOrderOfTheFile(t *testing.T) {
	wrong := []string{
		"args: [debug]",
		"concurent: 5",
		"controllers: [{name: notification-controller}]",
		"probes: {startup: {budget: 300}}",
		"shards: {names: [Blue]}",
	}
	text := fixture.PolicyText(wrong...)
	var want, got []int
	for _, line := range wrong {
		want = append(want, inputtest.LineOf(t, text, line))
	}
	_, err := read(text)
	for _, p := range inputtest.Problems(t, err) {
		got = append(got, p.Line)
	}
	assert.Equal(t, want, got)
}
