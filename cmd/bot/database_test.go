package main

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestChooseServer(t *testing.T) {
	servers := []spec.DatabaseServer{{Instance: "acme:europe-west1:previews"}, {Address: "db.example:5432"}}
	for _, c := range []struct {
		count      int
		name, want string
	}{
		{0, "", "a rule has `database`"},
		{1, "", "chose acme:europe-west1:previews"},
		{1, "db.example", "--server must be"},
		{2, "", "servers: acme:europe-west1:previews, db.example:5432"},
		{2, "db.example", "chose db.example:5432"},
		{2, "acme:europe-west1:previews", "chose acme:europe-west1:previews"},
	} {
		server, err := chooseServer(servers[:c.count], c.name)
		got := "chose " + server.ID()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%d servers and --server %q: got %q, want %q", c.count, c.name, got, c.want)
		}
	}
}
