package shard

import (
	"reflect"
	"strings"
)

// fate is what becomes of a field of the parent's pod.
type fate struct {
	action fateAction
	reason string
}

type fateAction int

const (
	unclassified fateAction = iota
	keepField
	dropField
	// rewriteField marks a field that a step of its own decides on.
	rewriteField
	refuseField
)

var (
	keep    = fate{action: keepField}
	rewrite = fate{action: rewriteField}
)

func drop(reason string) fate   { return fate{dropField, reason} }
func refuse(reason string) fate { return fate{refuseField, reason} }

// fates classifies every field of PodSpec and Container, by its JSON name.
// A test fails when k8s.io/api gains one that is not here.
var fates = map[string]map[string]fate{
	"PodSpec": {
		"activeDeadlineSeconds":         refuse("a Deployment's pod cannot have a deadline"),
		"affinity":                      rewrite,
		"automountServiceAccountToken":  keep,
		"containers":                    rewrite,
		"dnsConfig":                     keep,
		"dnsPolicy":                     rewrite,
		"enableServiceLinks":            keep,
		"ephemeralContainers":           refuse("a pod template cannot have ephemeral containers"),
		"evictionResponders":            refuse("the responders answer for the parent, and may never let a shard be evicted"),
		"hostAliases":                   keep,
		"hostIPC":                       drop("a shard shares nothing with its node"),
		"hostNetwork":                   drop("a shard runs on the pod network, so that many fit on one node"),
		"hostPID":                       drop("a shard shares nothing with its node"),
		"hostUsers":                     keep,
		"hostname":                      drop("it is the parent's name"),
		"hostnameOverride":              drop("it is the parent's name"),
		"imagePullSecrets":              keep,
		"initContainers":                rewrite,
		"nodeName":                      drop("it is the parent's node; a shard is scheduled"),
		"nodeSelector":                  rewrite,
		"os":                            keep,
		"overhead":                      drop("admission works it out from the runtime class"),
		"preemptionPolicy":              keep,
		"priority":                      drop("admission works it out from the priority class"),
		"priorityClassName":             keep,
		"readinessGates":                drop("whatever opens them does so for the parent alone"),
		"resourceClaims":                refuse("a claimed device may not be shareable"),
		"resources":                     drop("it is sized for all of the parent's containers"),
		"restartPolicy":                 keep,
		"runtimeClassName":              keep,
		"schedulerName":                 keep,
		"schedulingGates":               refuse("nothing is known to lift the gates for a shard"),
		"schedulingGroup":               refuse("a shard is not a member of the parent's group"),
		"securityContext":               keep,
		"serviceAccount":                keep,
		"serviceAccountName":            keep,
		"setHostnameAsFQDN":             drop("it is the parent's name"),
		"shareProcessNamespace":         keep,
		"subdomain":                     drop("it is the parent's name"),
		"terminationGracePeriodSeconds": rewrite,
		"tolerations":                   rewrite,
		"topologySpreadConstraints":     rewrite,
		"volumes":                       rewrite,
	},
	"Container": {
		"args":                     rewrite,
		"command":                  rewrite,
		"env":                      rewrite,
		"envFrom":                  keep,
		"image":                    keep,
		"imagePullPolicy":          keep,
		"lifecycle":                keep,
		"livenessProbe":            rewrite,
		"name":                     keep,
		"ports":                    rewrite,
		"readinessProbe":           rewrite,
		"resizePolicy":             keep,
		"resources":                rewrite,
		"restartPolicy":            keep,
		"restartPolicyRules":       keep,
		"securityContext":          keep,
		"startupProbe":             rewrite,
		"stdin":                    drop("nobody attaches to a shard"),
		"stdinOnce":                drop("nobody attaches to a shard"),
		"terminationMessagePath":   keep,
		"terminationMessagePolicy": keep,
		"tty":                      drop("nobody attaches to a shard"),
		"volumeDevices":            refuse("a block device cannot be shared"),
		"volumeMounts":             rewrite,
		"workingDir":               keep,
	},
}

func (b *builder) classifyFields() {
	b.classify(podPath, reflect.ValueOf(b.pod()).Elem())
	for path, c := range b.containers() {
		b.classify(path, reflect.ValueOf(c).Elem())
	}
}

func (b *builder) classify(at string, value reflect.Value) {
	for field, content := range value.Fields() {
		if content.IsZero() {
			continue
		}
		name := jsonName(field)
		path := at + "." + name
		fate := fates[value.Type().Name()][name]
		switch fate.action {
		case keepField, rewriteField:
			continue
		case unclassified:
			fate.reason = "this shardgen has no rule for it"
			fallthrough
		case refuseField:
			b.refuse(ruleUnsupportedField, path, "cannot be inherited: "+fate.reason, "remove it from the parent")
		case dropField:
		}
		content.SetZero()
		b.dropped(path, fate.reason)
	}
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
