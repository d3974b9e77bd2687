package flux

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Identify returns the name of the Flux controller that a container runs, or "".
func Identify(c *corev1.Container) string {
	repository, _, _ := splitImage(c.Image)
	// Distributions publish the images as flux-NAME or fluxcd-NAME.
	name := strings.TrimPrefix(strings.TrimPrefix(path.Base(repository), "fluxcd-"), "flux-")
	if isController(name) {
		return name
	}
	// A mirror may rename the image. The container's name is then good enough,
	// but only beside the variable that every Flux controller is given.
	if isController(c.Name) && slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "RUNTIME_NAMESPACE" }) {
		return c.Name
	}
	return ""
}

func isController(name string) bool {
	_, shardable := Lookup(name)
	return shardable || name == NotificationController
}

// Container returns the container of a pod that runs the named controller, or nil.
func Container(pod *corev1.PodSpec, controller string) *corev1.Container {
	for i := range pod.Containers {
		if Identify(&pod.Containers[i]) == controller {
			return &pod.Containers[i]
		}
	}
	return nil
}

// Version returns an image's tag or, without one, its digest. The registry is
// left out, since admission often points it at a mirror.
func Version(image string) string {
	_, tag, digest := splitImage(image)
	return cmp.Or(tag, digest, "latest")
}

func splitImage(image string) (repository, tag, digest string) {
	repository, digest, _ = strings.Cut(image, "@")
	if i := strings.LastIndex(repository, ":"); i > strings.LastIndex(repository, "/") {
		repository, tag = repository[:i], repository[i+1:]
	}
	return repository, tag, digest
}
