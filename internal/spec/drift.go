package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Hash identifies a spec. The prefix is the version of the encoding. Every later release must give the
// same hash for the same spec.
func Hash(s Service) string {
	encoded, _ := json.Marshal(s) // Service holds nothing that JSON cannot encode.
	sum := sha256.Sum256(encoded)
	return "v1:" + hex.EncodeToString(sum[:16])
}

// Drift returns the first name that Drifts returns, or "" if there is none.
func Drift(want Service, live *Live) string {
	if names := Drifts(want, live); len(names) > 0 {
		return names[0]
	}
	return ""
}

// Drifts returns the names of the settings whose live value differs from want. It skips the settings
// that want leaves to the server. It compares nothing until the service has served, because until then
// Cloud Run omits some of the fields that it was sent.
func Drifts(want Service, live *Live) (names []string) {
	if live.ReadyRevision == "" {
		return nil
	}
	got := live.Spec
	for _, field := range []struct {
		name string
		same bool
	}{
		{"traffic or containers", !live.Altered},
		{"image", want.Image == got.Image},
		{"port", sameIfSet(want.Port, got.Port)},
		{"command", slices.Equal(want.Command, got.Command)},
		{"args", slices.Equal(want.Args, got.Args)},
		{"env", slices.Equal(want.Env, got.Env)},
		{"cpu", want.MilliCPU == got.MilliCPU},
		{"memory", want.MemoryBytes == got.MemoryBytes},
		{"cpu_idle", want.CPUIdle == got.CPUIdle},
		{"cpu_boost", want.CPUBoost == got.CPUBoost},
		{"concurrency", sameIfSet(want.Concurrency, got.Concurrency)},
		{"timeout", sameIfSet(want.Timeout, got.Timeout)},
		{"min_instances", want.MinInstances == got.MinInstances},
		{"max_instances", want.MaxInstances == got.MaxInstances},
		{"ingress", sameIfSet(want.Ingress, got.Ingress)},
		{"access", sameAccess(want.Access, live)},
		{"startup_probe", want.StartupProbe == nil || sameProbe(want.StartupProbe, got.StartupProbe)},
		{"liveness_probe", sameProbe(want.LivenessProbe, got.LivenessProbe)},
		{"service_account", sameIfSet(want.Account, got.Account)},
		{"vpc", sameVPC(want.VPC, got.VPC)},
		{"cloud_sql", slices.Equal(want.CloudSQL, got.CloudSQL)},
		{"secret_files", slices.Equal(want.Files, got.Files)},
		{"volumes", slices.EqualFunc(want.Volumes, got.Volumes, sameVolume)},
		{"mounts", slices.Equal(want.Mounts, got.Mounts)},
		{"sidecars", slices.EqualFunc(want.Sidecars, got.Sidecars, sameSidecar)},
		{"guard", reflect.DeepEqual(want.Guard, got.Guard)},
		{"depends_on", slices.Equal(want.DependsOn, got.DependsOn)},
		{"custom audiences", sameInAnyOrder(want.Audiences, got.Audiences)},
	} {
		if !field.same {
			names = append(names, field.name)
		}
	}
	return names
}

func sameInAnyOrder(want, got []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
}

// sameIfSet reports whether got equals want. A zero want accepts any value.
func sameIfSet[T comparable](want, got T) bool {
	var unset T
	return want == unset || want == got
}

// sameAccess compares access. A service with access: reviewers is read as private until it is opened.
func sameAccess(want Access, live *Live) bool {
	isUnopened := live.Spec.Access == AccessPrivate && !live.Stamp.Open
	return want == live.Spec.Access || want == AccessReviewers && isUnopened
}

func sameVolume(want, got Volume) bool {
	return want.Name == got.Name && sameIfSet(want.SizeBytes, got.SizeBytes)
}

// allTrue reports whether every comparison in a list succeeded.
func allTrue(comparisons ...bool) bool { return !slices.Contains(comparisons, false) }

func sameSidecar(want, got Sidecar) bool {
	return allTrue(
		want.Name == got.Name,
		want.Image == got.Image,
		slices.Equal(want.Command, got.Command),
		slices.Equal(want.Args, got.Args),
		slices.Equal(want.Env, got.Env),
		slices.Equal(want.Files, got.Files),
		want.MilliCPU == got.MilliCPU,
		want.MemoryBytes == got.MemoryBytes,
		want.StartupProbe == nil || sameProbe(want.StartupProbe, got.StartupProbe),
		sameProbe(want.LivenessProbe, got.LivenessProbe),
		slices.Equal(want.Mounts, got.Mounts),
		slices.Equal(want.DependsOn, got.DependsOn),
	)
}

func sameProbe(want, got *Probe) bool {
	if want == nil || got == nil {
		return want == got
	}
	return allTrue(
		want.Kind == got.Kind,
		sameIfSet(want.Port, got.Port),
		sameIfSet(want.Path, got.Path),
		slices.Equal(want.Headers, got.Headers),
		want.GRPCService == got.GRPCService,
		want.InitialDelay == got.InitialDelay,
		sameIfSet(want.Timeout, got.Timeout),
		sameIfSet(want.Period, got.Period),
		sameIfSet(want.FailureThreshold, got.FailureThreshold),
	)
}

func sameVPC(want, got *VPC) bool {
	if want == nil || got == nil {
		return want == got
	}
	return allTrue(
		want.Connector == got.Connector,
		sameIfSet(want.Network, got.Network),
		sameIfSet(want.Subnet, got.Subnet),
		sameIfSet(want.Egress, got.Egress),
	)
}

// Pin replaces the tag or digest of an image reference with a digest.
func Pin(image, digest string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		image = image[:colon]
	}
	return image + "@" + digest
}

// Fingerprint is a short hash of some text. Its values are stored, so it must
// stay the same in every release.
func Fingerprint(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
