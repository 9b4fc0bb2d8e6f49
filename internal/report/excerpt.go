package report

const (
	maxExcerpts     = 20
	maxExcerptBytes = 1000
)

// Excerpt makes outside text fit to be stored: masked, and of bounded size.
func Excerpt(text string) string { return Cut(Mask(text), maxExcerptBytes) }

// Excerpts returns the Excerpt of each of the first texts.
func Excerpts(texts []string) []string {
	kept := make([]string, min(len(texts), maxExcerpts))
	for i := range kept {
		kept[i] = Excerpt(texts[i])
	}
	return kept
}
