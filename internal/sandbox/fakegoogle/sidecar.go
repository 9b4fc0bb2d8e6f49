package fakegoogle

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc/codes"
)

func hasAbsolutePath(item *runpb.VersionToPath) bool { return path.IsAbs(item.GetPath()) }

func hasPort(c *runpb.Container) bool { return len(c.GetPorts()) > 0 }

// ingressOf returns the container that gets the requests.
func ingressOf(containers []*runpb.Container) *runpb.Container {
	return containers[max(slices.IndexFunc(containers, hasPort), 0)]
}

// validateSidecars checks how a template's containers and volumes fit together.
func validateSidecars(t *runpb.RevisionTemplate) error {
	all := t.GetContainers()
	if len(all) > 10 {
		return invalid("spec.template.spec.containers: at most 10 containers are allowed.")
	}
	if len(all) > 1 && len(slices.DeleteFunc(slices.Clone(all), hasPort)) != len(all)-1 {
		return invalid("Revision template should contain exactly one container with an exposed port.")
	}
	named := map[string]*runpb.Container{}
	for _, c := range all {
		if name := c.GetName(); name != "" && (named[name] != nil || !idPattern.MatchString(name)) {
			return invalid("spec.template.spec.containers: the name %q is repeated or invalid.", name)
		}
		named[c.GetName()] = c
	}
	for _, c := range all {
		for _, name := range c.GetDependsOn() {
			if named[name].GetStartupProbe() == nil {
				return invalid("Dependent container '%s' must have startup probe specified", name)
			}
		}
		err := cmp.Or(validateContainer(c, c == ingressOf(all)), validateMounts(t, c),
			validateProbe("startup_probe", c.GetStartupProbe(), 240))
		if err != nil {
			return err
		}
	}
	return validateVolumes(t.GetVolumes())
}

func validateVolumes(volumes []*runpb.Volume) error {
	seen := map[string]bool{}
	for _, v := range volumes {
		switch {
		case seen[v.GetName()] || !idPattern.MatchString(v.GetName()):
			return invalid("spec.template.spec.volumes: the name %q is repeated or invalid.", v.GetName())
		case v.GetVolumeType() == nil:
			return invalid("spec.template.spec.volumes: %q has no source.", v.GetName())
		case slices.ContainsFunc(v.GetSecret().GetItems(), hasAbsolutePath):
			return invalid("spec.template.spec.volumes: the path of an item of %q must be relative.", v.GetName())
		}
		seen[v.GetName()] = true
	}
	return nil
}

// fillSidecar is like fillContainer, but a sidecar has no default port and no default probe.
func fillSidecar(c *runpb.Container) {
	c.Resources = cmp.Or(c.GetResources(), &runpb.ResourceRequirements{CpuIdle: true})
	cpu, memory := limits(c)
	c.Resources.Limits = map[string]string{"cpu": cpu, "memory": memory}
	if p := c.GetStartupProbe(); p != nil {
		fillProbe(p, 0)
	}
}

// containerInputs holds everything that a container needs to start.
type containerInputs struct {
	image  *storedImage
	pinned string
	env    []string
	files  map[string]string
	// mounts maps each mount path to the name of an in-memory volume.
	mounts map[string]string
}

// resolveInputs imports a container's image, and reads its secrets as the given account.
func (s *Server) resolveInputs(
	c *runpb.Container, volumes []*runpb.Volume, account string,
) (in containerInputs, failed *failure) {
	if in.image, in.pinned = s.pull(c.GetImage()); in.image == nil {
		return in, &failure{
			code: codes.NotFound, reason: runpb.Condition_CONTAINER_MISSING, message: "Image '" + c.GetImage() + "' not found.",
		}
	}
	for i, v := range c.GetEnv() {
		value := v.GetValue()
		if ref := v.GetValueSource().GetSecretKeyRef(); ref != nil {
			if value, failed = s.readSecret(i, ref.GetSecret(), ref.GetVersion(), account); failed != nil {
				return in, failed
			}
		}
		in.env = append(in.env, v.GetName()+"="+value)
	}
	in.files, in.mounts = map[string]string{}, map[string]string{}
	for _, mount := range c.GetVolumeMounts() {
		i := slices.IndexFunc(volumes, func(v *runpb.Volume) bool { return v.GetName() == mount.GetName() })
		if volumes[i].GetEmptyDir() != nil {
			in.mounts[mount.GetMountPath()] = mount.GetName()
		}
		source := volumes[i].GetSecret()
		for _, item := range source.GetItems() {
			in.files[path.Join(mount.GetMountPath(), item.GetPath())], failed = s.readSecret(i,
				source.GetSecret(), item.GetVersion(), account)
			if failed != nil {
				return in, failed
			}
		}
	}
	return in, nil
}

func (s *Server) readSecret(index int, secret, version, account string) (string, *failure) {
	name := path.Base(secret)
	number := cmp.Or(version, "latest")
	version = fmt.Sprintf("%s/versions/%s", s.secretName(name), number)
	stored, ok := s.secrets[name]
	if !ok {
		return "", secretMissing(index, version)
	}
	if !s.canRead(name, account) {
		return "", secretDenied(index, version, account)
	}
	if stored.created == nil {
		return stored.value, nil
	}
	got, err := s.accessSecret(request{id: name, child: number})
	if err != nil {
		return "", secretMissing(index, version)
	}
	return string(got.GetPayload().GetData()), nil
}
