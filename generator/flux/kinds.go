package flux

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is a kind of object that can carry a shard key.
type Kind struct {
	schema.GroupKind
	// Resource is its plural, which names its CRD.
	Resource string
	Role     Role
	// Heartbeat: even an idle reconcile writes the status.
	Heartbeat bool
	// Stores is true if its controller keeps an artifact or tags for it, which do not move with it.
	Stores bool
}

// Role says what an object needs of the keys of other objects.
type Role int

// The roles.
const (
	// Consumer reads its sources whatever their key.
	Consumer Role = iota
	// Repository fetches from outside the cluster.
	Repository
	// Follower works only on the key of its repository.
	Follower
)

const (
	sourceGroup = "source.toolkit.fluxcd.io"
	imageGroup  = "image.toolkit.fluxcd.io"
)

// The kinds.
var (
	HelmRelease           = kind("helm.toolkit.fluxcd.io", "HelmRelease", "helmreleases", Consumer).beating()
	Kustomization         = kind("kustomize.toolkit.fluxcd.io", "Kustomization", "kustomizations", Consumer).beating()
	GitRepository         = kind(sourceGroup, "GitRepository", "gitrepositories", Repository).storing()
	OCIRepository         = kind(sourceGroup, "OCIRepository", "ocirepositories", Repository).storing()
	Bucket                = kind(sourceGroup, "Bucket", "buckets", Repository).storing()
	HelmRepository        = kind(sourceGroup, "HelmRepository", "helmrepositories", Repository).storing()
	HelmChart             = kind(sourceGroup, "HelmChart", "helmcharts", Follower).storing()
	ImageRepository       = kind(imageGroup, "ImageRepository", "imagerepositories", Repository).storing()
	ImagePolicy           = kind(imageGroup, "ImagePolicy", "imagepolicies", Follower)
	ImageUpdateAutomation = kind(imageGroup, "ImageUpdateAutomation", "imageupdateautomations", Consumer)
	ArtifactGenerator     = kind("source.extensions.fluxcd.io", "ArtifactGenerator", "artifactgenerators", Consumer).storing()
	// ExternalArtifact has no controller and no key. It is what an ArtifactGenerator makes.
	ExternalArtifact = kind(sourceGroup, "ExternalArtifact", "externalartifacts", Repository)
)

func kind(group, name, resource string, role Role) Kind {
	return Kind{GroupKind: schema.GroupKind{Group: group, Kind: name}, Resource: resource, Role: role}
}

func (k Kind) beating() Kind {
	k.Heartbeat = true
	return k
}

func (k Kind) storing() Kind {
	k.Stores = true
	return k
}

// IsSource reports whether objects of the kind store an artifact on their controller.
func (k Kind) IsSource() bool { return k.Group == sourceGroup }

// Controller returns the name of the controller that serves the kind, if one does.
func (k Kind) Controller() string {
	for _, c := range Controllers {
		if slices.Contains(c.Kinds, k) {
			return c.Name
		}
	}
	return ""
}

// KindNamed returns the kind of that name, if a shard can serve it.
func KindNamed(name string) (Kind, bool) {
	for _, c := range Controllers {
		if i := slices.IndexFunc(c.Kinds, func(k Kind) bool { return k.Kind == name }); i >= 0 {
			return c.Kinds[i], true
		}
	}
	return Kind{}, false
}
