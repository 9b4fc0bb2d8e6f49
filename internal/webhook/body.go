package webhook

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"sync"
)

const (
	// maxUnverifiedBytes bounds the bodies that are being read, all together.
	maxUnverifiedBytes = 48 << 20
	// smallBytes is more than nearly every real delivery has.
	smallBytes = 256 << 10
	chunkBytes = 16 << 10
)

var errDropped = errors.New("too many bodies were arriving at once, and this one was dropped")

// bodyPool holds bodies until they have arrived whole, since a signature cannot
// be checked sooner. A full pool drops an old body to make room, so a sender
// that stalls cannot keep a new delivery out.
type bodyPool struct {
	mu   sync.Mutex
	size int
	// bodies are in order of arrival.
	bodies []*partialBody
}

// partialBody is guarded by its pool's mutex.
type partialBody struct {
	chunks  [][]byte
	size    int
	dropped bool
}

// read returns a whole body in chunks, or errDropped.
func (p *bodyPool) read(from io.Reader) ([][]byte, error) {
	body := p.begin()
	for {
		chunk, err := io.ReadAll(io.LimitReader(from, chunkBytes))
		if err == nil && !p.add(body, chunk) {
			err = errDropped
		}
		if err != nil {
			p.end(body)
			return nil, err
		}
		if len(chunk) < chunkBytes {
			break
		}
	}
	chunks, kept := p.end(body)
	if !kept {
		return nil, errDropped
	}
	return chunks, nil
}

func (p *bodyPool) begin() *partialBody {
	p.mu.Lock()
	defer p.mu.Unlock()
	body := &partialBody{}
	p.bodies = append(p.bodies, body)
	return body
}

// add stores a chunk, and reports whether its body is still in the pool.
func (p *bodyPool) add(body *partialBody, chunk []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if body.dropped {
		return false
	}
	body.chunks = append(body.chunks, chunk)
	body.size += len(chunk)
	p.size += len(chunk)
	for p.size > maxUnverifiedBytes {
		// The oldest large body goes. If all are small, the oldest of those goes.
		large := slices.IndexFunc(p.bodies, func(b *partialBody) bool { return b.size > smallBytes })
		p.drop(p.bodies[max(large, 0)])
	}
	return !body.dropped
}

func (p *bodyPool) end(body *partialBody) (chunks [][]byte, kept bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	chunks, kept = body.chunks, !body.dropped
	p.drop(body)
	return chunks, kept
}

// drop frees a body's memory at once, even while its reader waits for the sender.
func (p *bodyPool) drop(body *partialBody) {
	p.size -= body.size
	*body = partialBody{dropped: true}
	p.bodies = slices.DeleteFunc(p.bodies, func(b *partialBody) bool { return b == body })
}

// verify returns the body if one of the secrets gives its digest, which is in
// hexadecimal. It joins the chunks only then, so a forged body is never copied.
func verify(chunks [][]byte, digest string, secrets []string) (body []byte, signed bool) {
	want, err := hex.DecodeString(digest)
	if err != nil {
		return nil, false
	}
	for _, secret := range secrets {
		mac := hmac.New(sha256.New, []byte(secret))
		for _, chunk := range chunks {
			mac.Write(chunk)
		}
		if hmac.Equal(mac.Sum(nil), want) {
			return bytes.Join(chunks, nil), true
		}
	}
	return nil, false
}
