package flux

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kustomize/api/pkg/util"
)

// InstanceLabel names the FluxInstance on each object that flux-operator makes of it.
const InstanceLabel = "fluxcd.controlplane.io/name"

// Identify returns the name of the Flux controller that a container runs, or "".
func Identify(c *corev1.Container) string {
	publisher, image := path.Split(c.Image)
	repository, _, _ := util.SplitImageName(image)
	// Distributions publish the images as flux-NAME or fluxcd-NAME.
	name := strings.TrimPrefix(strings.TrimPrefix(repository, "fluxcd-"), "flux-")
	hasVariable := slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "RUNTIME_NAMESPACE" })
	switch plain := strings.TrimSuffix(name, "-fips"); {
	case name == repository && !hasVariable && slices.Contains(namesakes, path.Base(publisher)):
		return ""
	case isController(plain):
		return plain
	// Any other name counts only beside the variable that every Flux controller is given.
	case !hasVariable:
		return ""
	case isController(c.Name):
		return c.Name
	}
	// An exporter may be named after a controller too, and would take none of its flags.
	for _, controller := range append(Names(), NotificationController) {
		if strings.Contains(separators.Replace(image), controller) && slices.ContainsFunc(ArgsOf(c).Flags(), isFluxFlag) {
			return controller
		}
	}
	return ""
}

// separators are what mirrors put for a dash or a slash when they flatten an image's path.
var separators = strings.NewReplacer("_", "-", ".", "-")

// namesakes publish a helm-controller that is another program.
var namesakes = []string{"rancher", "k3s-io"}

func isFluxFlag(flag Flag) bool {
	return slices.Contains([]string{EventsFlag, SelectorFlag, allNamespacesFlag}, flag.Name)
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
	_, tag, digest := util.SplitImageName(path.Base(image))
	return cmp.Or(tag, digest, "latest")
}
