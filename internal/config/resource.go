package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// resourceKind is something in a Google Cloud project that a service can name.
type resourceKind int

const (
	anyResource resourceKind = iota // a pattern that is only a name
	secretResource
	accountResource
	connectorResource
	networkResource
	subnetResource
	sqlResource
)

const accountDomain = ".iam.gserviceaccount.com"

// resource is a resource's name, split into parts. The policy matches each part separately, so that a
// wildcard cannot match across parts. An empty project means the target's project.
type resource struct {
	kind                  resourceKind
	project, region, name string
}

// layout returns the form of a full name. P stands for the project, R for the region and N for the
// name.
func (k resourceKind) layout() string {
	switch k {
	case secretResource:
		return "projects/P/secrets/N"
	case connectorResource:
		return "projects/P/locations/R/connectors/N"
	case networkResource:
		return "projects/P/global/networks/N"
	case subnetResource:
		return "projects/P/regions/R/subnetworks/N"
	default:
		return ""
	}
}

// advice says how to write a name of this kind.
func (k resourceKind) advice() string {
	switch k {
	case secretResource:
		return "must name a Secret Manager secret, not hold its value; " +
			"write NAME, NAME:VERSION or projects/PROJECT/secrets/NAME"
	case accountResource:
		return "must name a service account; write NAME@PROJECT" + accountDomain
	case sqlResource:
		return "must be a Cloud SQL connection name; write PROJECT:REGION:INSTANCE"
	default:
		full := strings.NewReplacer("P", "PROJECT", "R", "REGION", "N", "NAME").Replace(k.layout())
		return "must be a name of lowercase letters, digits and hyphens, or " + full
	}
}

// split splits a full name into its parts, and does not check their characters. If an account's domain
// does not name a project, the project is set to "@DOMAIN".
func (k resourceKind) split(text string) (resource, bool) {
	r := resource{kind: k}
	switch k {
	case accountResource:
		name, domain, found := strings.Cut(text, "@")
		project, own := strings.CutSuffix(domain, accountDomain)
		if !own {
			project = "@" + domain
		}
		r.project, r.name = project, name
		return r, found && project != "" && strings.HasSuffix(domain, ".gserviceaccount.com")
	case sqlResource:
		// Split from the right, because a project's id may contain a colon.
		last := strings.LastIndexByte(text, ':')
		first := strings.LastIndexByte(text[:max(last, 0)], ':')
		if first <= 0 {
			return r, false
		}
		r.project, r.region, r.name = text[:first], text[first+1:last], text[last+1:]
		return r, r.region != ""
	default:
		return r, r.matchLayout(k.layout(), text)
	}
}

// matchLayout reports whether text has the form of layout, and stores the parts of text in r.
func (r *resource) matchLayout(layout, text string) bool {
	if strings.Count(layout, "/") != strings.Count(text, "/") {
		return false
	}
	for want := range strings.SplitSeq(layout, "/") {
		var got string
		got, text, _ = strings.Cut(text, "/")
		switch {
		case got == "":
			return false
		case want == "P":
			r.project = got
		case want == "R":
			r.region = got
		case want == "N":
			r.name = got
		case want != got:
			return false
		}
	}
	return true
}

// parse reads a short or a full name. The text of its error completes a sentence that starts with the
// key. The error does not quote the text, because an author may have written a secret's value instead
// of its name.
func (k resourceKind) parse(text string) (resource, error) {
	limit, extra := 98, "-"
	switch k {
	case secretResource:
		limit, extra = 255, upperCase+"_-"
	case accountResource:
		text, extra = plainAccount(text), "-."
	default:
	}
	r, ok := resource{kind: k, name: text}, true
	if k == sqlResource || strings.ContainsAny(text, "/@") {
		r, ok = k.split(text)
		validRegion := r.region == "" || consistsOf(r.region, 63, "-")
		ok = ok && validProject(r.project) && validRegion
	}
	if !ok || !consistsOf(r.name, limit, extra) {
		return resource{}, errors.New(k.advice())
	}
	return r, nil
}

func validProject(project string) bool {
	project = strings.TrimPrefix(project, "@")
	return consistsOf(project, 100, "-.:") && isLowerOrDigit(project[0])
}

// plainAccount drops the prefix that an account has as an IAM member.
func plainAccount(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.ToLower(text), "serviceaccount:"))
}

// parseSecret reads a secret with an optional :VERSION or /versions/VERSION.
func parseSecret(text string) (secret resource, version string, err error) {
	version = "latest"
	last := strings.LastIndexAny(text, "/:")
	if last >= 0 && text[last] == ':' {
		text, version = text[:last], text[last+1:]
	} else if strings.Count(text, "/") == 5 && strings.HasSuffix(text[:last], "/versions") {
		text, version = strings.TrimSuffix(text[:last], "/versions"), text[last+1:]
	}
	if !consistsOf(version, 63, upperCase+"_-") {
		return resource{}, "", errors.New(secretResource.advice())
	}
	secret, err = secretResource.parse(text)
	return secret, version, err
}

func resourceText(k resourceKind) valueType[template] {
	return nameText(func(_ template, sample string) (err error) {
		if k == secretResource {
			_, _, err = parseSecret(sample)
		} else {
			_, err = k.parse(sample)
		}
		return err
	})
}

// isOwnProject reports whether project is the target's project: empty, its id or its number.
func (t *Target) isOwnProject(project string) bool {
	return project == "" || project == t.Project || project == t.ProjectNumber
}

func (t *Target) sameProject(a, b string) bool {
	return a == b || t.isOwnProject(a) && t.isOwnProject(b)
}

// canonical returns the form of a name that spec.Service holds.
func (r resource) canonical(t *Target) string {
	project, region := cmp.Or(r.project, t.Project), cmp.Or(r.region, t.Region)
	switch {
	case r.kind == accountResource && strings.HasPrefix(project, "@"):
		return r.name + project
	case r.kind == accountResource:
		return r.name + "@" + project + accountDomain
	case r.kind == sqlResource:
		return project + ":" + region + ":" + r.name
	case r.kind == connectorResource:
		return "projects/" + project + "/locations/" + region + "/connectors/" + r.name
	case t.isOwnProject(r.project):
		return r.name
	case r.kind == networkResource:
		return "projects/" + project + "/global/networks/" + r.name
	case r.kind == subnetResource:
		return "projects/" + project + "/regions/" + region + "/subnetworks/" + r.name
	default:
		return "projects/" + project + "/secrets/" + r.name
	}
}

// resourcePattern reads a pattern in the policy. The pattern is a short name, or the full name of a
// resource of one of the kinds. The name and the region may have wildcards. The project may not.
func resourcePattern(example string, kinds ...resourceKind) valueType[resource] {
	return parsedText(func(text string) (resource, error) {
		if kinds[0] == accountResource {
			text = plainAccount(text)
		}
		pattern, ok := resource{name: text}, !strings.ContainsAny(text, "/:@")
		for _, k := range kinds {
			if !ok {
				pattern, ok = k.split(text)
			}
		}
		switch {
		case !ok || !pattern.isValidPattern():
			return pattern, errors.New("must be a pattern such as " + example)
		case pattern.project != "" && !validProject(pattern.project):
			return pattern, errors.New("its project must be written in full, without wildcards; add a pattern for each project")
		}
		return pattern, nil
	})
}

func (r resource) isValidPattern() bool {
	return r.name != "" && doublestar.ValidatePattern(r.name) && doublestar.ValidatePattern(r.region)
}

// matchesAny reports whether one of the policy's patterns allows r.
func (r resource) matchesAny(patterns []resource, t *Target) bool {
	return slices.ContainsFunc(patterns, func(pattern resource) bool { return r.matches(pattern, t) })
}

func (r resource) matches(pattern resource, t *Target) bool {
	if pattern.kind != anyResource && pattern.kind != r.kind {
		return false
	}
	if pattern.region != "" && !doublestar.MatchUnvalidated(pattern.region, cmp.Or(r.region, t.Region)) {
		return false
	}
	return t.sameProject(pattern.project, r.project) && doublestar.MatchUnvalidated(pattern.name, r.name)
}
