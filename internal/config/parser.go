package config

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Parser is Parse with a memory. Most commits of a repository have the same
// config, and so share one File. It is safe for concurrent use.
type Parser struct{ files *lru.Cache[source, *File] }

type source struct {
	path string
	sum  [sha256.Size]byte
}

// NewParser returns a parser that remembers nothing yet.
func NewParser() *Parser {
	files, _ := lru.New[source, *File](128) // Only a size below 1 is an error.
	return &Parser{files: files}
}

// Parse returns what the function Parse does.
func (p *Parser) Parse(path string, data []byte) (*File, error) {
	key := source{path: path, sum: sha256.Sum256(data)}
	if file, known := p.files.Get(key); known {
		return file, nil
	}
	file, err := Parse(path, data)
	if err == nil {
		p.files.Add(key, file)
	}
	return file, err
}
