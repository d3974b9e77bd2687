package reconcile

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/health"
)

func TestATimeoutIsAHangOnlyIfTheKubeletFindsFaultToo(t *testing.T) {
	timeout := context.DeadlineExceeded
	ready := health.Pod{Ready: true}
	restarted := health.Pod{Ready: true, Container: &corev1.ContainerStatus{RestartCount: 1}}
	for name, c := range map[string]struct {
		pod                   health.Pod
		earlier, latest, want error
	}{
		"a NetworkPolicy":          {ready, timeout, timeout, timeout},
		"it fails its probes":      {health.Pod{}, nil, timeout, errHung},
		"it was restarted for it":  {restarted, timeout, cluster.ErrNoQueue, errHung},
		"it has recovered since":   {ready, errHung, nil, errHung},
		"it is only just starting": {health.Pod{}, nil, cluster.ErrNoQueue, cluster.ErrNoQueue},
	} {
		assert.Equal(t, c.want, whyUnread(&health.Deployment{Deployment: &appsv1.Deployment{}, Pod: c.pod}, c.earlier, c.latest), name)
	}
}
