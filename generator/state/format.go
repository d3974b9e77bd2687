package state

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	format = 2

	formatKey    = "format"
	inventoryKey = "inventory"
	stateKey     = "state"
	// These are compressed, so that the largest fleet fits a ConfigMap.
	specsKey     = "specs.json.gz"
	tenantsKey   = "tenants.json.gz"
	workKey      = "work.json.gz"
	admissionKey = "admission.json.gz"

	maxUnpackedSize = 32 << 20
)

// Encode writes the state into a ConfigMap. Equal states give equal bytes.
func (s *State) Encode(into *corev1.ConfigMap) error {
	inventory := kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	for id, version := range s.Inventory {
		inventory.Entries = append(inventory.Entries, kustomizev1.ResourceRef{ID: id.String(), Version: version})
	}
	slices.SortFunc(inventory.Entries, func(a, b kustomizev1.ResourceRef) int { return cmp.Compare(a.ID, b.ID) })
	inventoryJSON, inventoryErr := json.Marshal(inventory)
	stateJSON, stateErr := json.Marshal(s)

	all := map[string]Specs{}
	for name, shard := range s.Shards {
		all[name] = shard.Specs
	}
	packedSpecs, specsErr := pack(all)

	into.Data = map[string]string{formatKey: strconv.Itoa(format), inventoryKey: string(inventoryJSON), stateKey: string(stateJSON)}
	into.BinaryData = map[string][]byte{specsKey: packedSpecs}
	var tenantsErr, workErr, admissionErr error
	if len(s.Tenants) > 0 {
		into.BinaryData[tenantsKey], tenantsErr = pack(s.Tenants)
	}
	if len(s.Work.Readings) > 0 {
		into.BinaryData[workKey], workErr = pack(s.Work)
	}
	if s.Admission != nil {
		into.BinaryData[admissionKey], admissionErr = pack(s.Admission)
	}
	return errors.Join(inventoryErr, stateErr, specsErr, tenantsErr, workErr, admissionErr)
}

func pack[T any](value T) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(zipper).Encode(value), zipper.Close())
	return packed.Bytes(), err
}

func unpack[T any](packed []byte) (value T, err error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return value, err
	}
	text, err := io.ReadAll(io.LimitReader(unzipper, maxUnpackedSize))
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, err
}

// Decode opens a stored state. Its errors say how to recover.
func Decode(from *corev1.ConfigMap) (*State, error) {
	subject := fmt.Sprintf("ConfigMap/%s/%s", from.Namespace, from.Name)
	remove := fmt.Sprintf(`"kubectl -n %s delete configmap %s" has it rebuilt from owner labels`, from.Namespace, from.Name)
	if stored, err := strconv.Atoi(from.Data[formatKey]); err == nil && stored > format {
		return nil, fmt.Errorf("%s has format %d, and this shardgen reads up to %d; run the newer shardgen that wrote it. To downgrade, %s",
			subject, stored, format, remove)
	}
	s, err := decode(from)
	if err != nil {
		return nil, fmt.Errorf("%s is corrupt, and was left as it is: %w; %s", subject, err, remove)
	}
	return s, nil
}

func decode(from *corev1.ConfigMap) (*State, error) {
	stored, _ := strconv.Atoi(from.Data[formatKey])
	if stored < 1 {
		return nil, fmt.Errorf("its format is %q", from.Data[formatKey])
	}
	s := Empty()
	if err := json.Unmarshal([]byte(from.Data[stateKey]), s); err != nil {
		return nil, fmt.Errorf("%s: %w", stateKey, err)
	}
	if s.Shards == nil || s.InSync == nil || s.Rebalanced == nil || slices.Contains(slices.Collect(maps.Values(s.Parents)), nil) {
		return nil, fmt.Errorf("%s: a field is null", stateKey)
	}
	if err := s.decodeInventory(from.Data[inventoryKey]); err != nil {
		return nil, fmt.Errorf("%s: %w", inventoryKey, err)
	}
	if err := s.decodeSpecs(from.BinaryData[specsKey]); err != nil {
		return nil, fmt.Errorf("%s: %w", specsKey, err)
	}
	var tenants map[string]string
	err := errors.Join(unpackOptional(from, tenantsKey, &tenants),
		unpackOptional(from, workKey, &s.Work), unpackOptional(from, admissionKey, &s.Admission))
	maps.Copy(s.Tenants, tenants)
	if err == nil && stored == 1 {
		err = s.migrateFormat1(from)
	}
	return s, err
}

// unpackOptional reads a key that a state need not have.
func unpackOptional[T any](from *corev1.ConfigMap, key string, into *T) (err error) {
	if packed, found := from.BinaryData[key]; found {
		if *into, err = unpack[T](packed); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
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
	all, err := unpack[map[string]Specs](packed)
	if err != nil {
		return err
	}
	for name, shard := range s.Shards {
		if shard == nil {
			return fmt.Errorf("%s has no record", name)
		}
		shard.Specs = all[name]
		if shard.Phase.InChange() && shard.Fallback == nil || shard.Phase.OnTrial() && shard.Candidate == nil {
			return fmt.Errorf("%s lacks the specs of its change", name)
		}
	}
	return nil
}
