package overlay

import (
	"fmt"

	"github.com/flux-shardgen/shardgen/generator/policy"
)

// An empty list of rules, unlike none, lets a patch that adds a rule to every ClusterRole build.
const anchorText = `# Written by shardgen. It grants nothing, and owns the shards, as the overlay does.
# Remove it only together with the parents' selector.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: %s
  labels:
    # "flux uninstall" deletes what has this label.
    app.kubernetes.io/part-of: flux
rules: []
`

// Anchor returns that ClusterRole. It belongs with the parent patch, so it is not among an overlay's files.
func Anchor(policyName string) []byte {
	return fmt.Appendf(nil, anchorText, policy.AnchorName(policyName))
}
