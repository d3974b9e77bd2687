package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

var (
	// parentOnlyVars point at the parent's sibling containers, and at an API
	// endpoint on its node. The kubelet supplies the right endpoint.
	parentOnlyVars = []string{"SOURCE_*_LOCALHOST", "KUBERNETES_SERVICE_*"}
	proxyVars      = []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"}
)

// defaultDenylist is the one for any parent. A controller that fetches from
// outside has no other way out, and so always keeps the proxy.
func defaultDenylist(controller string) []string {
	if flux.Get(controller).Outside {
		return slices.Clone(parentOnlyVars)
	}
	return slices.Concat(proxyVars, parentOnlyVars)
}

// DenyIsWritten reports whether the denylist is the policy's own, and not the default.
func (r Resolved) DenyIsWritten() bool {
	return slices.ContainsFunc(r.layers, func(l layer) bool { return l.Env.Deny != nil })
}

// WithProxy takes the proxy off the default denylist, for a parent that is
// known to work through it. A list that the policy writes stays as it is.
func (r Resolved) WithProxy() Resolved {
	if !r.DenyIsWritten() {
		r.Env.Deny = slices.Clone(parentOnlyVars)
	}
	return r
}

// DeniedBy returns the entry of the denylist that matches a variable's name, or "".
func (e Env) DeniedBy(name string) string {
	for _, glob := range e.Deny {
		if matched, _ := path.Match(strings.ToUpper(glob), strings.ToUpper(name)); matched {
			return glob
		}
	}
	return ""
}
