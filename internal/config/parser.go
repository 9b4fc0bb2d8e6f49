package config

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Parser caches the results of Parse. Most commits of a repository have the same config, so they can
// share one File. A Parser is safe for concurrent use.
type Parser struct{ files *lru.Cache[cacheKey, *File] }

type cacheKey struct {
	path string
	sum  [sha256.Size]byte
}

// NewParser returns a parser with an empty cache.
func NewParser() *Parser {
	files, _ := lru.New[cacheKey, *File](128) // Only a size below 1 is an error.
	return &Parser{files: files}
}

// Parse is like the function Parse, but it returns a cached File if it has one.
func (p *Parser) Parse(path string, data []byte) (*File, error) {
	key := cacheKey{path: path, sum: sha256.Sum256(data)}
	if file, known := p.files.Get(key); known {
		return file, nil
	}
	file, err := Parse(path, data)
	if err == nil {
		p.files.Add(key, file)
	}
	return file, err
}
