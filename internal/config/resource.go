package config

import (
	"cmp"
	"errors"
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

// resource is a name taken apart, so that the policy matches each part by
// itself and no wildcard reaches across them. An empty project is the target's.
type resource struct {
	kind                  resourceKind
	project, region, name string
}

// layout is the full name of a kind, with P, R and N for its three parts.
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
		return "must name a Secret Manager secret, not hold its value; write NAME, NAME:VERSION or projects/PROJECT/secrets/NAME"
	case accountResource:
		return "must name a service account; write NAME@PROJECT" + accountDomain
	case sqlResource:
		return "must be a Cloud SQL connection name; write PROJECT:REGION:INSTANCE"
	default:
		full := strings.NewReplacer("P", "PROJECT", "R", "REGION", "N", "NAME").Replace(k.layout())
		return "must be a name of lowercase letters, digits and hyphens, or " + full
	}
}

// split takes a full name apart, without judging the characters of its parts.
// An account outside any project's own domain has "@DOMAIN" as its project.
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
		// From the right, because a project's id may hold a colon.
		last := strings.LastIndexByte(text, ':')
		first := strings.LastIndexByte(text[:max(last, 0)], ':')
		if first <= 0 {
			return r, false
		}
		r.project, r.region, r.name = text[:first], text[first+1:last], text[last+1:]
		return r, r.region != ""
	default:
		return r, r.fill(k.layout(), text)
	}
}

func (r *resource) fill(layout, text string) bool {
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

// parse reads a bare or full name. Its error continues a sentence, and does not
// repeat the text: what stands where a secret's name belongs may be its value.
func (k resourceKind) parse(text string) (resource, error) {
	limit, extra := 98, "-"
	switch k {
	case secretResource:
		limit, extra = 255, capitals+"_-"
	case accountResource:
		text, extra = plainAccount(text), "-."
	default:
	}
	r, ok := resource{kind: k, name: text}, true
	if k == sqlResource || strings.ContainsAny(text, "/@") {
		r, ok = k.split(text)
		ok = ok && validProject(r.project) && (r.region == "" || madeOf(r.region, 63, "-"))
	}
	if !ok || !madeOf(r.name, limit, extra) {
		return resource{}, errors.New(k.advice())
	}
	return r, nil
}

func validProject(project string) bool {
	project = strings.TrimPrefix(project, "@")
	return madeOf(project, 100, "-.:") && isLowerOrDigit(project[0])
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
	if !madeOf(version, 63, capitals+"_-") {
		return resource{}, "", errors.New(secretResource.advice())
	}
	secret, err = secretResource.parse(text)
	return secret, version, err
}

func resourceText(k resourceKind) kind[template] {
	return nameText(func(_ template, sample string) (err error) {
		if k == secretResource {
			_, _, err = parseSecret(sample)
		} else {
			_, err = k.parse(sample)
		}
		return err
	})
}

// owns reports whether project is the target project, by any of its names.
func (t *Target) owns(project string) bool {
	return project == "" || project == t.Project || project == t.ProjectNumber
}

func (t *Target) sameProject(a, b string) bool { return a == b || t.owns(a) && t.owns(b) }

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
	case t.owns(r.project):
		return r.name
	case r.kind == networkResource:
		return "projects/" + project + "/global/networks/" + r.name
	case r.kind == subnetResource:
		return "projects/" + project + "/regions/" + region + "/subnetworks/" + r.name
	default:
		return "projects/" + project + "/secrets/" + r.name
	}
}

// resourcePattern reads a policy's pattern: a bare name, or the full name of one
// of kinds. The name and the region may have wildcards, the project may not.
func resourcePattern(example string, kinds ...resourceKind) kind[resource] {
	return textual(func(text string) (resource, error) {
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
		case !ok || pattern.name == "" || !doublestar.ValidatePattern(pattern.name) || !doublestar.ValidatePattern(pattern.region):
			return pattern, errors.New("must be a pattern such as " + example)
		case pattern.project != "" && !validProject(pattern.project):
			return pattern, errors.New("its project must be written in full, without wildcards; add a pattern for each project")
		}
		return pattern, nil
	})
}

// matchesAny reports whether one of the policy's patterns allows r.
func (r resource) matchesAny(patterns []resource, t *Target) bool {
	for _, p := range patterns {
		if (p.kind == anyResource || p.kind == r.kind) && t.sameProject(p.project, r.project) &&
			(p.region == "" || doublestar.MatchUnvalidated(p.region, cmp.Or(r.region, t.Region))) &&
			doublestar.MatchUnvalidated(p.name, r.name) {
			return true
		}
	}
	return false
}
