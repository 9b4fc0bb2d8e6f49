package config

// AllowsPublic reports whether previews under the rule may be open to the
// internet.
func (r Rule) AllowsPublic() bool { return r.settings == nil || r.settings.public.or(true) }
