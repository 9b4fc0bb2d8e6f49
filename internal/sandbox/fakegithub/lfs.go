package fakegithub

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The methods of Git LFS.
const (
	BatchLFSObjects   wire.Op = "github.lfs.batch"
	DownloadLFSObject wire.Op = "github.lfs.download"
)

const (
	lfsMediaType  = "application/vnd.git-lfs+json"
	maxLFSObjects = 100
)

type lfsObjectJSON struct {
	OID     string                   `json:"oid"`
	Size    int                      `json:"size"`
	Actions map[string]lfsActionJSON `json:"actions,omitempty"`
	Error   *lfsErrorJSON            `json:"error,omitempty"`
}

type lfsActionJSON struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header"`
}

type lfsErrorJSON struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

type lfsBatchJSON struct {
	Operation string          `json:"operation,omitempty"`
	Objects   []lfsObjectJSON `json:"objects"`
}

// LFSPointer returns the text that Git LFS commits in place of content.
func LFSPointer(content string) string {
	const format = "version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n"
	return fmt.Sprintf(format, sha256.Sum256([]byte(content)), len(content))
}

// PushLFS stores content in the repository's Git LFS, and returns its pointer.
func (repo *Repo) PushLFS(content string) string {
	repo.s.mu.Lock()
	defer repo.s.mu.Unlock()
	repo.lfsObjects[fmt.Sprintf("%x", sha256.Sum256([]byte(content)))] = content
	return LFSPointer(content)
}

// batchLFSObjects is served by the web host and not by the API, so the token is sent as a password.
func (s *Server) batchLFSObjects(r *request) wire.Reply {
	_, password, _ := r.http.BasicAuth()
	r.http.Header.Set("Authorization", "token "+password)
	r.http.SetPathValue("name", strings.TrimSuffix(r.http.PathValue("name"), ".git"))
	return s.asInstallation(s.inRepo((*Repo).batchLFSObjects))(r)
}

func (repo *Repo) batchLFSObjects(r *request) wire.Reply {
	var batch lfsBatchJSON
	switch err := json.Unmarshal(r.Body, &batch); {
	case r.http.Header.Get("Accept") != lfsMediaType:
		return *Refusal(http.StatusNotAcceptable, "Not Acceptable")
	case err != nil || batch.Operation != "download":
		return invalid("Validation error")
	case len(batch.Objects) > maxLFSObjects:
		return *Refusal(http.StatusRequestEntityTooLarge, "More than 100 objects specified.")
	}
	token := rand.Text()
	repo.s.credentials = append(repo.s.credentials, token)
	for i, object := range batch.Objects {
		if _, stored := repo.lfsObjects[object.OID]; !stored {
			batch.Objects[i].Error = &lfsErrorJSON{http.StatusNotFound, "Object does not exist on the server"}
			continue
		}
		batch.Objects[i].Actions = map[string]lfsActionJSON{"download": {
			Href:   fmt.Sprintf("%s/_lfs/%d/%s?token=%s", repo.s.URL(), repo.id, object.OID, token),
			Header: map[string]string{"Authorization": "RemoteAuth " + token},
		}}
	}
	return wire.JSON(http.StatusOK, lfsBatchJSON{Objects: batch.Objects})
}

// downloadLFSObject acts as a separate download host, so it accepts only the header that came with the link.
func (s *Server) downloadLFSObject(r *request) wire.Reply {
	repo, token := s.repoOf(r), r.Query.Get("token")
	authorized := slices.Contains(s.credentials, token) && r.http.Header.Get("Authorization") == "RemoteAuth "+token
	if repo == nil || !authorized {
		return *Refusal(http.StatusForbidden, "Forbidden")
	}
	return wire.Reply{Status: http.StatusOK, Body: []byte(repo.lfsObjects[r.http.PathValue("oid")])}
}
