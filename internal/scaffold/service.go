package scaffold

// service is a source's settings in preview.yaml's terms. Values are as the
// source spells them: config.Parse judges them.
type service struct {
	name string
	// main is the container that takes requests.
	main     container
	sidecars []*container
	// volumes holds the size of each in-memory volume, by name.
	volumes []pair

	cloudSQL                           []string
	concurrency, timeout               string
	cpuAlways, cpuBoost                bool
	minInstances, maxInstances         string
	ingress, account                   string
	public, iap                        bool
	connector, network, subnet, egress string

	// converted is false for a service that has no source.
	converted bool
	notes     []Note
	err       error
}

type pair struct{ name, value string }

func (s *service) dropped(subject, text string) {
	s.notes = append(s.notes, Note{Dropped: true, Subject: subject, Text: text})
}

func (s *service) check(subject, text string) {
	s.notes = append(s.notes, Note{Subject: subject, Text: text})
}

// drop notes a field, if the source has it.
func (s *service) drop(f *field, text string) {
	if f != nil {
		f.use()
		s.dropped(f.path(), text)
	}
}

func (s *service) noteUnread(root *field) {
	for _, path := range root.unread() {
		s.dropped(path, "preview.yaml has no such setting, or none that takes this value")
	}
}

// readTraffic passes over the default, which sends everything to the latest revision.
func (s *service) readTraffic(traffic, revision *field) {
	if revision.text() != "" {
		s.drop(revision, "each push makes a new revision, which Cloud Run names")
	}
	targets := traffic.list()
	if len(targets) > 1 || len(targets) == 1 && targets[0].at("revision").text()+targets[0].at("revisionName").text()+targets[0].at("tag").text() != "" {
		s.drop(traffic, "a preview sends all traffic to its latest revision, with no pins, splits or tags")
	} else if len(targets) == 1 {
		traffic.use()
	}
}

func versioned(secret, version string) string {
	if secret == "" || version == "" || version == "latest" {
		return secret
	}
	return secret + ":" + version
}

// readScaling takes the tighter of the revision's and the service's bounds. A
// service's maximum of 20 is one that Cloud Run fills in.
func (s *service) readScaling(revisionMin, serviceMin, revisionMax, serviceMax *field) {
	s.minInstances, s.maxInstances = unless(revisionMin.text(), "0"), unless(revisionMax.text(), "0")
	if low := unless(serviceMin.text(), "0"); s.minInstances == "" || number(low) > number(s.minInstances) {
		s.minInstances = low
	}
	if high := unless(serviceMax.text(), "0", "20"); s.maxInstances == "" || high != "" && number(high) < number(s.maxInstances) {
		s.maxInstances = high
	}
}
