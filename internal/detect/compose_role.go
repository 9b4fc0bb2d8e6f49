package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

var (
	// composeTool matches the image or name of a tool for administration, mail, tunnels or tests.
	composeTool = regexp.MustCompile(`adminer|pgadmin|pgweb|phpmyadmin|mongo-?express|redis-?(?:insight|commander)|` +
		`mail(?:hog|pit|dev|catcher)|smtp4dev|inbucket|traefik|portainer|watchtower|ngrok|cloudflared|certbot|` +
		`acme-companion|nginxproxy/|jwilder/|dozzle|flower|kibana|jaeger|zipkin|selenium|playwright|cypress|` +
		`storybook|stripe-cli|backup|(?:^|/)mc$|exporter$`)
	composeWatcher = regexp.MustCompile(`^(?:js|css|assets?|tailwind|esbuild|webpack(?:er)?|sass|watch(?:er)?)$`)
	composeTask    = regexp.MustCompile(`(?i)migrat|prestart|\bseed|db:(?:prepare|setup|push)|db push|alembic upgrade`)
	composeServer  = regexp.MustCompile(`(?:&&|;).*\b(?:start|serve|server|runserver|\w+corn|puma|daphne|node|exec)\b`)
	composeWorker  = regexp.MustCompile(`(?i)worker|celery|sidekiq|\bqueue|scheduler|consumer|\bcron|\bbeat\b|\bjobs\b|` +
		`horizon`)
	composeProxy = regexp.MustCompile(`^(?:nginx|nginx-unprivileged|caddy|httpd|haproxy|envoy|openresty|varnish)$`)
)

// repositoryOf returns an image without its tag and digest.
func repositoryOf(image string) string {
	image, _, _ = strings.Cut(strings.ToLower(image), "@")
	dir, base := path.Split(image)
	base, _, _ = strings.Cut(base, ":")
	return dir + base
}

func (r *composeReader) assignRoles() {
	profiles := r.activeProfiles()
	for _, u := range r.units {
		u.role = roleWeb
		isActive := len(u.Profiles) == 0 || containsAny(u.Profiles, profiles...) || r.isAwaited(u, "")
		switch {
		case u.isTool():
			r.leaveOut(u, "it is a tool that the application does not need")
		case composeWatcher.MatchString(u.Name) && len(u.Ports) == 0:
			r.leaveOut(u, "it rebuilds assets during development")
		case isDevelopmentName(u.Name) && r.hasOtherBuild(u):
			r.leaveOut(u, "it is for development or tests")
		case !isActive:
			r.leaveOut(u, "it only runs with the profile "+strings.Join(u.Profiles, " or "))
		default:
			r.convertImage(u)
		}
	}
	for _, u := range r.withRole(roleWeb) {
		r.collectVariables(u)
		if u.store = storeOf(u); u.store != nil {
			u.role = roleStore
		} else {
			r.convertCommand(u)
		}
		r.convertMounts(u)
		r.readBaked(u)
	}
	for _, u := range r.withRole(roleWeb) {
		r.assignApplicationRole(u)
	}
}

func (u *composeUnit) isTool() bool {
	name := strings.ToLower(u.Name)
	return composeTool.FindString(name) == name || u.Build == nil && composeTool.MatchString(repositoryOf(u.Image))
}

func (r *composeReader) hasOtherBuild(u *composeUnit) bool {
	return slices.ContainsFunc(r.units, func(o *composeUnit) bool { return o.Build != nil && !isDevelopmentName(o.Name) })
}

// activeProfiles returns the profiles of the sample's COMPOSE_PROFILES and those named for production.
// If no application runs without a profile, every profile that is not for development counts too.
func (r *composeReader) activeProfiles() []string {
	active := strings.Split(r.loader.samples.values["COMPOSE_PROFILES"], ",")
	hasApplication := slices.ContainsFunc(r.units, func(u *composeUnit) bool {
		return (len(u.Profiles) == 0 || containsAny(u.Profiles, active...)) && storeOf(u) == nil && !u.isTool()
	})
	for _, u := range r.units {
		for _, profile := range u.Profiles {
			if isProductionName(profile) || !hasApplication && !isDevelopmentName(profile) {
				active = append(active, profile)
			}
		}
	}
	return active
}

// isAwaited reports whether a service that has no profile depends on u, or with a condition, whether
// any service depends on u with that condition.
func (r *composeReader) isAwaited(u *composeUnit, condition string) bool {
	return slices.ContainsFunc(r.units, func(other *composeUnit) bool {
		dependency, ok := other.DependsOn[u.Name]
		return ok && (condition == "" && len(other.Profiles) == 0 || condition != "" && dependency.Condition == condition)
	})
}

func (r *composeReader) assignApplicationRole(u *composeUnit) {
	line := strings.Join(slices.Concat(u.out.Command, u.out.Args), " ")
	declared := u.declaredPort()
	isOneOff := composeTask.MatchString(u.Name) || composeTask.MatchString(line) && !composeServer.MatchString(line)
	// A service that shares its image with another, and changes the command, does not use the image's port.
	isVariant := line != "" && slices.ContainsFunc(r.units, func(other *composeUnit) bool {
		return other != u && other.isApplication() && other.sameImage(u) && (other.declaredPort() != 0 ||
			len(other.out.Command)+len(other.out.Args) == 0)
	})
	switch {
	case r.isAwaited(u, types.ServiceConditionCompletedSuccessfully), isOneOff && declared == 0:
		u.role = roleTask
	case composeWorker.MatchString(u.Name) && (isVariant || declared == 0):
		u.role = roleWorker
	case declared == 0 && (isVariant || composeWorker.MatchString(line) && u.imagePort() == 0):
		u.role = roleWorker
	default:
		u.out.Port = cmp.Or(declared, u.imagePort())
	}
}

func (u *composeUnit) isProxy() bool {
	image := u.Image
	if u.image != nil {
		image = u.image.base
	}
	return composeProxy.MatchString(path.Base(repositoryOf(image)))
}

func (u *composeUnit) sameImage(other *composeUnit) bool {
	a, b := u.out.Build, other.out.Build
	if a == nil || b == nil {
		return a == b && u.out.Image == other.out.Image
	}
	return a.Context == b.Context && a.Dockerfile == b.Dockerfile && a.Target == b.Target
}
