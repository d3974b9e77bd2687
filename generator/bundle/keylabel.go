package bundle

import "slices"

// KeyedBy returns the bundle with parents told from shards by a policy's key
// label. A bundle is read with Flux's usual one.
func (b *Bundle) KeyedBy(keyLabel string) *Bundle {
	keyed := *b
	keyed.Deployments = nil
	keyed.Shards = nil
	for _, d := range slices.Concat(b.Deployments, b.Shards) {
		if isParent(d.Deployment, keyLabel) {
			keyed.Deployments = append(keyed.Deployments, d)
		} else {
			keyed.Shards = append(keyed.Shards, d)
		}
	}
	return &keyed
}
