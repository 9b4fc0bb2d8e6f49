package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// databaseVariable is the environment variable that the shop needs to become ready.
const databaseVariable = "DATABASE"

const greeting = "Hello from the Acme shop."

// ServeShop is the application that the demo previews. It listens on loopback
// at $PORT until ctx ends, and /ready fails unless $DATABASE is set.
func ServeShop(ctx context.Context, getenv func(string) string, log io.Writer) error {
	port, database := getenv("PORT"), getenv(databaseVariable)
	if port == "" {
		return errors.New("PORT is not set; this is the container of `bot demo`, which starts it")
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if database == "" {
			fmt.Fprintf(log, "not ready: %s is not set\n", databaseVariable)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s This is revision %s, on database %s.\n", greeting, getenv("K_REVISION"), database)
		if viewer := r.Header.Get("X-Previewbot-Viewer"); viewer != "" {
			fmt.Fprintf(w, "The guard says that you are %s.\n", viewer)
		}
	})
	server := &http.Server{Addr: net.JoinHostPort("127.0.0.1", port), Handler: mux, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	fmt.Fprintln(log, "shop starting")
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
