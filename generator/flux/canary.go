package flux

import (
	"encoding/json"
	"errors"
	"fmt"

	strictjson "sigs.k8s.io/json"
)

// CanaryPatch is what a policy adds to a controller's canaries.
type CanaryPatch struct {
	Metadata struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	// Spec differs by kind, and by what the cluster's admission asks for.
	Spec map[string]json.RawMessage `json:"spec,omitempty"`
}

// ParseCanaryPatch reads a patch, and refuses one that would wake the canary.
func ParseCanaryPatch(text json.RawMessage) (*CanaryPatch, error) {
	patch := &CanaryPatch{}
	unknown, err := strictjson.UnmarshalStrict(text, patch)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return nil, fmt.Errorf("does not fit a canary: %w", err)
	}
	if _, found := patch.Spec["suspend"]; found {
		return nil, errors.New("sets spec.suspend")
	}
	return patch, nil
}
