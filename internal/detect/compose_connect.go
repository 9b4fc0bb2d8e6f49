package detect

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// relativeParts maps the end of a variable's name to the part of a connection that it holds.
var relativeParts = map[string]string{"PASSWD": "password", "PWD": "password", "DBNAME": "name", "DB_NAME": "name"}

// relative returns the part of a connection that a variable holds, if its name is prefix and that part.
func relative(prefix, name string) string {
	suffix, ok := strings.CutPrefix(strings.TrimSuffix(name, "_FILE"), prefix)
	if !ok {
		return ""
	}
	return cmp.Or(partOf[strings.ToUpper(suffix)], relativeParts[strings.ToUpper(suffix)])
}

// connect returns the name and the value for a variable that locates another service, or logs in to it.
func (r *composeReader) connect(u *composeUnit, name string) (string, variable, bool) {
	value := u.variables[name]
	if target := r.target(name, value); target != nil && target.role != roleLeftOut {
		v := r.address(u, target, name, value)
		return name, v, !v.needed
	}
	store, part := r.storeOfRelative(u, name)
	plain := strings.TrimSuffix(name, "_FILE")
	switch {
	case store == nil:
		return "", variable{}, false
	case store.role == roleDatabase:
		return plain, variable{secret: &Secret{Database: store.key, Part: part}}, true
	case part == "password" && store.hasPassword():
		return plain, variable{value: throwawayPassword}, true
	case part == "password":
		return name, variable{}, true
	case part == "port":
		return name, variable{value: strconv.Itoa(store.store.port)}, true
	}
	value = r.fillFromStores(value)
	return name, variable{value: literal(value)}, !hasUnset(value) && !isSensitive(name, value)
}

// storeOfRelative returns the store that a variable such as DB_USER is for, given DB_HOST, and the part.
func (r *composeReader) storeOfRelative(u *composeUnit, name string) (*composeUnit, string) {
	if u.prefixes == nil {
		u.prefixes = map[string]*composeUnit{}
		for _, other := range slices.Sorted(maps.Keys(u.variables)) {
			if host := hostVariable.FindStringSubmatch(other); host != nil && host[1] != "" {
				if target := r.target(other, u.variables[other]); target != nil && target.store != nil {
					u.prefixes[host[1]] = target
				}
			}
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(u.prefixes)) {
		if part := relative(prefix, name); part != "" {
			return u.prefixes[prefix], part
		}
	}
	// With no such host variable, a password is recognised by being the store's own.
	for _, store := range r.withRole(roleStore, roleDatabase) {
		for key, value := range store.variables {
			isPassword := composePassword.MatchString(key) && composePassword.MatchString(name) && !ownKey.MatchString(name)
			if isPassword && value != "" && value == u.variables[name] && (hasUnset(value) || containsAny(wordsOf(name),
				store.store.words...)) {
				return store, "password"
			}
		}
	}
	return nil, ""
}

var connectionPassword = regexp.MustCompile(`(?i)\b(password|pwd)=[^;&\s]*`)

// address returns the value for a variable that locates the target.
func (r *composeReader) address(u, target *composeUnit, name, value string) variable {
	url := composeURL.FindStringSubmatch(value)
	// A URL on localhost is one that a browser opens.
	isForBrowser := url != nil && isLocalHost(url[4]) && target.role == roleWeb &&
		(target.front == target || target.front.isProxy())
	switch {
	case target.role == roleDatabase && url != nil:
		return variable{secret: &Secret{Database: target.key}}
	case target.role == roleDatabase:
		return variable{secret: &Secret{Database: target.key, Part: "host"}}
	case target.role == roleWeb && (target.front != u.front || isForBrowser):
		isHTTP := url != nil && strings.HasPrefix(url[1], "http")
		if !isHTTP || !isForBrowser && target.front != target || url[2] != "" || hasUnset(url[6]) || isSensitive("", url[6]) {
			return variable{needed: true}
		}
		if target.front == u.front {
			return variable{value: "${url}" + literal(url[6])}
		}
		return variable{value: "${services." + target.front.key + ".url}" + literal(url[6])}
	case url != nil && url[3] != "" && target.store == nil:
		return variable{needed: true}
	case url != nil:
		value = target.loopbackURL(url)
	default:
		value = target.toLoopback(value)
	}
	value = connectionPassword.ReplaceAllString(r.fillFromStores(value), "$1="+throwawayPassword)
	rest := connectionPassword.ReplaceAllString(strings.ReplaceAll(value, ":"+throwawayPassword+"@", "@"), "")
	if hasCredential(strings.NewReplacer("?", " ", "&", " ", ";", " ").Replace(rest)) {
		return variable{needed: true}
	}
	return variable{value: literal(value)}
}

func (u *composeUnit) listensOn() int {
	if u.store != nil {
		return u.store.port
	}
	return u.out.Port
}

// loopbackURL rebuilds a match of composeURL for a container of the same instance.
func (u *composeUnit) loopbackURL(url []string) string {
	user, port := url[2], url[5]
	if u.store != nil && u.hasPassword() && (url[3] != "" || user != "") {
		user += ":" + throwawayPassword
	}
	if user != "" {
		user += "@"
	}
	if own := u.listensOn(); own != 0 && port != "" && (hasUnset(port) || isLocalHost(url[4])) {
		port = strconv.Itoa(own)
	}
	if port != "" {
		port = ":" + port
	}
	return url[1] + "://" + user + "127.0.0.1" + port + url[6]
}
