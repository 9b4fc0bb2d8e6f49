package scaffold

import (
	"errors"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/config"
)

// advise notes what deserves a look among the settings that are written.
func (s *service) advise(m mapping) {
	for _, c := range s.containers() {
		if written := c.in(m); written.Node != nil {
			s.adviseContainer(c, written)
		}
	}
	for entry := range slices.Chunk(m.Content, 2) {
		switch key, value := entry[0].Value, entry[1]; key {
		case "service_account":
			s.check(key, "pull requests' code would act as "+value.Value+"; the policy's service_accounts must allow it")
		case "vpc":
			s.check(key, "pull requests' code would reach the source's network; the policy's networks must allow it. A bare name is in the previews' project and region")
		case "cloud_sql":
			s.check(key, "pull requests' code would reach "+strings.Join(s.cloudSQL, ", ")+"; the policy's networks must allow it")
			if m.has("sidecars") {
				s.check(key, "only the service's own container has the sockets in /cloudsql; a sidecar does not")
			}
		case "min_instances":
			s.check(key, "every preview keeps "+value.Value+" running, which costs money while nobody uses it; remove it to scale to zero")
		case "cpu_idle":
			s.check(key, "false costs money between requests too")
		case "ingress":
			s.check(key, "with "+value.Value+", the preview's run.app link does not open from the internet")
		}
	}
	if !m.has("access") {
		s.check("access", "the source's IAM policy was not read; unless you set access, a preview is public in a public repository. "+
			"In a private one, it is reviewers if the gateway is set up and ingress is all, and otherwise private")
	} else if s.public && !s.iap {
		s.check("access", "anyone can open the preview, also in a private repository")
	}
}

func (s *service) adviseContainer(c *container, m mapping) {
	if c.sidecar != "" {
		s.check(c.key("image"), "every pull request gets "+c.image+", which the policy's registries must allow; if CI pushes it for each commit, end it in :${sha}")
	}
	if m.has("env") {
		s.check(c.key("env"), "the values are the source's; change those that point at its databases, queues or URLs")
	}
	for _, key := range []string{"secrets", "secret_files"} {
		if !m.has(key) {
			continue
		}
		for secret := range slices.Chunk(m.at(key).Content, 2) {
			text := "pull requests' code could read " + secret[1].Value + "; name one made for previews, which the policy's secrets must allow"
			if !strings.Contains(secret[1].Value, "/") {
				text += ". A bare name is in the previews' project"
			}
			s.check(c.key(key)+"."+secret[0].Value, text)
		}
	}
}

// checkLimits notes what a policy with no rule for the repository would refuse,
// and a concurrency that the CPU lowers.
func (s *service) checkLimits(m mapping) {
	for _, keys := range [][]string{{"cpu", "memory"}, {"max_instances"}} {
		_, file, err := parse(only(s.name, sized(m, keys)))
		if err != nil {
			continue
		}
		var problems config.Problems
		if _, err := file.Render(config.Target{}); errors.As(err, &problems) {
			for _, problem := range problems {
				s.check(strings.Join(keys, " and "), "by default, "+problem.Cause)
			}
		}
		if plan, err := file.Render(config.Target{NoPolicy: true}); err == nil && plan.Services[0].Spec.Concurrency == 1 && s.concurrency == serverConcurrency {
			s.dropped("concurrency", "it is 1 when the service's own container has less than 1 CPU; raise cpu to keep "+serverConcurrency)
		}
	}
}

// sized returns a container with only these keys and an image that the default
// policy allows. Its sidecars count towards its cpu, so they come along with that.
func sized(m mapping, keys []string) mapping {
	out := newMapping()
	out.add("image", scalar("nginx"))
	for _, key := range keys {
		if m.has(key) {
			out.add(key, m.at(key).Node)
		}
	}
	if m.has("sidecars") && slices.Contains(keys, "cpu") {
		sidecars := newMapping()
		for entry := range slices.Chunk(m.at("sidecars").Content, 2) {
			sidecars.add(entry[0].Value, sized(mapping{entry[1]}, keys).Node)
		}
		out.nest("sidecars", sidecars)
	}
	return out
}
