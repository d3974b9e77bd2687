package state

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	format = 1

	formatKey    = "format"
	inventoryKey = "inventory"
	stateKey     = "state"
	// The specs are compressed, so that the largest fleet fits a ConfigMap.
	specsKey     = "specs.json.gz"
	maxSpecsSize = 32 << 20
)

type specs struct {
	Good     *appsv1.Deployment `json:"good,omitempty"`
	Fallback *appsv1.Deployment `json:"fallback,omitempty"`
}

// Encode writes the state into a ConfigMap. Equal states give equal bytes.
func (s *State) Encode(into *corev1.ConfigMap) error {
	inventory := kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	for id, version := range s.Inventory {
		inventory.Entries = append(inventory.Entries, kustomizev1.ResourceRef{ID: id.String(), Version: version})
	}
	slices.SortFunc(inventory.Entries, func(a, b kustomizev1.ResourceRef) int { return cmp.Compare(a.ID, b.ID) })
	inventoryJSON, inventoryErr := json.Marshal(inventory)
	stateJSON, stateErr := json.Marshal(s)

	all := map[string]specs{}
	for name, shard := range s.Shards {
		all[name] = specs{shard.Good, shard.Fallback}
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	specsErr := errors.Join(json.NewEncoder(zipper).Encode(all), zipper.Close())

	into.Data = map[string]string{formatKey: strconv.Itoa(format), inventoryKey: string(inventoryJSON), stateKey: string(stateJSON)}
	into.BinaryData = map[string][]byte{specsKey: packed.Bytes()}
	return errors.Join(inventoryErr, stateErr, specsErr)
}

// Decode opens a stored state. Its errors say how to recover.
func Decode(from *corev1.ConfigMap) (*State, error) {
	subject := fmt.Sprintf("ConfigMap/%s/%s", from.Namespace, from.Name)
	remove := fmt.Sprintf(`"kubectl -n %s delete configmap %s" has it rebuilt from owner labels`, from.Namespace, from.Name)
	if stored, err := strconv.Atoi(from.Data[formatKey]); err == nil && stored > format {
		return nil, fmt.Errorf("%s has format %d, and this shardgen reads up to %d; run the newer shardgen that wrote it. To downgrade, %s", subject, stored, format, remove)
	}
	s, err := decode(from)
	if err != nil {
		return nil, fmt.Errorf("%s is corrupt, and was left as it is: %w; %s", subject, err, remove)
	}
	return s, nil
}

func decode(from *corev1.ConfigMap) (*State, error) {
	if from.Data[formatKey] != strconv.Itoa(format) {
		return nil, fmt.Errorf("its format is %q", from.Data[formatKey])
	}
	s := New()
	if err := json.Unmarshal([]byte(from.Data[stateKey]), s); err != nil {
		return nil, fmt.Errorf("%s: %w", stateKey, err)
	}
	if s.Shards == nil || s.Settled == nil || s.Rebalanced == nil {
		return nil, fmt.Errorf("%s: a field is null", stateKey)
	}
	if err := s.decodeInventory(from.Data[inventoryKey]); err != nil {
		return nil, fmt.Errorf("%s: %w", inventoryKey, err)
	}
	if err := s.decodeSpecs(from.BinaryData[specsKey]); err != nil {
		return nil, fmt.Errorf("%s: %w", specsKey, err)
	}
	return s, nil
}

func (s *State) decodeInventory(text string) error {
	var inventory kustomizev1.ResourceInventory
	if err := json.Unmarshal([]byte(text), &inventory); err != nil {
		return err
	}
	if inventory.Entries == nil {
		return errors.New("it has no entries field")
	}
	for _, entry := range inventory.Entries {
		id, err := object.ParseObjMetadata(entry.ID)
		if err != nil {
			return err
		}
		s.Inventory[id] = entry.Version
	}
	return nil
}

func (s *State) decodeSpecs(packed []byte) error {
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(unzipper, maxSpecsSize))
	if err != nil {
		return err
	}
	var all map[string]specs
	if err := json.Unmarshal(text, &all); err != nil {
		return err
	}
	for name, shard := range s.Shards {
		if shard == nil {
			return fmt.Errorf("%s has no record", name)
		}
		shard.Good, shard.Fallback = all[name].Good, all[name].Fallback
	}
	return nil
}
