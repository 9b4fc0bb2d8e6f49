package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// pullSuffix matches the end of the name of a service that was deployed for one pull request.
var pullSuffix = regexp.MustCompile(`-(?:gh|pr)-\d+$`)

// choose returns the service that --name selects. It tries the names in the source first, and then the
// names that the services would have in the draft.
func choose(services []*service, r Request) ([]*service, error) {
	if i := slices.IndexFunc(services, func(s *service) bool { return s.name == r.Name }); i >= 0 {
		return services[i : i+1], nil
	}
	matches := slices.DeleteFunc(slices.Clone(services), func(s *service) bool {
		return pullSuffix.ReplaceAllString(nameFrom(s.name), "") != r.Name
	})
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("%s has no service called %q; it has %s", r.From, r.Name, namesOf(services))
	case 1:
		return matches, nil
	}
	return nil, fmt.Errorf("%s has several services that would be called %q; choose one of %s with --name",
		r.From, r.Name, namesOf(matches))
}

// rename sets the service's name in the draft. It uses given, or derives a name from the source if
// given is empty.
func (s *service) rename(given string) {
	source, valid := s.name, cmp.Or(nameFrom(s.name), "web")
	s.name = cmp.Or(given, pullSuffix.ReplaceAllString(valid, ""))
	switch {
	case given != "":
		if given == source && pullSuffix.MatchString(given) {
			s.noteReview("name", "it ends in one pull request's number, and each preview adds its own; remove "+
				pullSuffix.FindString(given)+" from it")
		}
	case s.name != valid:
		s.noteReview("name", fmt.Sprintf("the source's name, %q, ends in one pull request's number, which is left off; "+
			"choose another with --name", source))
	case s.name != source:
		s.noteReview("name", fmt.Sprintf("the source's name, %q, cannot name a service; choose another with --name", source))
	}
}

func namesOf(services []*service) string {
	var names []string
	for _, s := range services {
		names = append(names, s.name)
	}
	return printable(strings.Join(names, ", "))
}

// nameFrom turns any text into a valid service name. The result may be empty.
func nameFrom(text string) string {
	isSeparator := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	words := strings.FieldsFunc(strings.ToLower(text), isSeparator)
	name := strings.TrimLeft(strings.Join(words, "-"), "0123456789-")
	return strings.TrimRight(name[:min(len(name), 63)], "-")
}

// names holds the names that sidecars, or volumes, have taken.
type names map[string]bool

// claim reserves a valid name and returns it. If the name is taken, claim adds a number to it.
func (taken names) claim(name string) string {
	stem := strings.TrimRight(name[:min(len(name), 56)], "-")
	for n := len(taken) + 1; taken[name]; n++ {
		name = stem + "-" + strconv.Itoa(n)
	}
	taken[name] = true
	return name
}
