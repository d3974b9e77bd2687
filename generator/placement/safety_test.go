package placement

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
)

func TestWhenAnObjectMayMove(t *testing.T) {
	const label = "key"
	watch := func(selector string) flux.Watch {
		parsed, err := labels.Parse(selector)
		require.NoError(t, err)
		return flux.Watch{Selector: parsed}
	}
	type scene struct {
		situation
		repository, chart *item
	}
	busy := func(it *item) { it.Stake = flux.Reconcile }
	for name, tt := range map[string]struct {
		edit     func(*scene)
		chart    bool
		obstacle string
		passes   bool
	}{
		"an idle repository":                          {edit: func(*scene) {}},
		"one that is in flight":                       {edit: func(s *scene) { busy(s.repository) }, obstacle: "it is in flight", passes: true},
		"one whose chart is":                          {edit: func(s *scene) { busy(s.chart) }, obstacle: "HelmChart/apps/web has to move with it", passes: true},
		"one that no process has in hand":             {edit: func(s *scene) { busy(s.repository); s.processes = nil }},
		"one that a hung process had":                 {edit: func(s *scene) { busy(s.repository); s.processes[0].since = time.Now() }},
		"one whose label Git puts back":               {edit: func(s *scene) { s.repository.applier = "kustomize-controller"; s.protected = false }, obstacle: "would put it back"},
		"the same, under admission":                   {edit: func(s *scene) { s.repository.applier = "kustomize-controller" }},
		"to a shard, while admission is not in force": {edit: func(s *scene) { s.protected = false }, obstacle: "admission is not in force"},
		"to a shard that is not fit":                  {edit: func(s *scene) { s.to = nil }, obstacle: "no shard is ready"},
		"to one that would not watch it":              {edit: func(s *scene) { s.to.Watch = watch("key=b,tier") }, obstacle: "would not match it"},
		"to a key that another pod serves":            {edit: func(s *scene) { s.processes[0].Watch = watch("") }, obstacle: "a pod of a would work on it too"},
		"at the end of the run's time":                {edit: func(s *scene) { s.outOfTime = true }, obstacle: "out of time"},
		"a chart, before its repository":              {edit: func(*scene) {}, chart: true, obstacle: "it must share the key of HelmRepository/apps/charts"},
		"a chart, after it, come what may":            {edit: func(s *scene) { s.repository.key = "b"; s.to = nil; s.outOfTime = true }, chart: true},
	} {
		g := &group{}
		add := func(kind flux.Kind, name string) *item {
			o := &flux.Object{Ref: flux.Ref{Kind: kind.Kind, Namespace: "apps", Name: name}, Labels: map[string]string{label: "a"}}
			g.items = append(g.items, &item{Object: o, kind: kind, key: "a", from: "a", group: g, moveState: moveState{to: "b"}})
			return g.items[len(g.items)-1]
		}
		to := &health.Controller{Watch: watch("key=b"), Deployment: health.NewDeployment(&appsv1.Deployment{})}
		s := scene{situation{label: label, to: to, protected: true, processes: []process{{Watch: watch("key=a"), deployment: "a"}}}, add(flux.HelmRepository, "charts"), add(flux.HelmChart, "web")}
		tt.edit(&s)
		moving := s.repository
		if tt.chart {
			moving = s.chart
		}
		obstacle, passes := s.obstacle(moving)
		assert.Contains(t, obstacle, tt.obstacle, name)
		assert.Equal(t, tt.obstacle == "", obstacle == "", name)
		assert.Equal(t, tt.passes, passes, name)
	}
}
