package fakegithub

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// Installation is the App installed on one account.
type Installation struct {
	s            *Server
	id           int64
	account      string
	frozenRights *Rights
	suspendedAt  *time.Time
}

type userJSON struct {
	ID    int64  `json:"id"`
	Login string `json:"login"`
	Type  string `json:"type"`
}

type appJSON struct {
	ID   int64  `json:"id"`
	Slug string `json:"slug"`
}

type installationJSON struct {
	ID          int64      `json:"id"`
	AppID       int64      `json:"app_id,omitempty"`
	Account     *userJSON  `json:"account,omitempty"`
	SuspendedAt *time.Time `json:"suspended_at,omitempty"`
}

// Install installs the App on an organisation, with no repositories yet.
func (s *Server) Install(account string) *Installation {
	in := &Installation{s: s, account: account}
	s.applyAndDeliver(func() event {
		in.id = s.nextID()
		s.installations = append(s.installations, in)
		return in.event("created")
	})
	return in
}

// ID returns the installation's id.
func (in *Installation) ID() int64 { return in.id }

// Suspend makes GitHub reject the installation's tokens. The installation is still listed.
func (in *Installation) Suspend() {
	in.s.applyAndDeliver(func() event {
		in.suspendedAt = new(now())
		return in.event("suspend")
	})
}

// Unsuspend undoes Suspend.
func (in *Installation) Unsuspend() {
	in.s.applyAndDeliver(func() event {
		in.suspendedAt = nil
		return in.event("unsuspend")
	})
}

// Uninstall removes the App from the account and all its repositories.
func (in *Installation) Uninstall() {
	in.s.applyAndDeliver(func() event {
		e := in.event("deleted")
		for _, repo := range in.repos() {
			repo.installation = nil
		}
		in.s.installations = slices.DeleteFunc(in.s.installations, func(other *Installation) bool { return other == in })
		return e
	})
}

func (in *Installation) repos() []*Repo {
	return slices.DeleteFunc(slices.Clone(in.s.repos), func(repo *Repo) bool { return repo.installation != in })
}

func (in *Installation) event(action string) event {
	e := event{name: "installation", Action: action, Installation: in.json(), Sender: in.s.user(Maintainer)}
	for _, repo := range in.repos() {
		e.Repositories = append(e.Repositories, repo.briefJSON())
	}
	return e
}

func (in *Installation) json() *installationJSON {
	return &installationJSON{
		ID: in.id, AppID: in.s.app.ID, Account: in.s.organisation(in.account), SuspendedAt: in.suspendedAt,
	}
}

// user returns the JSON of an account. An account gets its id on first use.
func (s *Server) user(login string) *userJSON {
	if s.accounts[login] == 0 {
		s.accounts[login] = s.nextID()
	}
	u := &userJSON{ID: s.accounts[login], Login: login, Type: "User"}
	if strings.HasSuffix(login, "[bot]") {
		u.Type = "Bot"
	}
	return u
}

func (s *Server) organisation(login string) *userJSON {
	u := s.user(login)
	u.Type = "Organization"
	return u
}

func (s *Server) appJSON() *appJSON { return &appJSON{ID: s.app.ID, Slug: s.app.Slug} }

func (s *Server) appLogin() string { return s.app.Slug + "[bot]" }

func (s *Server) installationOf(r *request) *Installation {
	return find(s.installations, func(in *Installation) bool { return in.id == r.number("id") })
}

func (s *Server) getApp(*request) wire.Reply { return wire.JSON(http.StatusOK, s.ownAppJSON()) }

func (s *Server) listInstallations(r *request) wire.Reply {
	var items []grantJSON
	for _, in := range s.installations {
		items = append(items, in.grantJSON())
	}
	return list(s, r, items)
}

func (s *Server) getInstallation(r *request) wire.Reply {
	if in := s.installationOf(r); in != nil {
		return wire.JSON(http.StatusOK, in.json())
	}
	return notFound()
}

func (s *Server) findInstallation(r *request) wire.Reply {
	if repo := s.repoOf(r); repo != nil && repo.installation != nil {
		return wire.JSON(http.StatusOK, repo.installation.json())
	}
	return notFound()
}

func (s *Server) listRepos(r *request) wire.Reply {
	type envelope struct {
		Total        int         `json:"total_count"`
		Repositories []*repoJSON `json:"repositories"`
	}
	var items []*repoJSON
	for _, repo := range r.installation.repos() {
		items = append(items, repo.json())
	}
	return listIn(s, r, items, func(page []*repoJSON) envelope { return envelope{len(items), page} })
}
