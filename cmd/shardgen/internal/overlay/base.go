package overlay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/deploy"
)

// base returns deploy/, fitted to the parents and the policy.
func (o *Overlay) base() (map[string][]byte, error) {
	files := map[string][]byte{}
	err := fs.WalkDir(deploy.Base, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := deploy.Base.ReadFile(name)
		if err == nil {
			files[path.Join(BaseDir, name)], err = o.fit(name, text)
		}
		return err
	})
	follow := path.Join(BaseDir, followDir, KustomizationFile)
	files[follow] = nil // an earlier overlay may have one
	if err == nil && o.Follows != nil {
		files[follow], err = o.Follows.file()
	}
	return files, err
}

func (o *Overlay) fit(name string, text []byte) ([]byte, error) {
	switch name {
	case "cronjob.yaml":
		return yamledit.Apply(text, o.inherited...)
	case "components/health/health.yaml":
		return yamledit.Apply(text,
			yamledit.Set(o.Namespace, "spec", "healthChecks", "[kind=CronJob]", "namespace"),
			yamledit.Set(o.Namespace, "spec", "healthChecks", "[kind=Kustomization]", "namespace"))
	case KustomizationFile:
		if o.Follows != nil {
			return yamledit.Apply(text, yamledit.Remove(bundleMap, "configMapGenerator"), yamledit.Append(followDir, "resources"))
		}
	case "rbac.yaml":
		text = o.grantSecrets(text)
		fallthrough
	case "components/admission/rbac.yaml":
		// The anchor, the state and the admission policy are named after the policy, and rights are limited to those names.
		return bytes.ReplaceAll(text, []byte("shardgen-default"), []byte("shardgen-"+o.policyName)), nil
	}
	return text, nil
}

// grantSecrets adds a first rule to the Role, which comes before the ClusterRole.
func (o *Overlay) grantSecrets(rbac []byte) []byte {
	if len(o.Secrets) == 0 {
		return rbac
	}
	const rule = `rules:
  # The postBuild variables of Flux's own Kustomization.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: %s
    verbs: [get]
`
	names, _ := json.Marshal(o.Secrets) // strings always encode
	return bytes.Replace(rbac, []byte("rules:\n"), fmt.Appendf(nil, rule, names), 1)
}
