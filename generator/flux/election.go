package flux

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// ElectionLease returns the name of the Lease by which a controller with a watch
// selector elects its leader, or "" if it elects none.
func ElectionLease(controller string, c *corev1.Container) string {
	args := ArgsOf(c)
	selector, _ := args.Get(SelectorFlag)
	if _, elects := args.Get("--enable-leader-election"); !elects || selector == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(selector))
	return fmt.Sprintf("%s-leader-election-%x", controller, sum[:4])
}
