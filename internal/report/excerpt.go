package report

const (
	maxExcerpts     = 20
	maxExcerptBytes = 1000
)

// Excerpt prepares untrusted text for storage. It masks credentials and limits the size.
func Excerpt(text string) string { return Cut(Mask(text), maxExcerptBytes) }

// Excerpts applies Excerpt to each text. It keeps only the first maxExcerpts texts.
func Excerpts(texts []string) []string {
	kept := make([]string, min(len(texts), maxExcerpts))
	for i := range kept {
		kept[i] = Excerpt(texts[i])
	}
	return kept
}
