package config

// feature is a key or value of the file format that this version cannot act on.
type feature struct {
	// scope is the mapping that holds the key, or the key that holds the value.
	scope, name string
	// replaces is a required key that the feature would make unnecessary.
	replaces string
	instead  string
}

func unsupportedFeatures() []feature {
	return []feature{
		{scopeService, "build", "image", "build the image in CI and name it with image"},
		{scopeService, "paths", "", "remove it, and the service is deployed for every pull request"},
		{scopeService, "fallback_url", "", "remove it"},
		{"access", "reviewers", "", "use private or iap"},
		{scopeFile, "routes", "", "remove it, and give one service another's address with ${services.NAME.url}"},
		{scopeFile, "hooks", "", "remove it, and run the commands from CI or when the container starts"},
	}
}

// refuseUnsupported reports name if it is an unsupported feature of scope.
func (d *decoder) refuseUnsupported(scope, name string, at position) (feature, bool) {
	for _, f := range unsupportedFeatures() {
		if f.scope != scope || f.name != name {
			continue
		}
		if scope != scopeFile && scope != scopeService {
			name = scope + ": " + name
		}
		d.add(at, "%s is not supported by this version; %s", name, f.instead)
		return f, true
	}
	return feature{}, false
}
