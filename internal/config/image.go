package config

import (
	"errors"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/previewbot/previewbot/internal/spec"
)

const dockerHub = "docker.io"

// image is an image reference. The repository includes the host. The suffix is :TAG or @DIGEST.
type image struct{ repository, suffix string }

// parseImage parses an image reference. The text of its error completes a sentence that starts with
// "image".
func parseImage(text string) (image, error) {
	if strings.Contains(text, "://") {
		return image{}, errors.New("must not start with a scheme such as https://; write HOST/PATH:TAG")
	}
	ref, err := name.ParseReference(text)
	if err != nil || !validPath(ref.Context().RepositoryStr()) || strings.HasSuffix(text, ":") {
		return image{}, errors.New("is not a valid reference; " +
			"write HOST/PATH:TAG or HOST/PATH@sha256:DIGEST, with a lowercase path and a tag of at most 128 letters, digits, " +
			"dots, hyphens and underscores")
	}
	host := strings.ToLower(ref.Context().RegistryStr())
	if host == name.DefaultRegistry {
		host = dockerHub
	}
	if !consistsOf(host, 255, ".-:") {
		return image{}, errors.New("has no valid registry host; write HOST/PATH:TAG")
	}
	if isBuildRepository(host, ref.Context().RepositoryStr()) {
		return image{}, errors.New("is in a repository that only Previewbot's builds may use; name another, or use build")
	}
	separator, id := ":", ref.Identifier()
	if _, pinned := ref.(name.Digest); pinned {
		separator = "@"
	} else if id[0] == '.' || id[0] == '-' {
		return image{}, errors.New("has a tag that starts with a dot or a hyphen; start it with a letter or a digit")
	}
	return image{host + "/" + ref.Context().RepositoryStr(), separator + id}, nil
}

// isBuildRepository reports whether an image is in a repository that Previewbot's builds push to. It
// recognises every spelling of an Artifact Registry host, including one with a port or a final dot. A
// domain-scoped project takes two segments of the path.
func isBuildRepository(host, path string) bool {
	project, rest, _ := strings.Cut(path, "/")
	if strings.Contains(project, ".") {
		_, rest, _ = strings.Cut(rest, "/")
	}
	return strings.Contains(host, ".pkg.dev") && strings.HasPrefix(rest, spec.BuildRepositoryPrefix)
}

// validPath refuses segments such as "..". The library accepts them, but they would lead out of a path
// that the policy allows.
func validPath(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if segment == "" || !isLowerOrDigit(segment[0]) || !isLowerOrDigit(segment[len(segment)-1]) {
			return false
		}
	}
	return true
}

func imageText() valueType[template] {
	return nameText(func(t template, sample string) error {
		if _, err := parseImage(sample); err != nil {
			return err
		}
		// Fill in each variable with a marker, to see which part of the reference it is in.
		const branch, other = "\x00", "\x01"
		marked := t.expand(&variables{branch: branch, sha: other, pr: other, id: other, repo: other})
		if host, _, found := strings.Cut(marked, "/"); found && strings.ContainsAny(host, branch+other) {
			return errors.New("cannot have a variable before its first /; write the registry's host in full")
		}
		lastSegment := strings.LastIndexByte(marked, '/') + 1
		branchAt := strings.Index(marked, branch)
		inTag := branchAt >= lastSegment && strings.Contains(marked[lastSegment:branchAt], ":")
		if branchAt >= 0 && !inTag {
			return errors.New("can use ${branch} only in its tag; move it after the colon")
		}
		return nil
	})
}

// tagSafe replaces each run of characters that a tag cannot hold with one hyphen.
func tagSafe(text string) string {
	const extra = upperCase + "_.-"
	if consistsOf(text, len(text), extra) {
		return text
	}
	out := make([]byte, 0, len(text))
	inRun := false
	for i := range len(text) {
		safe := consistsOf(text[i:i+1], 1, extra)
		if safe {
			out = append(out, text[i])
		} else if !inRun {
			out = append(out, '-')
		}
		inRun = !safe
	}
	return string(out)
}
