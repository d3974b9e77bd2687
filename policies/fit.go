package policies

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// memoryGrowth is how many times its parent's memory limit a shard may be given.
const memoryGrowth = 4

var (
	controllerLines = regexp.MustCompile(`(?m)(^    - name: .*\n)+`)
	maxMemoryLine   = regexp.MustCompile(`maxMemory: .*`)
)

// DefaultFor returns [Default], fitted to the pods of one Flux. It shards kustomize- and helm-controller, and
// any others that are named, as far as those pods run them. Its maxMemory follows the largest of their limits.
func DefaultFor(parents []*corev1.PodSpec, others ...string) string {
	wanted := slices.Concat([]string{flux.KustomizeController, flux.HelmController}, others)
	var names []string
	var limit int64
	for _, name := range wanted {
		for _, pod := range parents {
			if container := flux.Container(pod, name); container != nil {
				limit = max(limit, container.Resources.Limits.Memory().Value())
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
	}
	text := Default
	if len(names) > 0 {
		text = controllerLines.ReplaceAllLiteralString(text, "    - name: "+strings.Join(names, "\n    - name: ")+"\n")
	}
	if limit > 0 {
		text = maxMemoryLine.ReplaceAllLiteralString(text, "maxMemory: "+resource.NewQuantity(memoryGrowth*limit, resource.BinarySI).String())
	}
	return text
}
