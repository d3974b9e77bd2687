package bootstrap

import (
	"bytes"
	"cmp"
	"os"
	"path"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// chosenPolicy is the one that the overlay will hold.
type chosenPolicy struct {
	*policy.Policy
	text []byte
}

// choosePolicy takes the overlay's own, or the given file, or else the default.
func (s *site) choosePolicy(given string, b *bundle.Bundle) (*chosenPolicy, error) {
	name := path.Join(s.overlay, overlay.PolicyFile)
	if !s.hasOverlay() && given == "" {
		text := overlay.DefaultPolicy(b)
		p, err := policy.Read(s.onDisk(name), bytes.NewReader(text))
		return &chosenPolicy{p, text}, err
	}
	file := cmp.Or(given, s.onDisk(name))
	p, err := policy.Load(file)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if kept, err := os.ReadFile(s.onDisk(name)); err == nil && !bytes.Equal(yamledit.Unix(kept), yamledit.Unix(text)) {
		return nil, s.refuse(name, "differs from "+given+", and is never overwritten",
			"leave out --policy to keep it, or copy the other over it")
	}
	return &chosenPolicy{p, text}, nil
}
