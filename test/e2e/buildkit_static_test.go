package e2e

import (
	"fmt"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/static"
)

const writtenDockerfilesConfig = `services:
  backend:
    env: {WORD: 'a "b"'}
    static:
      image: busybox:1.37
      command: |
        mkdir 'o $x' && cp page 'o $x/'
        cat <<END > 'o $x/index.html'
        $WORD
        END
      output: o $x
    sidecars:
      proxy:
        image: busybox:1.37
        files: {/out/folder: conf, "/out/it's \\ \"a\"": page}
`

func TestBuildKitBuildsTheDockerfilesThatTheBotWrites(t *testing.T) {
	r := withBuildKit(t)
	r.must(r.builder.AddBase(t.Context(), static.ServerImage, nil))
	r.serve()
	pull := r.open(number, sandbox.Change{
		Config: writtenDockerfilesConfig,
		Files:  fakegithub.Files{"page": "text", "conf/a/b": "nested", ".dockerignore": "page\n"},
	})
	r.awaitImage(pull)
	var got []map[string]string
	for i, prefix := range []string{"previewbot-site/", "out/"} {
		image, err := r.builder.Image(t.Context(), r.Google.Builds()[i].Flags("--tag")[0])
		r.must(err)
		got = append(got, r.filesUnder(image, prefix))
	}
	checkEqual(t, "the files", fmt.Sprint(got), fmt.Sprint([]map[string]string{
		{"index.html": "a \"b\"\n", "page": "text"}, {"folder/a/b": "nested", `it's \ "a"`: "text"},
	}))

	pull.Close()
	r.await(pull, "removed")
	r.awaitNoWorkLeft()
}
