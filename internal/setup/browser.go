package setup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/github"
)

var form = template.Must(template.New("").Parse(`<!doctype html><meta charset="utf-8"><title>Previewbot</title>` +
	`<form method="post" action="{{.Action}}"><input type="hidden" name="manifest" value="{{.Manifest}}">` +
	`<button>Register the App on GitHub</button></form>`))

// callback is a code that came back from GitHub with the right state. reply takes the text for the browser, and never
// blocks.
type callback struct {
	code  string
	reply chan<- string
}

// browser is the step that a person takes: a page that posts the manifest to
// GitHub, and the two ways in which the code comes back.
type browser struct {
	state     string
	page      []byte
	base      string
	server    *http.Server
	callbacks chan callback
	closed    chan struct{}
}

func openBrowser(ctx context.Context, options *Options, site github.Site) (*browser, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the browser: %w", err)
	}
	b := &browser{
		state:     rand.Text(),
		base:      "http://" + listener.Addr().String(),
		callbacks: make(chan callback),
		closed:    make(chan struct{}),
	}
	manifest, _ := json.Marshal(options.manifest(b.base + "/done")) // It holds only text.
	var page bytes.Buffer
	err = form.Execute(&page,
		struct{ Action, Manifest string }{site.Apps(options.Org) + "/new?state=" + b.state, string(manifest)})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	b.page = page.Bytes()

	routes := http.NewServeMux()
	// The page contains the state, so only someone who already knows the state may load it.
	routes.HandleFunc("GET /start/"+b.state, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(b.page) })
	routes.HandleFunc("GET /done", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		reply, err := b.receive(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, reply)
	})
	b.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = b.server.Serve(listener) }() // Pasting works even if this fails.
	return b, nil
}

func (b *browser) instruct(out io.Writer) {
	fmt.Fprintf(out, `Open this page, and confirm on GitHub:

  %s/start/%s

If your browser is on another machine, as with Cloud Shell or SSH, paste this into its address bar instead:

  data:text/html;base64,%s

GitHub then sends that browser to a page that does not load. Paste its address here and press Enter.

`, b.base, b.state, base64.StdEncoding.EncodeToString(b.page))
}

// readPasted takes addresses from in until it ends.
func (b *browser) readPasted(in io.Reader, out io.Writer) {
	for lines := bufio.NewScanner(in); lines.Scan(); {
		line := strings.Trim(lines.Text(), " \t\"'<>")
		if line == "" {
			continue
		}
		_, query, _ := strings.Cut(line, "?")
		values, _ := url.ParseQuery(query) // What cannot be read is missing below.
		if _, err := b.receive(values); err != nil {
			fmt.Fprintf(out, "Not used: %v.\n", err)
		}
	}
}

func (b *browser) receive(query url.Values) (string, error) {
	switch {
	case query.Get("code") == "":
		return "", errors.New("the address has no code; it should begin " + b.base + "/done?code=")
	case subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(b.state)) != 1:
		return "", errors.New("the address is cut short, or is not from this run of `bot setup`: its state differs")
	}
	reply := make(chan string, 1)
	select {
	case b.callbacks <- callback{query.Get("code"), reply}:
		return <-reply, nil
	case <-b.closed:
		return "Setup is over. See the terminal.", nil
	}
}

// close lets the last reply reach the browser.
func (b *browser) close() {
	close(b.closed)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = b.server.Shutdown(ctx) // The terminal says all that the page does.
}
