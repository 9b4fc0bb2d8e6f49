package config

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/spec"
)

const defaultConnections = 20

// serverSettings is a rule's `database`.
type serverSettings struct {
	instance, address, previewAddress setting[string]
	user, passwordSecret, sslMode     setting[string]
	privateIP, forks                  setting[bool]
	connections                       setting[int32]
}

func serverValue() valueType[serverSettings] {
	type T = serverSettings
	instance := newKey("instance", "The Cloud SQL instance, as PROJECT:REGION:INSTANCE.",
		parsedText(parseInstance), func(s *T) *setting[string] { return &s.instance })
	full := object(table[T]{scope: "database", check: checkServer, keys: []key[T]{
		instance,
		newKey("address", "The server's HOST or HOST:PORT, in place of an instance.",
			parsedText(parseAddress), func(s *T) *setting[string] { return &s.address }),
		newKey("user", "The administrator that the bot signs in as.",
			plainText(), func(s *T) *setting[string] { return &s.user }),
		newKey("password_secret", "The secret with the administrator's password.",
			parsedText(func(text string) (string, error) {
				_, _, err := parseSecret(text)
				return text, err
			}), func(s *T) *setting[string] { return &s.passwordSecret }),
		newKey("private_ip", "Whether the bot reaches the instance at its private address.",
			boolean(), func(s *T) *setting[bool] { return &s.privateIP }),
		newKey("sslmode", "The sslmode of connections to an address.",
			choice("disable", "prefer", "require", "verify-full"), func(s *T) *setting[string] { return &s.sslMode }),
		newKey("preview_address", "The HOST or HOST:PORT at which previews connect, if that differs from the bot's.",
			parsedText(parseAddress), func(s *T) *setting[string] { return &s.previewAddress }),
		newKey("connections", "The most connections to one preview's database.",
			integer(1, 1000), func(s *T) *setting[int32] { return &s.connections }),
		newKey("forks", "Whether a fork gets an empty database.",
			boolean(), func(s *T) *setting[bool] { return &s.forks }),
	}})
	full.shape.short = true
	return valueType[T]{full.shape, func(d *decoder, f field) (s T, ok bool) {
		if f.node.Kind != yaml.ScalarNode || isNull(f.node) {
			return full.decode(d, f)
		}
		instance.decode(d, f, &s)
		return s, s.instance.valid
	}}
}

func parseInstance(text string) (string, error) {
	if _, err := sqlResource.parse(text); err != nil || strings.Count(text, ":") < 2 {
		return "", errors.New("must be a Cloud SQL connection name, PROJECT:REGION:INSTANCE; " +
			"give any other server as {address: HOST:PORT, user: NAME, password_secret: SECRET}")
	}
	return text, nil
}

// parseAddress returns HOST:PORT in one spelling, because the address identifies the server.
func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), spec.PostgresPort
	}
	host = strings.ToLower(host)
	number, err := strconv.ParseUint(port, 10, 16)
	validHost := consistsOf(host, 255, ".-_") || net.ParseIP(host) != nil
	if err != nil || number == 0 || !validHost {
		return "", errors.New("must be HOST or HOST:PORT, with no scheme, user or password")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func parseTemplatePattern(text string) (string, error) {
	if !doublestar.ValidatePattern(text) {
		return "", errors.New("must be a template's name or a pattern such as shop-*")
	}
	return text, nil
}

func checkServer(d *decoder, at position, s *serverSettings) {
	switch {
	case s.instance.given == s.address.given:
		d.add(at, "database takes either instance or address; give one")
	case s.address.given && !s.user.given, s.passwordSecret.given && !s.user.given:
		d.add(at, "database needs user, the administrator that the bot signs in as")
	case s.address.given && s.privateIP.given:
		d.add(s.privateIP.at, "private_ip is for an instance; remove it")
	}
}

// checkServers refuses two rules that sign in to one server in different ways. A teardown knows only the server.
func checkServers(d *decoder, rules []ruleSettings) {
	type login struct {
		user, secret, sslMode string
		privateIP             bool
	}
	logins := map[string]login{}
	for i := range rules {
		s := rules[i].server()
		if s == nil {
			continue
		}
		own := login{s.User, s.PasswordSecret, s.SSLMode, s.PrivateIP}
		if first, seen := logins[s.ID()]; !seen {
			logins[s.ID()] = own
		} else if first != own {
			d.add(rules[i].database.at, "an earlier rule has this server with another user, password_secret, "+
				"sslmode or private_ip; make them the same")
		}
	}
}

// server returns nil if the rule has no `database`.
func (r *ruleSettings) server() *spec.DatabaseServer {
	if !r.database.valid {
		return nil
	}
	s := &r.database.value
	return &spec.DatabaseServer{
		Instance: s.instance.value, Address: s.address.value, PreviewAddress: s.previewAddress.value,
		User: s.user.value, PasswordSecret: s.passwordSecret.value, SSLMode: s.sslMode.value,
		PrivateIP: s.privateIP.value, Forks: s.forks.value, Connections: s.connections.or(defaultConnections),
	}
}

// DatabaseServers returns each server of the policy once, as its first rule describes it.
func (p *Policy) DatabaseServers() (servers []spec.DatabaseServer) {
	if p == nil {
		return nil
	}
	for i := range p.rules {
		s := p.rules[i].server()
		if s != nil && !slices.ContainsFunc(servers, func(other spec.DatabaseServer) bool { return other.ID() == s.ID() }) {
			servers = append(servers, *s)
		}
	}
	return servers
}
