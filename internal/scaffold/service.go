package scaffold

// service holds a source's settings, arranged like the keys of preview.yaml. Values keep the source's
// spelling. config.Parse checks them later.
type service struct {
	name string
	// main is the container that takes requests.
	main     container
	sidecars []*container
	// volumes holds the size of each in-memory volume, by name.
	volumes []pair

	// builtImage is the image that Google last built from the source's code, if any.
	builtImage string
	// context is the folder to build, or empty for the repository's root.
	context string

	cloudSQL                           []string
	concurrency, timeout               string
	cpuAlways, cpuBoost                bool
	minInstances, maxInstances         string
	ingress, account                   string
	public, iap                        bool
	connector, network, subnet, egress string

	// converted is false for a service that has no source.
	converted bool
	// live is true for a service that runs. Its values are real, whatever they look like.
	live  bool
	notes []Note
	err   error
}

type pair struct{ name, value string }

func (s *service) noteDropped(subject, text string) {
	s.notes = append(s.notes, Note{Dropped: true, Subject: subject, Text: text})
}

func (s *service) noteReview(subject, text string) {
	s.notes = append(s.notes, Note{Subject: subject, Text: text})
}

// dropField adds a note that the draft leaves out a field. It does nothing if the source has no such
// field.
func (s *service) dropField(f *field, text string) {
	if f != nil {
		f.markRead()
		s.noteDropped(f.path(), text)
	}
}

func (s *service) noteUnread(root *field) {
	for _, path := range root.unread() {
		s.noteDropped(path, "preview.yaml has no such setting, or none that takes this value")
	}
}

// readTraffic adds a note unless the source has the default, which sends all traffic to the latest
// revision.
func (s *service) readTraffic(traffic, revision *field) {
	if revision.text() != "" {
		s.dropField(revision, "each push makes a new revision, which Cloud Run names")
	}
	targets := traffic.list()
	if len(targets) > 1 || (len(targets) == 1 && namesRevisionOrTag(targets[0])) {
		s.dropField(traffic, "a preview sends all traffic to its latest revision, with no pins, splits or tags")
	} else if len(targets) == 1 {
		traffic.markRead()
	}
}

func namesRevisionOrTag(target *field) bool {
	return target.at("revision").text()+target.at("revisionName").text()+target.at("tag").text() != ""
}

func versioned(secret, version string) string {
	if secret == "" || version == "" || version == "latest" {
		return secret
	}
	return secret + ":" + version
}

// readScaling reads the instance limits of the revision and of the service, and keeps the stricter
// ones. It ignores a service maximum of 20, because Cloud Run sets that value by default.
func (s *service) readScaling(revisionMin, serviceMin, revisionMax, serviceMax *field) {
	s.minInstances, s.maxInstances = omitDefault(revisionMin.text(), "0"), omitDefault(revisionMax.text(), "0")
	if low := omitDefault(serviceMin.text(), "0"); s.minInstances == "" || number(low) > number(s.minInstances) {
		s.minInstances = low
	}
	high := omitDefault(serviceMax.text(), "0", "20")
	serviceIsStricter := high != "" && number(high) < number(s.maxInstances)
	if s.maxInstances == "" || serviceIsStricter {
		s.maxInstances = high
	}
}
