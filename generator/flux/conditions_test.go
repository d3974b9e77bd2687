package flux_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// read takes the spec and the status of an object in its second generation, as YAML.
func read(t *testing.T, kind flux.Kind, fields string) *flux.Object {
	t.Helper()
	var w flux.Wire
	require.NoError(t, yaml.Unmarshal([]byte(fields), &w))
	w.Metadata.Generation = 2
	return w.Object(kind, nil)
}

// The conditions are those that helm-controller v1.5.0 and kustomize-controller v1.9 write.
func TestWhatIsAtStakeInAnObject(t *testing.T) {
	const (
		ready     = "{type: Ready, status: 'True'}"
		unknown   = "{type: Ready, status: Unknown}"
		failed    = "{type: Ready, status: 'False', reason: Failed}"
		preparing = "{type: Reconciling, status: 'True', reason: Progressing, message: Fulfilling prerequisites}"
		backsOff  = "{type: Reconciling, status: 'True', reason: ProgressingWithRetry}"
		released  = "{type: Released, status: 'True'}"
		drifted   = "{type: Ready, status: Unknown, message: correcting cluster drift}"
		deleted   = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}\n"
	)
	running := func(action string) string {
		return fmt.Sprintf(`{type: Reconciling, status: 'True', reason: Progressing, message: "Running '%s' action with timeout of 5m0s"}`, action)
	}
	status := func(fields string, conditions ...string) string {
		return fmt.Sprintf("status: {%s conditions: [%s]}", fields, strings.Join(conditions, ", "))
	}
	const observed, failedOnce, failedTwice, failedThrice = "observedGeneration: 2,", "failures: 1,", "failures: 2,", "failures: 3,"
	retries := func(n int) string { return fmt.Sprintf("spec: {upgrade: {remediation: {retries: %d}}}\n", n) }
	for name, tt := range map[string]struct {
		kind     flux.Kind
		fields   string
		inFlight bool
		stake    flux.Stake
	}{
		"an idle release":                     {flux.HelmRelease, status(observed, ready), false, flux.Nothing},
		"its look at itself":                  {flux.HelmRelease, status(observed, ready, preparing), true, flux.Reconcile},
		"an install":                          {flux.HelmRelease, status("", unknown, running("install")), true, flux.HelmAction},
		"an install that gave an error":       {flux.HelmRelease, status("", failed, running("install")), false, flux.Nothing},
		"a test":                              {flux.HelmRelease, status(observed, ready, running("test")), true, flux.HelmAction},
		"the uninstall of a renamed release":  {flux.HelmRelease, status("observedGeneration: 1,", ready, preparing), true, flux.HelmAction},
		"the first rollback":                  {flux.HelmRelease, status(failedOnce, failed, running("rollback")), true, flux.HelmAction},
		"the second rollback":                 {flux.HelmRelease, status(failedTwice, failed, running("rollback")), true, flux.HelmAction},
		"a rollback that keeps failing":       {flux.HelmRelease, status(failedThrice, failed, running("rollback")), true, flux.Reconcile},
		"a second attempt":                    {flux.HelmRelease, retries(1) + status(failedOnce, unknown, running("upgrade")), true, flux.HelmAction},
		"the moment before it":                {flux.HelmRelease, status(failedOnce, "{type: Ready, status: 'False', reason: UpgradeFailed}", preparing), false, flux.Reconcile},
		"the last of four attempts":           {flux.HelmRelease, retries(3) + status(failedThrice, unknown, running("upgrade")), true, flux.HelmAction},
		"the third of endless attempts":       {flux.HelmRelease, retries(-1) + status(failedTwice, unknown, running("upgrade")), true, flux.HelmAction},
		"the fourth of endless attempts":      {flux.HelmRelease, retries(-1) + status(failedThrice, unknown, running("upgrade")), true, flux.Reconcile},
		"an upgrade after one that succeeded": {flux.HelmRelease, status(failedThrice, unknown, released, running("upgrade")), true, flux.HelmAction},
		"the wait for a retry":                {flux.HelmRelease, status(failedOnce, unknown, backsOff), false, flux.Nothing},
		"a correction of drift":               {flux.HelmRelease, status(observed, drifted, running("correct cluster drift")), true, flux.Nothing},
		"an uninstall":                        {flux.HelmRelease, deleted + status(observed, failed), false, flux.HelmAction},
		"an uninstall that has failed":        {flux.HelmRelease, deleted + status(observed, "{type: Ready, status: 'False', reason: UninstallFailed}"), false, flux.Nothing},
		"a Kustomization that applies":        {flux.Kustomization, status("", unknown, preparing), true, flux.Reconcile},
		"one that waits on its health checks": {flux.Kustomization, status("", unknown, preparing, "{type: Healthy, status: Unknown}"), true, flux.Nothing},
		"a source that is being fetched":      {flux.GitRepository, status("", unknown, preparing), true, flux.Reconcile},
	} {
		o := read(t, tt.kind, tt.fields)
		assert.Equal(t, tt.inFlight, o.InFlight, name)
		assert.Equal(t, tt.stake, o.Stake, name)
	}
}

func TestATimeoutIsTheLongestThatAnyActionHas(t *testing.T) {
	for spec, want := range map[string]time.Duration{
		"{}":                                     5 * time.Minute,
		"{test: {timeout: 10s}}":                 5 * time.Minute,
		"{timeout: 1m, test: {timeout: 10s}}":    time.Minute,
		"{timeout: 1m, install: {timeout: 30m}}": 30 * time.Minute,
	} {
		assert.Equal(t, want, read(t, flux.HelmRelease, "spec: "+spec).Timeout, spec)
	}
}

// The messages are those of helm-controller v1.5.0.
func TestOnlyAFetchThatCouldNotConnectIsUnfetched(t *testing.T) {
	for message, want := range map[string]bool{
		"Could not load chart: GET http://source-controller/a.tgz giving up after 10 attempt(s): dial tcp: i/o timeout": true,
		"Source not ready: artifact not found. Retrying in 30s":                                                         false,
	} {
		status := fmt.Sprintf("status: {conditions: [{type: Ready, status: 'False', reason: ArtifactFailed, message: %q}]}", message)
		assert.Equal(t, want, read(t, flux.HelmRelease, status).Unfetched(), message)
	}
}

func TestWhichObjectsAreStillFetching(t *testing.T) {
	at := func(step string) string {
		return fmt.Sprintf("status: {conditions: [{type: Reconciling, status: 'True', reason: Progressing, message: %q}]}", step)
	}
	const remote = "spec: {kubeConfig: {secretRef: {name: other}}}\n"
	assert.True(t, read(t, flux.Kustomization, remote+at("Fetching manifests for revision main with a timeout of 1m30s")).Fetching)
	assert.False(t, read(t, flux.Kustomization, at("Building manifests for revision main")).Fetching)
	assert.True(t, read(t, flux.HelmRelease, at("Fulfilling prerequisites")).Fetching)
	assert.False(t, read(t, flux.HelmRelease, remote+at("Fulfilling prerequisites")).Fetching, "it may be dialling that cluster")
	assert.False(t, read(t, flux.HelmRelease, at("Running 'upgrade' action with timeout of 5m0s")).Fetching)
}
