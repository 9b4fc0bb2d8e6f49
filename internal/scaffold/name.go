package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// pullSuffix ends the name of a service that was deployed for one pull request.
var pullSuffix = regexp.MustCompile(`-(?:gh|pr)-\d+$`)

// choose returns the service that --name means: by its name in the source, or
// else by the one that it would get.
func choose(services []*service, r Request) ([]*service, error) {
	if i := slices.IndexFunc(services, func(s *service) bool { return s.name == r.Name }); i >= 0 {
		return services[i : i+1], nil
	}
	matches := slices.DeleteFunc(slices.Clone(services), func(s *service) bool { return pullSuffix.ReplaceAllString(nameFrom(s.name), "") != r.Name })
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("%s has no service called %q; it has %s", r.From, r.Name, namesOf(services))
	case 1:
		return matches, nil
	}
	return nil, fmt.Errorf("%s has several services that would be called %q; choose one of %s with --name", r.From, r.Name, namesOf(matches))
}

// rename replaces the source's name with the draft's, which is given if that is set.
func (s *service) rename(given string) {
	source, valid := s.name, cmp.Or(nameFrom(s.name), "web")
	s.name = cmp.Or(given, pullSuffix.ReplaceAllString(valid, ""))
	switch {
	case given != "":
		if given == source && pullSuffix.MatchString(given) {
			s.check("name", "it ends in one pull request's number, and each preview adds its own; remove "+pullSuffix.FindString(given)+" from it")
		}
	case s.name != valid:
		s.check("name", fmt.Sprintf("the source's name, %q, ends in one pull request's number, which is left off; choose another with --name", source))
	case s.name != source:
		s.check("name", fmt.Sprintf("the source's name, %q, cannot name a service; choose another with --name", source))
	}
}

func namesOf(services []*service) string {
	var names []string
	for _, s := range services {
		names = append(names, s.name)
	}
	return printable(strings.Join(names, ", "))
}

// nameFrom makes a service's name of any text. It may be empty.
func nameFrom(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	name := strings.TrimLeft(strings.Join(words, "-"), "0123456789-")
	return strings.TrimRight(name[:min(len(name), 63)], "-")
}

// names holds the names that sidecars, or volumes, have taken.
type names map[string]bool

// claim takes a valid name, or that name with a number if it is not free.
func (taken names) claim(name string) string {
	stem := strings.TrimRight(name[:min(len(name), 56)], "-")
	for n := len(taken) + 1; taken[name]; n++ {
		name = stem + "-" + strconv.Itoa(n)
	}
	taken[name] = true
	return name
}
