package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// previewSite is the domain of previews over HTTPS. The bot is at localhost, which guards can resolve too, and GitHub
// is at 127.0.0.1. So a browser sees three sites.
const previewSite = ".previews.test"

// tlsFront ends TLS for the bot and for previews, as Google's front end does.
type tlsFront struct {
	h    *harness
	port string
	// keyHash identifies the certificate's key to Chromium.
	keyHash string
}

func (f *tlsFront) bot() string { return "https://localhost:" + f.port }

func (f *tlsFront) origin(id string) string { return "https://" + id + previewSite + ":" + f.port }

// browser returns a browser that trusts the front's certificate.
func (f *tlsFront) browser(login string) *browser {
	return f.h.browser(login, chromedp.Flag("ignore-certificate-errors-spki-list", f.keyHash))
}

// withHTTPS enables sign-in for bots that start later, and gives them and their previews HTTPS addresses.
func (h *harness) withHTTPS() *tlsFront {
	h.withGateway()
	certificate, file := h.newCertificate()
	server := httptest.NewUnstartedServer(h.frontProxy(h.program.Address))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.Config.ErrorLog = silentLog()
	server.StartTLS()
	h.t.Cleanup(server.Close)

	sum := sha256.Sum256(certificate.Leaf.RawSubjectPublicKeyInfo)
	f := &tlsFront{h: h, keyHash: base64.StdEncoding.EncodeToString(sum[:])}
	_, f.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	id, secret := h.GitHub.AllowSignIn(f.bot() + "/auth/callback")
	h.program.Env = append(h.program.Env, "BOT_URL="+f.bot(), "BOT_URL_TEMPLATE="+f.origin("${name}"),
		"BOT_GITHUB_CLIENT_ID="+id, "BOT_GITHUB_CLIENT_SECRET="+secret)
	trusting := fakegoogle.Image{Command: []string{"env", "SSL_CERT_FILE=" + file, h.program.Binary}, Bot: true}
	_, err := h.Google.PushImage(sandbox.GatewayImage, trusting)
	h.must(err)
	return f
}

// silentLog drops the errors about connections that a browser opens and abandons.
func silentLog() *log.Logger { return slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) }

// frontProxy sends a preview's requests to the stand-in for Cloud Run, and all others to the bot.
func (h *harness) frontProxy(botAddress string) http.Handler {
	cloudRun, err := url.Parse(h.Google.URL(""))
	h.must(err)
	return &httputil.ReverseProxy{ErrorLog: silentLog(), Rewrite: func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host = "http", botAddress
		p.Out.URL.RawQuery = p.In.URL.RawQuery // The proxy would drop the parts that it cannot parse.
		if id, _, isPreview := strings.Cut(p.In.Host, previewSite); isPreview {
			p.Out.URL.Host, p.Out.Host = cloudRun.Host, strings.TrimPrefix(h.Google.Origin(id), "http://")
		}
	}}
}

// newCertificate returns a self-signed certificate for the front, and the path of its PEM file.
func (h *harness) newCertificate() (tls.Certificate, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	h.must(err)
	template := &x509.Certificate{
		DNSNames:  []string{"localhost", "*" + previewSite},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	h.must(err)
	leaf, err := x509.ParseCertificate(der)
	h.must(err)
	file := filepath.Join(h.program.Dir, "front.pem")
	h.must(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, file
}
