package fakegoogle

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/api/cloudbuild/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxStepArgs is Cloud Build's limit on one step's arguments.
const maxStepArgs = 100

var (
	buildTag          = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	substitution      = regexp.MustCompile(`\$\{?[A-Z_]`)
	secretVersionName = regexp.MustCompile(`^projects/[^/]+/secrets/([^/]+)/versions/([^/]+)$`)
	machineType       = regexp.MustCompile(`^(|UNSPECIFIED|E2_MEDIUM|E2_STANDARD_2|(E2|N1)_HIGHCPU_(8|32))$`)
)

func (s *Server) validateBuild(b *cloudbuild.Build) error {
	account, named := strings.CutPrefix(b.ServiceAccount, "projects/"+s.project.ID+"/serviceAccounts/")
	_, exists := s.work.buildEnvs[account]
	hasSource := b.Source != nil && b.Source.StorageSource != nil
	switch logging := b.Options.Logging; {
	case s.lifetime.Err() != nil:
		return status.Error(codes.Unavailable, "The service is currently unavailable.")
	case len(b.Steps) == 0 || !hasSource || !named:
		return invalid("The sandbox takes builds that have steps, a storage source and an account of this project.")
	case !exists || s.noActAs[account]:
		return status.Errorf(codes.PermissionDenied,
			"Permission 'iam.serviceaccounts.actAs' denied on service account %s (or it may not exist).", account)
	case b.LogsBucket == "" && logging != "CLOUD_LOGGING_ONLY" && logging != "NONE":
		return invalid("if 'build.service_account' is specified, the build must either specify 'build.logs_bucket' " +
			"or use the CLOUD_LOGGING_ONLY or NONE logging options")
	case slices.ContainsFunc(b.Tags, func(tag string) bool { return !buildTag.MatchString(tag) }):
		return invalid("invalid build: invalid build tag in %q", b.Tags)
	case !machineType.MatchString(b.Options.MachineType):
		return invalid("Invalid value at 'build.options.machine_type': %q", b.Options.MachineType)
	}
	return nil
}

func validateSteps(b *cloudbuild.Build) error {
	for i, step := range b.Steps {
		if len(step.Args) > maxStepArgs {
			return invalid("invalid build: build step %d has too many args (max: %d)", i, maxStepArgs)
		}
		for _, text := range slices.Concat(step.Args, step.Env) {
			if substitution.MatchString(strings.ReplaceAll(text, "$$", "")) {
				return invalid("invalid value for 'build.substitutions': "+
					"a key in the template %q is not a valid built-in substitution", text)
			}
		}
	}
	return nil
}

// validateBuildSecrets checks that each secret has its own variable, and that the steps use exactly those variables.
func validateBuildSecrets(b *cloudbuild.Build) error {
	var used, defined []string
	for _, step := range b.Steps {
		used = append(used, step.SecretEnv...)
	}
	for _, secret := range b.AvailableSecrets.SecretManager {
		switch {
		case !secretVersionName.MatchString(secret.VersionName):
			return invalid("invalid build: %q is not the name of a secret version", secret.VersionName)
		case slices.Contains(defined, secret.Env):
			return invalid("invalid build: secretEnv %q is defined more than once", secret.Env)
		case !slices.Contains(used, secret.Env):
			return invalid("invalid build: secretEnv %q is defined without being used", secret.Env)
		}
		defined = append(defined, secret.Env)
	}
	for _, variable := range used {
		if !slices.Contains(defined, variable) {
			return invalid("invalid build: secretEnv %q is used without being defined", variable)
		}
	}
	return nil
}
