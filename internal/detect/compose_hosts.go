package detect

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// composeAddress matches a word, with what marks it as a host before it, and a port after it.
	composeAddress = regexp.MustCompile(`(?i)(//|@|\b(?:host|server|source)=|\b(?:server|proxy_pass|reverse_proxy)\s+)?` +
		`([a-z0-9_][\w.-]*)(?::(\d+)\b)?`)
	// hostVariable matches a variable that holds a host, and captures the prefix that its relatives share.
	hostVariable = regexp.MustCompile(`(?i)^(.*?)(?:HOST|HOSTNAME|SERVER|ADDR|ADDRESS)$`)
	// composeURL captures a URL's scheme, user, password, host, port and the rest.
	composeURL = regexp.MustCompile(`^([a-zA-Z][\w+.:-]*)://(?:([^:@/]*)(?::(.*))?@)?([^:/?@]*)(?::([^/?]*))?(.*)$`)
)

// hostsIn returns the words of text that stand where a host does.
func hostsIn(text string) (hosts []string) {
	for _, at := range composeAddress.FindAllStringSubmatchIndex(text, -1) {
		isUser := strings.HasPrefix(text[at[1]:], ":") || strings.HasPrefix(text[at[1]:], "@")
		if (at[2] >= 0 || at[6] >= 0) && !isUser {
			hosts = append(hosts, text[at[4]:at[5]])
		}
	}
	return hosts
}

func namesHost(text, host string) bool { return slices.Contains(hostsIn(text), host) }

// answersTo reports whether Compose resolves host to the service.
func (u *composeUnit) answersTo(host string) bool {
	for _, network := range u.Networks {
		if network != nil && slices.Contains(network.Aliases, host) {
			return true
		}
	}
	return host != "" && (host == u.Name || host == u.ContainerName || host == u.Hostname)
}

// bakes reports whether u names the other service where the name cannot be rewritten.
func (u *composeUnit) bakes(other *composeUnit) bool {
	return u != other && slices.ContainsFunc(u.bakedHosts, other.answersTo)
}

// target returns the service that a variable locates, or nil. A sample is often written for running the
// application outside Compose, so localhost counts too.
func (r *composeReader) target(name, value string) *composeUnit {
	hosts, hints, port := hostsIn(value), wordsOf(name), ""
	if url := composeURL.FindStringSubmatch(value); url != nil {
		hosts, hints, port = []string{url[4]}, wordsOf(url[1]), url[5]
	} else if hostVariable.MatchString(name) {
		host, _, _ := strings.Cut(value, ":")
		hosts = append(hosts, host)
	}
	if len(hosts) == 0 {
		return nil
	}
	for _, u := range r.units {
		if slices.ContainsFunc(hosts, u.answersTo) {
			return u
		}
	}
	if !slices.ContainsFunc(hosts, isLocalHost) {
		return nil
	}
	for _, u := range r.units {
		if u.store != nil && containsAny(hints, u.store.words...) || u.role == roleWeb && u.publishes(port) {
			return u
		}
	}
	return nil
}

func isLocalHost(host string) bool {
	return host == "localhost" || host == "127.0.0.1" || host == "host.docker.internal" || hasUnset(host)
}

func (u *composeUnit) publishes(port string) bool {
	for _, mapping := range u.Ports {
		if port != "" && mapping.Published == port {
			return true
		}
	}
	return false
}

// calls reports whether u names the other service in a variable or a file.
func (r *composeReader) calls(u, other *composeUnit) bool {
	if u.called == nil {
		u.called = map[*composeUnit]bool{}
		for name, value := range u.variables {
			u.called[r.target(name, value)] = true
		}
	}
	return u != other && (u.called[other] || u.bakes(other))
}

// uses reports whether u calls the other service, or depends on it.
func (r *composeReader) uses(u, other *composeUnit) bool {
	_, depends := u.DependsOn[other.Name]
	return depends || r.calls(u, other)
}

// toLoopback replaces each name of the service in text with 127.0.0.1.
func (u *composeUnit) toLoopback(text string) string {
	if u.answersTo(text) || isLocalHost(text) {
		return "127.0.0.1"
	}
	return composeAddress.ReplaceAllStringFunc(text, func(address string) string {
		match := composeAddress.FindStringSubmatch(address)
		if !u.answersTo(match[2]) || match[1]+match[3] == "" {
			return address
		}
		return match[1] + "127.0.0.1" + address[len(match[1]+match[2]):]
	})
}
