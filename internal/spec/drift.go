package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
)

// Hash identifies a spec. The prefix names the encoding, which must give the
// same hash for the same spec in every later release.
func Hash(s Service) string {
	encoded, _ := json.Marshal(s) // Service holds nothing that JSON cannot encode.
	sum := sha256.Sum256(encoded)
	return "v1:" + hex.EncodeToString(sum[:16])
}

// Drift names the first of Drifts, or returns "".
func Drift(want Service, live *Live) string {
	if names := Drifts(want, live); len(names) > 0 {
		return names[0]
	}
	return ""
}

// Drifts names the settings that want sets and live has otherwise. What want
// leaves to the server is never compared, and nothing is until the service has
// served: before that, Cloud Run omits fields that it was sent.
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
		{"port", kept(want.Port, got.Port)},
		{"command", slices.Equal(want.Command, got.Command)},
		{"args", slices.Equal(want.Args, got.Args)},
		{"env", slices.Equal(want.Env, got.Env)},
		{"cpu", want.MilliCPU == got.MilliCPU},
		{"memory", want.MemoryBytes == got.MemoryBytes},
		{"cpu_idle", want.CPUIdle == got.CPUIdle},
		{"cpu_boost", want.CPUBoost == got.CPUBoost},
		{"concurrency", kept(want.Concurrency, got.Concurrency)},
		{"timeout", kept(want.Timeout, got.Timeout)},
		{"min_instances", want.MinInstances == got.MinInstances},
		{"max_instances", want.MaxInstances == got.MaxInstances},
		{"ingress", kept(want.Ingress, got.Ingress)},
		{"access", sameAccess(want.Access, got.Access)},
		{"startup_probe", want.StartupProbe == nil || sameProbe(want.StartupProbe, got.StartupProbe)},
		{"liveness_probe", sameProbe(want.LivenessProbe, got.LivenessProbe)},
		{"service_account", kept(want.Account, got.Account)},
		{"vpc", sameVPC(want.VPC, got.VPC)},
		{"cloud_sql", slices.Equal(want.CloudSQL, got.CloudSQL)},
		{"secret_files", slices.Equal(want.Files, got.Files)},
		{"volumes", slices.EqualFunc(want.Volumes, got.Volumes, sameVolume)},
		{"mounts", slices.Equal(want.Mounts, got.Mounts)},
		{"sidecars", slices.EqualFunc(want.Sidecars, got.Sidecars, sameSidecar)},
		{"depends_on", slices.Equal(want.DependsOn, got.DependsOn)},
		{"custom audiences", slices.Equal(slices.Sorted(slices.Values(want.Audiences)), slices.Sorted(slices.Values(got.Audiences)))},
	} {
		if !field.same {
			names = append(names, field.name)
		}
	}
	return names
}

// kept reports whether got is what was asked for, if anything was.
func kept[T comparable](want, got T) bool {
	var unset T
	return want == unset || want == got
}

// sameAccess allows for Cloud Run knowing a reviewers service only as private.
func sameAccess(want, got Access) bool {
	return want == got || want == AccessReviewers && got == AccessPrivate
}

func sameVolume(want, got Volume) bool {
	return want.Name == got.Name && kept(want.SizeBytes, got.SizeBytes)
}

func sameSidecar(want, got Sidecar) bool {
	return want.Name == got.Name && want.Image == got.Image &&
		slices.Equal(want.Command, got.Command) && slices.Equal(want.Args, got.Args) &&
		slices.Equal(want.Env, got.Env) && slices.Equal(want.Files, got.Files) &&
		want.MilliCPU == got.MilliCPU && want.MemoryBytes == got.MemoryBytes &&
		(want.StartupProbe == nil || sameProbe(want.StartupProbe, got.StartupProbe)) &&
		sameProbe(want.LivenessProbe, got.LivenessProbe) &&
		slices.Equal(want.Mounts, got.Mounts) && slices.Equal(want.DependsOn, got.DependsOn)
}

func sameProbe(want, got *Probe) bool {
	if want == nil || got == nil {
		return want == got
	}
	return want.Kind == got.Kind && kept(want.Port, got.Port) && kept(want.Path, got.Path) &&
		slices.Equal(want.Headers, got.Headers) && want.GRPCService == got.GRPCService &&
		want.InitialDelay == got.InitialDelay && kept(want.Timeout, got.Timeout) &&
		kept(want.Period, got.Period) && kept(want.FailureThreshold, got.FailureThreshold)
}

func sameVPC(want, got *VPC) bool {
	if want == nil || got == nil {
		return want == got
	}
	return want.Connector == got.Connector && kept(want.Network, got.Network) &&
		kept(want.Subnet, got.Subnet) && kept(want.Egress, got.Egress)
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
