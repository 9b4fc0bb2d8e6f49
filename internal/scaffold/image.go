package scaffold

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// imageOrigin is where the image of a source's main container comes from.
type imageOrigin int

const (
	// pushedByCI is a repository to which the author can push an image for each commit.
	pushedByCI imageOrigin = iota
	// officialImage is one of Docker Hub's own images, such as nginx:1.27.
	officialImage
	// deployedFromSource is an image that Google built, as for `gcloud run deploy --source`.
	deployedFromSource
	// bareName is a name with no registry and no tag, which Skaffold and Cloud Deploy replace.
	bareName
	// placeholderImage is missing, or is no image's name.
	placeholderImage
)

// isBareName reports whether an image is only a name that a deploy tool would replace. The servers that
// people commonly pull by a bare name do not count.
func isBareName(image string) bool {
	servers := []string{"caddy", "haproxy", "httpd", "mariadb", "memcached", "mongo", "mysql", "nginx", "postgres",
		"rabbitmq", "redis", "traefik", "varnish", "wordpress"}
	return !strings.ContainsAny(image, "/:@") && !slices.Contains(servers, image)
}

func (s *service) imageOrigin() imageOrigin {
	repository := repositoryOf(s.main.image)
	onHub := strings.TrimPrefix(strings.TrimPrefix(repository, "docker.io/"), "library/")
	switch {
	case strings.Contains(repository, "$") || !validImage(scalar(repository+":${sha}")):
		return placeholderImage
	case strings.Contains(repository, "/cloud-run-source-deploy/"), repository == repositoryOf(s.builtImage):
		return deployedFromSource
	case isBareName(s.main.image):
		return bareName
	case strings.Contains(onHub, "/"):
		return pushedByCI
	case validImage(literal(s.main.image)):
		return officialImage
	}
	return placeholderImage
}

// readSourceBuild marks as read what Google records about a build from source. It leaves unread
// the settings that change the build's result, so those are still listed as not carried over.
func (s *service) readSourceBuild(annotations, buildConfig *field) {
	s.builtImage = cmp.Or(annotations.at(runPrefix+"build-image-uri").text(), buildConfig.at("imageUri").text())
	annotations.skip(runPrefix+"build-id", runPrefix+"build-name", runPrefix+"build-source-location",
		runPrefix+"build-service-account", runPrefix+"build-enable-automatic-updates")
	buildConfig.skip("name", "sourceLocation", "serviceAccount", "enableAutomaticUpdates")
}

// isBuilt reports whether the draft builds the image of a converted service.
func (s *service) isBuilt() bool {
	origin := s.imageOrigin()
	return s.converted && origin != pushedByCI && origin != officialImage
}

// chooseContexts gives a folder to each built service, if the source has different images to build. The
// source does not say where their code is, so the folder is a guess: the name of the first service with
// that image. Call it after rename.
func chooseContexts(services []*service) {
	built := slices.DeleteFunc(slices.Clone(services), func(s *service) bool { return !s.isBuilt() })
	folders := map[string]string{}
	for _, s := range built {
		if _, seen := folders[s.imageIdentity()]; !seen {
			folders[s.imageIdentity()] = s.name
		}
	}
	if len(folders) < 2 {
		return
	}
	for _, s := range built {
		s.context = folders[s.imageIdentity()]
	}
}

// imageIdentity is equal for two services only if they run the same code. Tags count, because one
// repository may hold several programs.
func (s *service) imageIdentity() string {
	if s.main.image == "" {
		return "missing in " + s.name
	}
	return s.main.image
}

// imageSettings returns a service's settings with only `image` or `build` set. given is --image.
func (s *service) imageSettings(given string) (mapping, error) {
	m := newMapping()
	switch {
	case strings.HasSuffix(given, ":"):
		return m, errors.New("--image ends in a colon; put it in single quotes, so that the shell leaves ${sha} alone")
	case given != "":
		if !strings.Contains(given, "${") {
			s.noteReview("image",
				"it has no variable, so every pull request gets the same one; end it in :${sha} if CI pushes one for each commit")
		}
		m.add("image", scalar(given))
	case !s.converted:
		m.add("build", newMapping().Node)
	case s.isBuilt():
		m.add("build", s.buildSettings().Node)
	case s.imageOrigin() == officialImage:
		m.addText("image", s.main.image)
		s.noteReview("image", "every pull request gets "+s.main.image+" from Docker Hub; "+
			"if that name stands for your own code, replace image with build")
	default:
		image := repositoryOf(s.main.image) + ":${sha}"
		m.add("image", scalar(image))
		s.noteReview("image",
			"CI must push "+image+" for each pull request's head commit, and the policy's registries must allow it")
	}
	return m, nil
}

func (s *service) buildSettings() mapping {
	switch s.imageOrigin() {
	case deployedFromSource:
		s.noteReview("build", "the source was deployed from source code, so Previewbot builds each pull request too")
	case bareName:
		s.noteReview("build", "the image "+s.main.image+" is a bare name, as Skaffold and Cloud Deploy use, "+
			"so Previewbot builds the image; or name one with --image")
	default:
		s.noteDropped("image", "it is missing or a placeholder, so Previewbot builds the image; or name one with --image")
	}
	m := newMapping()
	if s.context != "" {
		m.addText("context", s.context)
		s.noteReview("build.context", "the services have different images, and the source does not say where their "+
			"code is; "+s.context+" is a guess, so set the folder that builds this service")
	}
	return m
}
