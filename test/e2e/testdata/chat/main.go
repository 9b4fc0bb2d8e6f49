// Command chat is an application to preview: a page that calls an API and a
// WebSocket on its own origin.
package main

import (
	"fmt"
	"html"
	"log"
	"net/http"
	"os"

	"github.com/coder/websocket"
)

const script = `<script>
const say = text => document.body.append(text, document.createElement("br"));
fetch("/api/who", {method: "POST", headers: {Authorization: "Bearer own"}}).then(r => r.text()).then(text => {
  say(text);
  const socket = new WebSocket(location.origin.replace("http", "ws") + "/api/socket");
  socket.onopen = () => socket.send("ping");
  socket.onmessage = e => say(e.data);
  socket.onclose = () => say("socket closed");
});
</script>`

func main() {
	name := os.Getenv("K_SERVICE")
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "cart", Value: "3", Path: "/"})
		fmt.Fprintf(w, "<!doctype html><body><p>%s serves %s</p>%s", name, html.EscapeString(r.RequestURI), script)
	})
	http.HandleFunc("/sw.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
	})
	http.HandleFunc("/api/who", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s sees %s with [%s] and [%s]",
			name, r.Header.Get("X-Previewbot-Viewer"), r.Header.Get("Cookie"), r.Header.Get("Authorization"))
	})
	http.HandleFunc("/api/socket", func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{
			OriginPatterns: []string{r.Header.Get("X-Forwarded-Host")},
		})
		for err == nil {
			var message []byte
			if _, message, err = conn.Read(r.Context()); err == nil {
				err = conn.Write(r.Context(), websocket.MessageText, fmt.Appendf(nil, "%s echoes %s", name, message))
			}
		}
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
