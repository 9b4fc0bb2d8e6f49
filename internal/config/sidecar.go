package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

// Cloud Run's limits on one instance.
const (
	maxSidecars = 9
	maxMilliCPU = 8000
	maxMemory   = 32 * gibibyte
)

// sidecarMilliCPU is a sidecar's default CPU. With this value, a service with two sidecars fits the
// default policy.
const sidecarMilliCPU = 500

func sidecarTable() table[containerSettings] {
	type T = containerSettings
	keys := containerKeys(checkSidecarEnvName, func(s *T) *T { return s })
	return table[T]{scope: scopeSidecar, check: checkSidecar, keys: keys}
}

type volumeSettings struct {
	size setting[int64]
}

func volumeTable() table[volumeSettings] {
	type T = volumeSettings
	return table[T]{scope: "a volume", keys: []key[T]{
		newKey("size", "The most that the volume may hold.", parsedText(parseMemory),
			func(s *T) *setting[int64] { return &s.size }),
	}}
}

func checkLabel(what, name string, reserved bool) error {
	switch {
	case !consistsOf(name, 63, "-") || name[0] < 'a' || strings.HasSuffix(name, "-"):
		return fmt.Errorf("%s name %s must be at most 63 lowercase letters, digits and inner hyphens, starting with a letter",
			what, quote(name))
	case reserved:
		return fmt.Errorf("%s name %s is one that Previewbot uses itself; choose another", what, quote(name))
	}
	return nil
}

func checkSidecarName(name string) error {
	return checkLabel("sidecar", name, name == spec.MainContainer)
}

func checkVolumeName(name string) error {
	return checkLabel("volume", name, name == spec.CloudSQLVolume || strings.HasPrefix(name, spec.SecretVolumePrefix))
}

func checkSidecar(d *decoder, at position, s *containerSettings) {
	switch {
	case !s.image.given && !s.build.given:
		d.add(at, "this sidecar has no image; add one, such as image: redis:8, or build it from source with build: FOLDER")
	case s.image.valid && s.build.valid:
		d.add(s.build.at, "a sidecar takes image or build, not both; remove one")
	}
	if s.isBuilt() {
		checkSidecarPair(&d.problemList, s) // File.MismatchedSidecars reports the others.
	}
	checkContainer(d, s)
	for _, probe := range []*setting[probeSettings]{&s.startup, &s.liveness} {
		p := &probe.value
		probeHasPort := p.http.value.port.given || p.tcp.value.port.given || p.grpc.value.port.given
		if probe.valid && !s.port.given && !probeHasPort {
			d.add(probe.at, "a sidecar's probe has no default port; give the sidecar or the probe a port")
		}
	}
}

// hasStartupProbe reports whether a sidecar has a startup probe. A sidecar with a port gets one by
// default.
func (s *containerSettings) hasStartupProbe() bool { return s.startup.given || s.port.given }

// checkInstance makes the checks that involve several of a service's containers and volumes.
func checkInstance(d *decoder, s *serviceSettings) {
	if s.sidecars.invalid() {
		return
	}
	sidecars := s.sidecars.value
	containers := []*containerSettings{&s.containerSettings}
	ports := []int32{s.port.or(spec.DefaultPort)}
	for i := range sidecars {
		sidecar := &sidecars[i].value
		if port := sidecar.port; port.valid && !s.port.invalid() && slices.Contains(ports, port.value) {
			d.add(port.at, "port %d is taken by another container of this service, and they share one network; choose another",
				port.value)
		}
		if waitsFor(sidecars, sidecar, sidecars[i].name, map[string]bool{}) {
			d.add(sidecar.dependsOn.at, "depends_on leads back to %s, so it could never start; remove one dependency",
				quote(sidecars[i].name))
		}
		containers = append(containers, sidecar)
		ports = append(ports, sidecar.port.value)
	}
	for _, name := range s.dependsOn.value {
		if other := find(sidecars, name); other != nil && s.waitsForMain(&other.value) {
			d.add(s.dependsOn.at, "depends_on names %s, which waits for %s, so neither could start; remove one dependency",
				quote(name), spec.MainContainer)
		}
	}
	for _, c := range containers {
		for _, name := range c.dependsOn.value {
			if name == spec.MainContainer && c != &s.containerSettings {
				continue
			}
			if other := find(sidecars, name); other == nil {
				d.add(c.dependsOn.at, "depends_on names %s, which is no sidecar of this service; %s",
					quote(name), suggestEntry(name, sidecars, "sidecars"))
			} else if !other.value.hasStartupProbe() {
				d.add(c.dependsOn.at,
					"depends_on names %s, but nothing tells when that has started; give it a port or a startup_probe", quote(name))
			}
		}
	}
	checkVolumes(d, s, containers)
}

// waitsFor reports whether the container from depends on the container called name, directly or through
// sidecars.
func waitsFor(sidecars []named[containerSettings], from *containerSettings, name string, seen map[string]bool) bool {
	return slices.ContainsFunc(from.dependsOn.value, func(next string) bool {
		other := find(sidecars, next)
		if next == name || other == nil || seen[next] {
			return next == name
		}
		seen[next] = true
		return waitsFor(sidecars, &other.value, name, seen)
	})
}

// waitsForMain reports whether a sidecar waits for the main container.
func (s *serviceSettings) waitsForMain(sidecar *containerSettings) bool {
	return waitsFor(s.sidecars.value, sidecar, spec.MainContainer, map[string]bool{})
}

func checkVolumes(d *decoder, s *serviceSettings, containers []*containerSettings) {
	if s.volumes.invalid() {
		return
	}
	mounted := map[string]bool{}
	// An invalid mount may have been meant for a volume, so no volume is then reported as unused.
	allMountsValid := true
	for _, c := range containers {
		allMountsValid = allMountsValid && !c.mounts.invalid()
		for _, mount := range c.mounts.value {
			mounted[mount.value] = true
			if find(s.volumes.value, mount.value) == nil {
				allMountsValid = false
				d.add(mount.key, "%s is no volume of this service; %s",
					quote(mount.value), suggestEntry(mount.value, s.volumes.value, "volumes"))
			}
		}
	}
	_, memory := s.size()
	for _, volume := range s.volumes.value {
		if allMountsValid && !mounted[volume.name] {
			d.add(volume.key, "no container mounts %s; add mounts: {/PATH: %s}, or remove it", quote(volume.name), volume.name)
		}
		if size := volume.value.size; size.value > memory && !s.memory.invalid() {
			d.add(size.at, "size is %s, but a volume lives in the containers' memory of %s; lower it or raise memory",
				formatMemory(size.value), formatMemory(memory))
		}
	}
}

func suggestEntry[V any](name string, entries []named[V], key string) string {
	if len(entries) == 0 {
		return "add it under " + key
	}
	return suggest(name, namesOf(entries))
}

// startsAfter returns the sidecars that must start before the main container. These are the ones in
// depends_on or, without that key, all sidecars that have a startup probe and do not wait for it.
func (s *serviceSettings) startsAfter() (names []string) {
	if s.dependsOn.given {
		return sortedSet(s.dependsOn.value)
	}
	for i := range s.sidecars.value {
		if sidecar := &s.sidecars.value[i]; sidecar.value.hasStartupProbe() && !s.waitsForMain(&sidecar.value) {
			names = append(names, sidecar.name)
		}
	}
	return names
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (r *renderer) addSidecars(s *serviceSettings, out *spec.Service) {
	for i := range s.sidecars.value {
		entry := &s.sidecars.value[i]
		out.Sidecars = append(out.Sidecars, r.sidecar(entry))
		if out.StartupProbe == nil && s.waitsForMain(&entry.value) {
			// Cloud Run refuses a dependency on a container that has no startup probe of its own.
			out.StartupProbe = spec.PortProbe(s.port.or(spec.DefaultPort))
		}
	}
}

func (r *renderer) sidecar(entry *named[containerSettings]) spec.Sidecar {
	s := &entry.value
	env := r.env(&s.processSettings)
	port := portOf(env, s.port.value)
	out := spec.Sidecar{
		Name:          entry.name,
		Image:         r.readyImage(s),
		Command:       r.words(s.command.value, port),
		Args:          r.words(s.args.value, port),
		Env:           env,
		Files:         r.files(s.files.value),
		MilliCPU:      s.cpu.or(sidecarMilliCPU),
		MemoryBytes:   s.memory.or(defaultMemory),
		StartupProbe:  r.probe(&s.startup),
		LivenessProbe: r.probe(&s.liveness),
		Mounts:        mountsOf(s.mounts.value),
		DependsOn:     sortedSet(s.dependsOn.value),
	}
	if out.StartupProbe == nil && s.port.given {
		out.StartupProbe = spec.PortProbe(s.port.value)
	}
	for _, probe := range []*spec.Probe{out.StartupProbe, out.LivenessProbe} {
		if probe != nil {
			probe.Port = cmp.Or(probe.Port, s.port.value)
		}
	}
	return out
}
