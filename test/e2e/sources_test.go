package e2e

import (
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

const lfsAttributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"

// commitWithSubmodule commits a fromSource change with these files. The private repository
// acme/lib is its submodule api/lib.
func (h *harness) commitWithSubmodule(files fakegithub.Files) string {
	lib := h.Installation.AddRepo("lib")
	lib.MakePrivate()
	change := withFiles(fromSource(), files)
	change.Files[sandbox.ConfigPath] = change.Config
	change.Files[".gitmodules"] = "[submodule \"lib\"]\n\tpath = api/lib\n\turl = ../lib.git\n"
	entries := change.Files.Entries()
	commit := lib.Commit(fakegithub.Files{"lib.go": "package lib\n"})
	entries["api/lib"] = fakegithub.Entry{Submodule: true, Content: commit}
	return h.Repo.CommitTree(entries)
}

func TestABuildGetsWhatACheckoutHas(t *testing.T) {
	h := onSQLite(t)
	h.allowBuilds()
	h.policy("rules:\n  - {repositories: [acme/*], submodules: [acme/lib]}\n")
	head := h.commitWithSubmodule(fakegithub.Files{
		".gitattributes": lfsAttributes + "seeds export-ignore\n",
		"api/model.bin":  h.Repo.PushLFS("weights"), "api/seeds/users.sql": "INSERT",
	})
	h.serve()
	h.await(h.Repo.Open(fakegithub.Proposal{Number: number, Head: head}), "ready")
	checkEqual(t, "the source", h.awaitBuilds("SUCCESS")[0].Source, fakegoogle.Source{
		"Dockerfile": "FROM scratch\n", "lib/lib.go": "package lib\n", "model.bin": "weights",
		"seeds/users.sql": "INSERT",
	})
}

func TestAnIncompleteSourceFailsByNameAndStartsNoBuild(t *testing.T) {
	h := onSQLite(t)
	h.allowBuilds()
	head := h.commitWithSubmodule(nil)
	h.serve()
	unlisted := h.Repo.Open(fakegithub.Proposal{Number: 1, Head: head})
	unpushed := h.open(2, withFiles(fromSource(), fakegithub.Files{
		".gitattributes": lfsAttributes, "api/model.bin": fakegithub.LFSPointer("weights"),
	}))
	checkContains(t, h.await(unlisted, "failed").Body, "api/lib", "acme/lib", "submodules")
	checkContains(t, h.await(unpushed, "failed").Body, "api/model.bin", "git lfs push")
	h.checkCalls(fakegoogle.CreateBuild, 0)
	checkEqual(t, "the sources", h.Google.Objects(), nil)
}

func TestAChangeOfAttributesAboveTheContextBuildsAgain(t *testing.T) {
	h := onSQLite(t)
	h.allowBuilds()
	h.serve()
	pointer := h.Repo.PushLFS("weights")
	change := withFiles(fromSource(), fakegithub.Files{"api/model.bin": pointer})
	pull := h.open(number, change)
	h.await(pull, "ready")
	h.push(pull, withFiles(change, fakegithub.Files{".gitattributes": lfsAttributes}))
	h.await(pull, "ready")
	builds := h.awaitBuilds("SUCCESS", "SUCCESS")
	checkEqual(t, "the file before it is tracked", builds[0].Source["model.bin"], pointer)
	checkEqual(t, "the file once it is tracked", builds[1].Source["model.bin"], "weights")
}
